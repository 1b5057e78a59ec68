"""The formats of one HDF5 file, in which a row has the action taken there, and what followed."""

import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...common.console import warn
from ...common.files import natural_order
from ...errors import InputError, optional
from ...records import Array
from ..arrays import joined, rows_of, with_blank_row
from .base import BOTH, Keys, StoredEpisodes, ending

_ENDINGS = ("terminals", "timeouts")


def robomimic(path: Path) -> Iterator[StoredEpisodes]:
    """A group `data/demo_N` for each. `dones` marks success or its end, not a terminal state."""
    demos = _open(path).get("data")
    for name in sorted(demos, key=natural_order) if isinstance(demos, Mapping) else ():
        arrays = _arrays_in(demos[name])
        seen = [key.removeprefix("obs/") for key in arrays if key.startswith("obs/")]
        later = {key: arrays.pop(key) for key in list(arrays) if key.startswith("next_obs/")}
        own = {key.removeprefix("obs/"): x for key, x in arrays.items()}
        if seen and all(f"next_obs/{key}" in later for key in seen):
            own.pop("states", None)  # it has no entry for the last observation
            own = _with_last(own, {key: rows_of(later[f"next_obs/{key}"], -1) for key in seen})
        keys = Keys(tuple(seen or ["states"]), ("actions",), "rewards")
        yield StoredEpisodes(f"{path}, {name}", own, keys, BOTH)


def d4rl(path: Path) -> Iterator[StoredEpisodes]:
    """Flat arrays. An episode's last observation is in `next_observations`, which older files lack.

    It is tried after robomimic, so its message says what any other HDF5 file lacks.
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
    count, keys = len(arrays["actions"]), Keys(seen, ("actions",), "rewards")
    later = {name: arrays.pop(f"next_{name}") for name in seen if f"next_{name}" in arrays}
    for name, array in (arrays | later).items():
        if name in (*seen, "rewards", *_ENDINGS) and len(array) != count:
            raise InputError(f"{path}: {name} has {len(array)} rows, and actions has {count}.")
    terminal, timeout = (np.ravel(arrays.pop(name, np.zeros(count))) != 0 for name in _ENDINGS)
    stops = np.union1d(np.flatnonzero(terminal | timeout) + 1, [0, count]).tolist()
    if has_last := len(later) == len(seen):  # other arrays have no entry for that observation
        arrays = {k: x for k, x in arrays.items() if k in (*seen, "actions", "rewards")}
    elif terminal.any():
        warn(f"{path} has no next_observations, so its terminal steps are left out.")
    for number, (start, stop) in enumerate(itertools.pairwise(stops)):
        own: dict[str, Array] = {
            name: rows_of(x, start, stop) for name, x in arrays.items() if len(x) == count
        }
        if has_last:
            own = _with_last(own, {name: rows_of(x, stop - 1, stop) for name, x in later.items()})
            own["is_terminal"] = ending(stop - start + 1, terminal[stop - 1])
        yield StoredEpisodes(f"{path}, episode {number}", own, keys, BOTH)


def _open(path: Path) -> Any:
    """The file, which closes with its last array, or {} if the path is not named like one."""
    if not path.is_file() or path.suffix.lower() not in (".hdf5", ".h5", ".hdf"):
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


def _with_last(arrays: Mapping[str, Array], last: Mapping[str, Array]) -> dict[str, Array]:
    """With one more row: the last observation, and zeros beside it."""
    return {k: joined([x, last[k]]) if k in last else with_blank_row(x) for k, x in arrays.items()}
