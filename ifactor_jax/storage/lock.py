"""Keeping a second training process out of a run's folder. No lock outlives its process."""

import contextlib
import errno
import fcntl
import os
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from ..common.console import logger
from ..errors import InputError

_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
_BEAT_SECONDS = 5.0
_MISSED_BEATS = 18  # after which the holder counts as dead; NFS may show a change a minute late


@contextlib.contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Creates the folder, and holds it."""
    with contextlib.ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            file = stack.enter_context((folder / ".lock").open("ab"))
            if not _flock(file.fileno()):
                stack.enter_context(_heartbeat(folder / ".alive"))
        except (BlockingIOError, _Held):
            raise InputError(f"Another process is training in {folder}.") from None
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot use {folder} as the run folder: {error}") from error
        yield


class _Held(Exception):
    """Another process keeps the heartbeat going."""


def _flock(descriptor: int) -> bool:
    """False on a file system that has no such locks, as some clusters' have not."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in _NO_FLOCK:
            return False
        raise
    return True


@contextlib.contextmanager
def _heartbeat(path: Path) -> Iterator[None]:
    """The holder keeps rewriting the file. Nothing compares the clocks of two machines."""
    if path.exists():
        _outwait(path)
    holder = uuid.uuid4().hex
    try:
        with path.open("x") as file:
            file.write(holder)
    except FileExistsError:
        raise _Held from None
    released = threading.Event()

    def beat() -> None:
        while not released.wait(_BEAT_SECONDS):
            with contextlib.suppress(OSError):
                if not (path.read_text() or holder).startswith(holder):
                    logger.error(f"While this run was suspended, another took over {path.parent}.")
                    os._exit(1)  # a save would damage that one
                path.write_text(f"{holder} {time.time_ns()}")

    thread = threading.Thread(target=beat, name="heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        released.set()
        thread.join()
        path.unlink(missing_ok=True)


def _outwait(path: Path) -> None:
    """Removes the file, unless it changes."""
    logger.info(f"Watching {path} for {_MISSED_BEATS * _BEAT_SECONDS:g} s, in case its run lives.")
    with contextlib.suppress(FileNotFoundError):
        last = path.read_bytes()
        for _ in range(_MISSED_BEATS):
            time.sleep(_BEAT_SECONDS)
            if path.read_bytes() != last:
                raise _Held
        path.unlink()
