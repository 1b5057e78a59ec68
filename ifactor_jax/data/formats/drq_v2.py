"""DrQ-v2's replay: an .npz file for each episode, in our time convention, of stacked frames."""

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..archive import Header, read_arrays, read_headers
from .base import Format, Keys, Lazy, StoredEpisodes, one_episode
from .npz import npz_files


class DrQv2Format(Format):
    """A `discount` of 0 marks a terminal state."""

    stacks_frames = True

    def matches(self, path: Path) -> bool:
        files = npz_files(_buffer(path))
        if not files or files[0].suffix.lower() != ".npz" or files[0].is_dir():
            return False
        headers = read_headers(files[0])
        shape = headers["observation"].shape if "observation" in headers else ()
        is_stack = len(shape) == 4 and shape[1] in range(6, shape[-1], 3) and shape[-1] > 4
        return is_stack and "discount" in headers

    def episodes(self, path: Path) -> Iterator[StoredEpisodes]:
        for file in npz_files(_buffer(path)):
            headers = read_headers(file)
            arrays = {k: Lazy(x, functools.partial(_read, file, k)) for k, x in headers.items()}
            if discount := arrays.pop("discount", None):
                flag = Header(discount.header.shape, np.dtype(bool))
                arrays["is_terminal"] = Lazy(flag, functools.partial(_is_zero, discount))
            yield one_episode(str(file), arrays, Keys(("observation",), ("action",), "reward"))


def _buffer(path: Path) -> Path:
    return path / "buffer" if (path / "buffer").is_dir() else path


def _read(file: Path, name: str) -> np.ndarray:
    return read_arrays(file, [name])[name]


def _is_zero(array: Lazy) -> np.ndarray:
    return array.read() == 0
