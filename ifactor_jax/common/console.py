"""Messages for the user, through the logger `ifactor_jax`, and progress bars."""

import contextlib
import logging
import os
import sys
from collections.abc import Iterator
from typing import Any, TextIO

from tqdm import tqdm

logger = logging.getLogger("ifactor_jax")
summary_logger = logger.getChild("summary")


class Forgiving:
    """A text stream whose failures stop no work. A pipe's reader may end, or its disk may fill.

    Attributes:
        failure: the first error that lost some text.
    """

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.failure: Exception | None = None

    def write(self, text: str) -> int:
        with self._attempt():
            try:
                self._stream.write(text)
            except UnicodeEncodeError:  # a file's name need not be text in its encoding
                self._stream.write(text.encode("ascii", "backslashreplace").decode())
        return len(text)

    def flush(self) -> None:
        with self._attempt():
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @contextlib.contextmanager
    def _attempt(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            self.failure = self.failure or error
        except AttributeError:  # Python has None for a stream that was closed before it began
            self.failure = OSError("it is closed")


class _ConsoleHandler(logging.StreamHandler):
    """Sends a run's summary to the current stdout, and every other message to stderr."""

    def emit(self, record: logging.LogRecord) -> None:
        self.stream = Forgiving(sys.stdout if record.name == summary_logger.name else sys.stderr)
        super().emit(record)


logger.addHandler(_ConsoleHandler())
logger.setLevel(logger.level or logging.INFO)
logger.propagate = False  # absl gives the root logger a handler, which would repeat each line


def warn(message: str) -> None:
    """Logs a warning that the user should read."""
    logger.warning("Warning: %s", message)


def say(name: str, value: str) -> None:
    """Logs one line of the summary that a command gives before it trains."""
    summary_logger.info("%-12s%s", name, value)


def progress_bar(total: int, initial: int, unit: str, shown: bool = True) -> tqdm:
    """A progress bar that redraws rarely when the output goes to a file."""
    return tqdm(
        total=total,
        initial=initial,
        file=Forgiving(sys.stderr),
        unit=unit,
        smoothing=0.05,
        dynamic_ncols=True,
        mininterval=0.5 if os.isatty(2) else 30,
        maxinterval=60,
        disable=not shown,
    )
