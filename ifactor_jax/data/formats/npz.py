"""The formats of .npz files that have our time convention: ours, V-D4RL's and DrQ-v2's."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from ...common.console import logger
from ...common.files import files_of
from ..arrays import Lazy, open_npz
from .base import OBSERVATION_KEYS, Keys, StoredEpisodes


def ours(path: Path) -> Iterator[StoredEpisodes]:
    """A folder of files, or any one file: it is tried last, so its messages say what that lacks."""
    for file in files_of(path, ".npz") if path.is_dir() else [path]:
        arrays = open_npz(file)
        if file == path or are_episodes(arrays):
            yield StoredEpisodes(file, arrays)
        else:
            logger.info(f"Skipping {file}, which holds only: {', '.join(arrays) or 'nothing'}.")


def vd4rl(path: Path) -> Iterator[StoredEpisodes]:
    """V-D4RL, and DreamerV2's replay. The states that some files have are read only if named."""
    files = files_of(path, ".npz")
    first = open_npz(files[0]).keys() if files else set()
    if first >= {"image", "action"} and first.isdisjoint(OBSERVATION_KEYS):
        for file in files:
            yield StoredEpisodes(file, open_npz(file), Keys(("image",), ("action",), "reward"))


def drq_v2(path: Path) -> Iterator[StoredEpisodes]:
    """DrQ-v2's replay, of stacked frames. A `discount` of 0 marks a terminal state."""
    files = files_of(path / "buffer" if (path / "buffer").is_dir() else path, ".npz")
    first = open_npz(files[0]) if files else {}
    shape = first["observation"].shape if first.keys() >= {"observation", "discount"} else ()
    if len(shape) == 4 and shape[1] in range(6, shape[-1], 3):
        for file in files:
            arrays, keys = open_npz(file), Keys(("observation",), ("action",), "reward")
            if discount := arrays.pop("discount", None):
                arrays["is_terminal"] = _is_zero(discount)
            yield StoredEpisodes(file, arrays, keys, stacks_frames=True)


def are_episodes(arrays: Mapping[str, Lazy]) -> bool:
    """Whether they were meant to be. A file with no observations or actions is someone else's."""
    return bool(arrays.keys() & {"action", *OBSERVATION_KEYS})


def _is_zero(array: Lazy) -> Lazy:
    return Lazy(array.shape, np.dtype(bool), lambda: array.read() == 0)
