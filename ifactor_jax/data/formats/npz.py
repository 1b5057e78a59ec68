"""The formats of .npz files that have our time convention: ours, a run's, V-D4RL's and DrQ-v2's."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from ...common.console import logger
from ...common.files import files_of
from ..arrays import Lazy, joined, open_npz
from .base import OBSERVATION_KEYS, Keys, StoredEpisodes

_CHUNK = re.compile(r"(\d{9})-(\d{9})\.npz")


def ours(path: Path) -> Iterator[StoredEpisodes]:
    """A folder of files, or any one file: it is tried last, so its messages say what that lacks."""
    for file in files_of(path, ".npz") if path.is_dir() else [path]:
        arrays = open_npz(file)
        if file == path or _are_episodes(arrays):
            yield StoredEpisodes(file, arrays)
        else:
            logger.info(f"Skipping {file}, which holds only: {', '.join(arrays) or 'nothing'}.")


def replay(path: Path) -> Iterator[StoredEpisodes]:
    """A run folder, its `replay` folder, or one file `START-STOP.npz` of that.

    The arrays are [environments, steps, ...], and are joined wherever one chunk follows another.
    """
    is_run = (path / "config.json").exists() and (path / "replay").is_dir()
    files = files_of(path / "replay" if is_run else path, ".npz")
    chunks = {file: match for file in files if (match := _CHUNK.fullmatch(file.name))}
    others = (open_npz(file) for file in files if file not in chunks)
    if not chunks or (not is_run and any(map(_are_episodes, others))):
        return
    groups: dict[Path, list[dict[str, Lazy]]] = {}  # by their first file
    reached, layout = -1, None
    for file, match in chunks.items():
        (start, stop), arrays = map(int, match.groups()), open_npz(file)
        own = {name: (x.shape[:1], x.shape[2:], x.dtype) for name, x in arrays.items()}
        if start > reached or own != layout:
            group = groups[file] = []
        elif start < reached:  # left by a save that a crash cut short
            continue
        group.append(arrays)
        reached, layout = stop, own
    for file, group in groups.items():
        names = [name for name, x in group[0].items() if len(x.shape) > 1]
        arrays = {name: joined([chunk[name] for chunk in group], axis=1) for name in names}
        yield StoredEpisodes(file, arrays, packed=True)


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


def _are_episodes(arrays: Mapping[str, Lazy]) -> bool:
    """Whether they were meant to be. A file with no observations or actions is someone else's."""
    return bool(arrays.keys() & {"action", *OBSERVATION_KEYS})


def _is_zero(array: Lazy) -> Lazy:
    return Lazy(array.shape, np.dtype(bool), lambda: array.read() == 0)
