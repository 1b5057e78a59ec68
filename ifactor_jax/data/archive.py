"""Reading arrays from an .npz file: sizes first, and never by unpickling."""

import contextlib
import math
import tokenize
import zipfile
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..common.files import natural_order
from ..errors import InputError

DAMAGE = (EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error, tokenize.TokenError)


class Header(NamedTuple):
    """The shape and type of a stored array."""

    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def read_headers(path: Path) -> dict[str, Header]:
    """The shape and type of every array, without reading any."""
    headers = {}
    with _reading(path), zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if name.endswith(".npy"):
                with archive.open(name) as member:
                    old = np.lib.format.read_magic(member) == (1, 0)
                    read = getattr(np.lib.format, f"read_array_header_{1 if old else 2}_0")
                    shape, _, dtype = read(member)
                headers[name.removesuffix(".npy")] = Header(shape, dtype)
    return headers


def read_arrays(path: Path, keys: Collection[str]) -> dict[str, np.ndarray]:
    """The arrays of those names."""
    with _reading(path), np.load(path, allow_pickle=False) as stored:
        return {key: stored[key] for key in keys}


def files_of(path: Path, *suffixes: str) -> list[Path]:
    """A folder's visible files of those types, in order, or else the path if it is one."""
    files = path.glob("[!.]*") if path.is_dir() else [path]
    fitting = [file for file in files if file.suffix.lower() in suffixes]
    return sorted(fitting, key=lambda file: natural_order(file.name))


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error}") from error
    except DAMAGE as error:
        raise InputError(f"{path} is truncated, damaged or not an .npz file: {error}") from error
