"""Arrays whose shapes are known before they are read, and those of an .npz file."""

import contextlib
import dataclasses
import functools
import math
import tempfile
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..common.files import cache_folder, writing
from ..errors import InputError
from ..records import Array

DAMAGE = (EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error, tokenize.TokenError)


@dataclasses.dataclass(frozen=True)
class Lazy:
    """An array that is read each time that it is sliced or given to `np.asarray`, as h5py's are."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[], np.ndarray]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.read(), dtype, copy=copy)

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self.read()[rows]


def nbytes(array: Array) -> int:
    """Its size once it is read."""
    return math.prod(array.shape) * array.dtype.itemsize


def rows_of(array: Array, start: int, stop: int | None = None) -> Lazy:
    """`array[start:stop]`, unread."""
    count = len(range(array.shape[0])[start:stop])
    return Lazy((count, *array.shape[1:]), array.dtype, lambda: array[start:stop])


def joined(arrays: Sequence[Array], axis: int = 0) -> Lazy:
    """Their concatenation, unread."""
    shape = list(arrays[0].shape)
    shape[axis] = sum(x.shape[axis] for x in arrays)
    return Lazy(tuple(shape), arrays[0].dtype, lambda: np.concatenate(arrays, axis))


def taken(arrays: Mapping[str, Array], rows: np.ndarray) -> dict[str, Array]:
    """Those rows of each, unread. Consecutive ones are read alone."""
    start, stop = int(rows[0]), int(rows[-1]) + 1
    if (np.diff(rows) == 1).all():
        if stop - start == next((x.shape[0] for x in arrays.values()), 0):
            return dict(arrays)
        return {name: rows_of(x, start, stop) for name, x in arrays.items()}

    def picked(array: Array) -> Lazy:
        def read() -> np.ndarray:
            return array[rows.min() : rows.max() + 1][rows - rows.min()]

        return Lazy((len(rows), *array.shape[1:]), array.dtype, read)

    return {name: picked(x) for name, x in arrays.items()}


def kept(array: Array) -> Lazy:
    """One that is read once at most."""
    return Lazy(array.shape, array.dtype, functools.cache(lambda: np.asarray(array)))


def on_disk(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Zeros in a nameless file, which goes with the process."""
    with writing(folder := cache_folder()):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as file:
            # A full disk must fail now: under a mapping it would kill the process.
            for _ in range(0, math.prod(shape) * dtype.itemsize, 2**24):
                file.write(bytes(2**24))
            file.flush()
            return np.memmap(file, dtype, "r+", shape=shape)


def open_npz(path: Path) -> dict[str, Lazy]:
    """Every array of the file, of which only the header has been read. None is ever unpickled."""
    arrays = {}
    with _reading(path) as archive:
        for name in (x for x in archive.namelist() if x.endswith(".npy")):
            with archive.open(name) as member:
                version = 1 if np.lib.format.read_magic(member) == (1, 0) else 2
                shape, _, dtype = getattr(np.lib.format, f"read_array_header_{version}_0")(member)
            arrays[name[:-4]] = Lazy(shape, dtype, functools.partial(_read, path, name))
    return arrays


def _read(path: Path, name: str) -> np.ndarray:
    with _reading(path) as archive, archive.open(name) as member:
        return np.lib.format.read_array(member, allow_pickle=False)


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error}") from error
    except DAMAGE as error:
        raise InputError(f"{path} is truncated, damaged or not an .npz file: {error}") from error
