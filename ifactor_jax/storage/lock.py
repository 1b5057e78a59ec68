"""Keeping a second training process out of a run's folder. No lock outlives its process."""

import contextlib
import errno
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

import filelock

from ..common.console import logger
from ..errors import InputError

_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)  # as on some clusters' file systems
_LEASE_SECONDS = 90.0  # after which a silent holder counts as dead; NFS may show a change late


@contextlib.contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Creates the folder, and holds it."""
    with contextlib.ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            file = stack.enter_context((folder / ".lock").open("ab"))
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                if error.errno not in _NO_FLOCK:
                    raise
                stack.enter_context(_lease(folder / ".alive"))
        except (BlockingIOError, filelock.Timeout):
            raise InputError(f"Another process is training in {folder}.") from None
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot use {folder} as the run folder: {error}") from error
        yield


def _lease(path: Path) -> filelock.SoftFileLease:
    """Its holder keeps touching the file. Nothing compares the clocks of two machines."""

    def give_up(_: object) -> None:
        logger.error(f"This run was suspended or cut off, and has lost its hold on {path.parent}.")
        os._exit(1)  # a save would damage the run that took over

    if path.exists():
        logger.info(f"Watching {path} for {_LEASE_SECONDS:g} s, in case its run lives.")
    return filelock.SoftFileLease(
        path,
        lease_duration=_LEASE_SECONDS,
        heartbeat_interval=_LEASE_SECONDS / 18,
        on_compromise=give_up,
        timeout=1.5 * _LEASE_SECONDS,
    )
