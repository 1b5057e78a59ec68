"""Minari: a dataset's folder, in which an episode has one more observation than actions."""

import functools
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from ...errors import InputError
from ..archive import Header
from .base import Format, Keys, Lazy, StoredEpisodes, ending, library


class MinariFormat(Format):
    """The parts of a Dict or a Tuple are `observations.KEY`."""

    follows_observation = ("action", "reward")

    def matches(self, path: Path) -> bool:
        return _data_folder(path) is not None

    def episodes(self, path: Path) -> Iterator[StoredEpisodes]:
        kind = library("minari.dataset.minari_storage", path, "minari").MinariStorage
        about = kind.read_raw_metadata(_data_folder(path))
        if not {"observation_space", "action_space"} <= about.keys():
            # Minari would import and run the environment that the file names, to learn them.
            raise InputError(f"{path} does not state its spaces. Save it with a newer Minari.")
        storage = kind.read(_data_folder(path))
        seen = _leaves("observations", storage.observation_space)
        acted = _leaves("actions", storage.action_space)
        parts = {k: (x.shape, x.dtype) for k, x in (seen | acted).items() if x.shape is not None}
        parts |= {"rewards": ((), float), "is_terminal": ((), bool)}
        keys = Keys(tuple(x for x in seen if x in parts), tuple(acted), "rewards")
        for number, own in enumerate(storage.get_episode_metadata(range(storage.total_episodes))):
            rows = int(own["total_steps"]) + 1
            headers = {k: Header((rows, *x), np.dtype(y)) for k, (x, y) in parts.items()}
            read = functools.partial(_read, storage, number)
            yield StoredEpisodes(f"{path}, episode {number}", headers, read, keys=keys)


def _read(storage: Any, number: int, names: Collection[str]) -> dict[str, np.ndarray]:
    (episode,) = storage.get_episodes([number])
    following = _leaves("actions", episode["actions"]) | {"rewards": episode["rewards"]}
    arrays = {name: Lazy.of(np.asarray(x)).then().read() for name, x in following.items()}
    flag = ending(len(arrays["rewards"]), episode["terminations"][-1])["is_terminal"]
    arrays |= _leaves("observations", episode["observations"]) | {"is_terminal": flag.read()}
    return {name: np.asarray(arrays[name]) for name in names}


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
