"""Writing files so that a crash leaves the old one or the new one, and where caches go."""

import contextlib
import json
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from ..errors import InputError, RunError
from .nesting import MAX_DEPTH, check_depth

PARTIAL = ".partial"
_MAX_TABLE_BYTES = 2**24  # of settings or results; ours have a few thousand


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


def files_of(path: Path, *suffixes: str) -> list[Path]:
    """A folder's visible files of those types, in order, or else the path if it is one."""
    files = path.glob("[!.]*") if path.is_dir() else [path]
    fitting = [file for file in files if file.suffix.lower() in suffixes and not file.is_dir()]
    return sorted(fitting, key=lambda file: natural_order(file.name))


def cache_folder() -> Path:
    """Where compiled programs and decoded videos are kept."""
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ifactor-jax"
    except RuntimeError:
        raise InputError("This user has no home folder for caches. Set XDG_CACHE_HOME.") from None


def output_file(flag: str, path: Path) -> Path:
    """`path`, if a file can be written there."""
    path = path.expanduser()
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"{flag} must name a file in a folder that exists, not {path}.")
    check_writable(path.parent)
    return path


def check_writable(folder: Path) -> None:
    """Refuses a folder for results before the work that makes them. It need not exist yet."""
    try:
        nearest = next(x for x in (folder, *folder.absolute().parents) if x.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error


def read_text(path: Path, max_bytes: int, advice: str = "") -> str:
    """A file of UTF-8, with or without a byte order mark."""
    try:
        with path.open("rb") as file:
            contents = file.read(max_bytes + 1)
        if len(contents) > max_bytes:
            raise InputError(f"{path} is over {max_bytes >> 20} MiB.{advice}")
        return contents.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise InputError(f"{path}, line {line}, is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def read_mapping(path: Path, parse: Callable[[str], Any] = json.loads) -> dict[str, Any]:
    """A small file of JSON, or of whatever `parse` reads, that holds a table."""
    text = read_text(path, _MAX_TABLE_BYTES)
    try:
        check_depth(values := parse(text))
    except RecursionError:
        raise InputError(f"{path} is nested more than {MAX_DEPTH} deep.") from None
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from error
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold a table of names and values.")
    return values


def write_json(path: Path, values: Any) -> None:
    """Replaces `path` atomically."""
    with writing(path), replacing(path) as file:
        file.write(json.dumps(values, indent=2).encode() + b"\n")
