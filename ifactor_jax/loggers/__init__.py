"""Who gets every row of metrics.jsonl: the user's callbacks, and a tracker, with a file each."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Protocol

from .. import registry
from ..common.console import warn
from ..config import Config
from ..errors import InputError, Interrupted, optional

Row = Mapping[str, float]
Callback = Callable[[Row], object]
Ending = Literal["finished", "stopped", "failed"]


class Logger(Protocol):
    """Made from a run's `Config` and its folder's path. A resumed run continues its record."""

    def __call__(self, row: Row) -> None: ...

    def close(self, ending: Ending) -> None: ...


def check_logger(config: Config) -> None:
    """Refuses a tracker that is not installed. Its library and its extra have its name."""
    if (name := config.output.logger) != "none":
        optional(name, f"--logger={name}", name)


def open_listeners(
    config: Config, folder: Path, callbacks: Sequence[Callback], stack: contextlib.ExitStack
) -> list[Callback]:
    """`stack` closes the tracker. One that fails later costs only its own record."""
    if (name := config.output.logger) == "none":
        return list(callbacks)
    try:
        logger: Logger = registry.load("logger", name)(config, folder)
    except Exception as error:  # each client has its own types
        raise InputError(f"Cannot start --logger={name}: {error}") from error
    failed = False

    def attempt(method: Callable[[Any], None], value: Row | Ending) -> None:
        nonlocal failed
        try:
            method(value)
        except Exception as error:
            if not failed:
                warn(f"{name}'s record will have gaps. metrics.jsonl has every row. ({error})")
            failed = True

    stack.push(lambda _, error, __: attempt(logger.close, _ending(folder, error)))
    return [lambda row: attempt(logger, row), *callbacks]


def _ending(folder: Path, error: BaseException | None) -> Ending:
    """A run that has its result has finished, though another seed or a callback then fails."""
    if error is None or (folder / "result.json").exists():
        return "finished"
    is_asked_for = isinstance(error, Interrupted | KeyboardInterrupt | SystemExit)
    return "stopped" if is_asked_for else "failed"
