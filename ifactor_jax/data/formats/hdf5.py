"""The formats of HDF5 files: robomimic's, D4RL's, and V-D4RL's at 84 px."""

import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...common.files import files_of, natural_order
from ...errors import InputError, optional
from ...records import Array
from ..arrays import rows_of
from .base import BOTH, FLAGS, Keys, StoredEpisodes, ending
from .rows.flat import flat_episodes
from .rows.roles import is_clock

_SUFFIXES = (".hdf5", ".h5", ".hdf")
_VD4RL = {"observation", "action", "reward", "discount", "step_type"}


def robomimic(path: Path) -> Iterator[StoredEpisodes]:
    """A group `data/demo_N` for each. `dones` marks success or its end, not a terminal state."""
    demos = _open(path).get("data")
    for name in sorted(demos, key=natural_order) if isinstance(demos, Mapping) else ():
        stored = _arrays_in(demos[name])
        arrays = {k: x for k, x in stored.items() if not k.startswith(("obs/", "next_obs/"))}
        seen, final = [], {}
        for key in (key for key in stored if key.startswith("obs/")):
            own = key.removeprefix("obs/")
            own = key if own in (*arrays, *FLAGS, "actions", "rewards", "latent") else own
            arrays[own] = stored[key]
            seen += [own] * (not is_clock(own))
            if f"next_{key}" in stored:
                final[own] = rows_of(stored[f"next_{key}"], -1)
        keys = Keys(tuple(seen or ["states"]), ("actions",), "rewards")
        yield StoredEpisodes(f"{path}, {name}", arrays, keys, BOTH, final, may_be_aligned=not final)


def d4rl(path: Path) -> Iterator[StoredEpisodes]:
    """Flat arrays. An episode's last observation is in `next_observations`, which older files lack.

    It is tried after the others, so its message says what any other HDF5 file lacks.
    """
    if not (file := _open(path)):
        return
    arrays = _arrays_in(file)
    seen = tuple(name for name in arrays if name.partition("/")[0] == "observations")
    if not seen or "actions" not in arrays:
        raise InputError(
            f"{path} has neither D4RL's observations and actions, nor robomimic's data/demo_N. "
            f"It holds: {', '.join(list(arrays)[:20]) or 'nothing'}."
        )
    yield from flat_episodes(path, arrays, Keys(seen, ("actions",), "rewards"))


def vd4rl_shards(path: Path) -> Iterator[StoredEpisodes]:
    """A file or a folder of flat arrays in our time convention. A `step_type` of 0 is a reset."""
    keys = Keys(("observation",), ("action",), "reward")
    for file in [] if files_of(path, ".npz") else files_of(path, *_SUFFIXES):
        if not (group := _open(file)).keys() >= _VD4RL:
            return
        arrays = _arrays_in(group)
        step_type, discount = (np.ravel(arrays.pop(x)) for x in ("step_type", "discount"))
        edges = np.union1d(np.flatnonzero(step_type == 0), [0, len(step_type)]).tolist()
        for number, (start, stop) in enumerate(itertools.pairwise(edges)):
            own: dict[str, Array] = {name: rows_of(x, start, stop) for name, x in arrays.items()}
            own["is_terminal"] = ending(stop - start, discount[stop - 1] == 0)
            yield StoredEpisodes(f"{file}, episode {number}", own, keys, unit_actions=True)


def _open(path: Path) -> Any:
    """The file, which closes with its last array, or {} if the path is not named like one."""
    if not path.is_file() or path.suffix.lower() not in _SUFFIXES:
        return {}
    try:
        return optional("h5py", f"Reading {path}", "hdf5").File(path, "r")
    except OSError as error:
        raise InputError(f"{path} is truncated, damaged or not an HDF5 file: {error}") from error


def _arrays_in(group: Any, prefix: str = "") -> dict[str, Array]:
    """Every array below a group that has rows, by its path there."""
    found: dict[str, Array] = {}
    for name, item in group.items():
        if isinstance(item, Mapping):
            found |= _arrays_in(item, f"{prefix}{name}/")
        elif item is not None and item.shape:
            found[prefix + name] = item
    return found
