"""Minari: a dataset's folder, in which an episode has one more observation than actions."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from ...errors import InputError, optional
from ..arrays import Lazy, rows_of
from .base import BOTH, Keys, StoredEpisodes, ending


def minari(path: Path) -> Iterator[StoredEpisodes]:
    """The parts of a Dict or a Tuple are `observations.KEY`."""
    if not (folder := _data_folder(path)):
        return
    kind = optional("minari.dataset.minari_storage", f"Reading {path}", "minari").MinariStorage
    with _reading(folder / "metadata.json"):
        if not {"observation_space", "action_space"} <= kind.read_raw_metadata(folder).keys():
            # Minari would import and run the environment that the file names, to learn them.
            raise InputError(f"{path} does not state its spaces. Save it with a newer Minari.")
    file = folder if (folder / "0").is_dir() else folder / "main_data.hdf5"
    with _reading(file):
        storage = kind.read(folder)
        numbers = range(storage.total_episodes)
        lengths = [int(x["total_steps"]) for x in storage.get_episode_metadata(numbers)]
    seen = _leaves("observations", storage.observation_space)
    acted = _leaves("actions", storage.action_space)
    parts = {k: (x.shape, x.dtype) for k, x in (seen | acted).items() if x.shape is not None}
    parts |= {"rewards": ((), float), "is_terminal": ((), bool)}
    keys = Keys(tuple(x for x in seen if x in parts), tuple(acted), "rewards")
    episode = functools.lru_cache(1)(functools.partial(_episode, storage))

    def read(number: int, name: str) -> np.ndarray:
        with _reading(f"{file}, in episode {number},"):
            return np.asarray(episode(number)[name])

    for number, length in enumerate(lengths):
        arrays, final = dict[str, Lazy](), dict[str, Lazy]()
        for name, (shape, dtype) in parts.items():
            rows = length + (name in seen)
            array = Lazy((rows, *shape), np.dtype(dtype), functools.partial(read, number, name))
            arrays[name] = rows_of(array, 0, length)
            final |= {name: rows_of(array, length)} if name in seen else {}
        yield StoredEpisodes(f"{path}, episode {number}", arrays, keys, BOTH, final)


@contextlib.contextmanager
def _reading(place: Path | str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, RuntimeError, AssertionError) as error:
        raise InputError(f"Minari's {place} is missing, truncated or damaged: {error}") from error


def _episode(storage: Any, number: int) -> dict[str, Any]:
    (episode,) = storage.get_episodes([number])
    arrays = _leaves("observations", episode["observations"]) | _leaves(
        "actions", episode["actions"]
    )
    is_terminal = ending(len(episode["rewards"]), episode["terminations"][-1])
    return arrays | {"rewards": episode["rewards"], "is_terminal": is_terminal}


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
    """One that has lost one of its two files is still Minari's, so that the message names it."""
    for folder in (path / "data", path, *[path.parent] * (path.name == "main_data.hdf5")):
        if (folder / "main_data.hdf5").exists():
            return folder
        if (folder / "metadata.json").is_file():
            is_alone = len(list(folder.iterdir())) == 1
            if is_alone or (folder / "0").is_dir():  # as with Arrow
                return folder
    return None
