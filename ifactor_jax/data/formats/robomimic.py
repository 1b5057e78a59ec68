"""robomimic: one HDF5 file with a group `data/demo_N` for each demonstration."""

from collections.abc import Iterator
from pathlib import Path

from ...common.files import natural_order
from .base import Format, Keys, Lazy, StoredEpisodes, one_episode
from .hdf5 import arrays_in, open_hdf5


class RobomimicFormat(Format):
    """`dones` marks success or a demonstration's end, not a state without a future."""

    follows_observation = ("action", "reward")

    def matches(self, path: Path) -> bool:
        file = open_hdf5(path)
        return file is not None and hasattr(file.get("data"), "items")

    def episodes(self, path: Path) -> Iterator[StoredEpisodes]:
        demos = open_hdf5(path)["data"]
        for name in sorted(demos, key=natural_order):
            arrays = arrays_in(demos[name])
            seen = [key.removeprefix("obs/") for key in arrays if key.startswith("obs/")]
            own = {
                key.removeprefix("obs/"): Lazy.of(x)
                for key, x in arrays.items()
                if not key.startswith("next_obs/")
            }
            if seen and all(f"next_obs/{key}" in arrays for key in seen):
                last = {key: Lazy.of(arrays[f"next_obs/{key}"], slice(-1, None)) for key in seen}
                own.pop("states", None)  # it has no entry for the last observation
                own = {key: x.then(last.get(key)) for key, x in own.items()}
            keys = Keys(tuple(seen or ["states"]), ("actions",), "rewards")
            yield one_episode(f"{path}, {name}", own, keys)
