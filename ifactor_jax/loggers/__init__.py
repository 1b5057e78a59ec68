"""Who gets every row of metrics.jsonl: the user's callbacks, and a tracker, with a file each."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from .. import registry
from ..common.console import warn
from ..config import Config
from ..errors import InputError, optional

Row = Mapping[str, float]
Callback = Callable[[Row], object]


class Logger(Protocol):
    """Made from a run's `Config` and its folder's path. A resumed run continues its record."""

    def __call__(self, row: Row) -> None: ...

    def close(self) -> None: ...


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

    def attempt(row: Row | None = None) -> None:
        nonlocal failed
        try:
            logger.close() if row is None else logger(row)
        except Exception as error:
            if not failed:
                warn(
                    f"{name} has missed a row, and may miss more. metrics.jsonl has all. ({error})"
                )
            failed = True

    stack.callback(attempt)
    return [attempt, *callbacks]
