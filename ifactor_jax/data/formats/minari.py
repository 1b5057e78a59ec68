"""Minari: a dataset's folder, in which an episode has one more observation than actions."""

import functools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from ...errors import InputError, optional
from ..arrays import Lazy, with_blank_row
from .base import BOTH, Keys, StoredEpisodes, ending


def minari(path: Path) -> Iterator[StoredEpisodes]:
    """The parts of a Dict or a Tuple are `observations.KEY`."""
    if not (folder := _data_folder(path)):
        return
    kind = optional("minari.dataset.minari_storage", f"Reading {path}", "minari").MinariStorage
    if not {"observation_space", "action_space"} <= kind.read_raw_metadata(folder).keys():
        # Minari would import and run the environment that the file names, to learn them.
        raise InputError(f"{path} does not state its spaces. Save it with a newer Minari.")
    storage = kind.read(folder)
    seen = _leaves("observations", storage.observation_space)
    acted = _leaves("actions", storage.action_space)
    parts = {k: (x.shape, x.dtype) for k, x in (seen | acted).items() if x.shape is not None}
    parts |= {"rewards": ((), float), "is_terminal": ((), bool)}
    keys = Keys(tuple(x for x in seen if x in parts), tuple(acted), "rewards")
    episode = functools.lru_cache(1)(functools.partial(_episode, storage))

    def read(number: int, name: str) -> np.ndarray:
        return episode(number)[name]

    for number, own in enumerate(storage.get_episode_metadata(range(storage.total_episodes))):
        rows = int(own["total_steps"]) + 1
        arrays = {
            name: Lazy((rows, *shape), np.dtype(dtype), functools.partial(read, number, name))
            for name, (shape, dtype) in parts.items()
        }
        yield StoredEpisodes(f"{path}, episode {number}", arrays, keys, BOTH)


def _episode(storage: Any, number: int) -> dict[str, Any]:
    (episode,) = storage.get_episodes([number])
    following = _leaves("actions", episode["actions"]) | {"rewards": episode["rewards"]}
    arrays = {name: with_blank_row(np.asarray(x)) for name, x in following.items()}
    is_terminal = ending(len(episode["rewards"]) + 1, episode["terminations"][-1])
    return _leaves("observations", episode["observations"]) | arrays | {"is_terminal": is_terminal}


def _leaves(name: str, nested: Any) -> dict[str, Any]:
    """The arrays or the spaces within, by dotted name."""
    if isinstance(nested, spaces.Tuple | tuple):
        nested = dict(enumerate(nested))
    if not isinstance(nested, Mapping):
        return {name: nested}
    return {
        k: x for key in sorted(nested) for k, x in _leaves(f"{name}.{key}", nested[key]).items()
    }


def _data_folder(path: Path) -> Path | None:
    for folder in (path / "data", path, *[path.parent] * (path.name == "main_data.hdf5")):
        has_episodes = (folder / "main_data.hdf5").exists() or (folder / "0").is_dir()
        if has_episodes and (folder / "metadata.json").is_file():
            return folder
    return None
