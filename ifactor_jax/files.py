"""Writing files so that a crash leaves the old one or the new one, and where caches go."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from .errors import InputError, RunError

PARTIAL = ".partial"


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole and on the disk."""
    partial = path.with_name(f"{path.name}.{os.getpid()}{PARTIAL}")  # runs share a cache
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Reports a full disk, or any other failure to write there, as a `RunError`."""
    try:
        yield
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error}") from error


def natural_order(name: str) -> list[int | str]:
    """A key that sorts frame2 before Frame10."""
    return [int(x) if i % 2 else x for i, x in enumerate(re.split(r"(\d+)", name.lower()))]


def cache_folder() -> Path:
    """Where compiled programs and decoded videos are kept."""
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ifactor-jax"
    except RuntimeError:
        raise InputError("This user has no home folder for caches. Set XDG_CACHE_HOME.") from None


def write_json(path: Path, values: Any) -> None:
    """Replaces `path` atomically."""
    with writing(path), replacing(path) as file:
        file.write(json.dumps(values, indent=2).encode() + b"\n")
