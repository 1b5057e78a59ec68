"""D4RL: one HDF5 file of flat arrays, with a row for each transition."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...common.console import warn
from ...errors import InputError
from .base import Format, Keys, Lazy, StoredEpisodes, ending, one_episode
from .hdf5 import arrays_in, open_hdf5

_ENDINGS = ("terminals", "timeouts")


class D4RLFormat(Format):
    """An episode's last observation is in `next_observations`, which older files lack."""

    follows_observation = ("action", "reward")

    def matches(self, path: Path) -> bool:
        """It follows the other formats in HDF5, and its messages explain what a file lacks."""
        return open_hdf5(path) is not None

    def episodes(self, path: Path) -> Iterator[StoredEpisodes]:
        arrays = arrays_in(open_hdf5(path))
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
        has_last = len(later) == len(seen)
        if terminal.any() and not has_last:
            warn(f"{path} has no next_observations, so its terminal steps are left out.")
        for number, (start, stop) in enumerate(itertools.pairwise(stops)):
            own = {k: Lazy.of(x, slice(start, stop)) for k, x in arrays.items() if len(x) == count}
            if has_last:
                last = {name: Lazy.of(x, slice(stop - 1, stop)) for name, x in later.items()}
                own = {name: x.then(last.get(name)) for name, x in own.items()}
                # Other arrays have no entry for the last observation.
                own = {k: x for k, x in own.items() if k in (*seen, "actions", "rewards")}
                own |= ending(stop - start + 1, terminal[stop - 1])
            yield one_episode(f"{path}, episode {number}", own, keys)
