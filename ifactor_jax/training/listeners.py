"""Who hears of each logged row: a run's experiment tracker, and the user's callbacks."""

import contextlib
from collections.abc import Sequence

from .. import registry
from ..common.console import warn
from ..config import Config
from ..errors import InputError
from ..loggers import Callback, Logger, Row, client
from ..storage import RunFolder


def check_logger(config: Config) -> None:
    """Refuses a tracker that is not installed."""
    if config.output.logger != "none":
        client(config.output.logger)


def open_listeners(
    config: Config, folder: RunFolder, callbacks: Sequence[Callback], stack: contextlib.ExitStack
) -> list[Callback]:
    """`stack` closes the tracker. One that fails later costs only its own record."""
    if (name := config.output.logger) == "none":
        return list(callbacks)
    try:
        logger: Logger = registry.load("logger", name)(config, folder.path)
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
