"""The formats of .npz files that have our time convention: ours, V-D4RL's and DrQ-v2's."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from ...common.console import logger
from ...common.files import files_of
from ..arrays import Lazy, kept, open_npz
from .base import FLAGS, OBSERVATION_KEYS, Keys, StoredEpisodes, our_keys, our_leading
from .rows.flat import flat_episodes
from .rows.roles import role_of, successors

_OUR_FLAGS = {"done": "is_last", "time_limit": "is_last", "terminal": "is_terminal"}


def ours(path: Path) -> Iterator[StoredEpisodes]:
    """A folder of files, or any one file: it is tried last, so its messages say what that lacks."""
    for file in files_of(path, ".npz") if path.is_dir() else [path]:
        arrays = open_npz(file)
        if file == path or are_episodes(arrays):
            yield from _our_episodes(file, arrays)
        else:
            logger.info(f"Skipping {file}, which holds only: {', '.join(arrays) or 'nothing'}.")


def vd4rl(path: Path) -> Iterator[StoredEpisodes]:
    """V-D4RL, and DreamerV2's replay. The states that some files have are read only if named."""
    files = files_of(path, ".npz")
    first = open_npz(files[0]).keys() if files else set()
    if first >= {"image", "action"} and first.isdisjoint(OBSERVATION_KEYS):
        for file in files:
            arrays = open_npz(file)
            if "discount" in arrays and arrays.keys().isdisjoint(FLAGS):  # as in older files
                arrays["is_terminal"] = _is_zero(arrays.pop("discount"))
            yield StoredEpisodes(file, arrays, Keys(("image",), ("action",), "reward"))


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
            yield StoredEpisodes(file, arrays, keys, stacks_frames=True, unit_actions=True)


def are_episodes(arrays: Mapping[str, Lazy]) -> bool:
    """Whether they were meant to be. A file with no observations or actions is someone else's."""
    return bool(arrays.keys() & {"action", *OBSERVATION_KEYS})


def _our_episodes(file: Path, stored: dict[str, Lazy]) -> Iterable[StoredEpisodes]:
    """Next observations show that a row is a transition. Ids, clocks and others' flags cut too."""
    keys, plain = our_keys(stored), {k: x for k, x in stored.items() if not x.dtype.hasobject}
    if not plain.keys() >= {*keys.observation, "action"}:
        return [StoredEpisodes(file, stored)]
    leading = our_leading(plain, keys)[1]
    roles = {k: role_of(k) for k, x in plain.items() if x.shape in (leading, (*leading, 1))}
    if not successors(plain).keys().isdisjoint(keys.observation):
        episodes = flat_episodes(file, _columns(plain, leading), keys)
        return [x._replace(notes=("its rows are transitions", *x.notes)) for x in episodes]
    if len(leading) == 1 and {"episode", "run", "time", "step"} & {*roles.values()}:
        episodes = flat_episodes(file, _columns(plain, leading), keys)
        if episodes[0].notes or (episodes[1:] and plain.keys().isdisjoint(FLAGS)):
            note = "its episodes are cut as a table's are"
            return [x._replace(follows_observation=(), notes=(*x.notes, note)) for x in episodes]
    flags = {_OUR_FLAGS[role]: name for name, role in roles.items() if role in _OUR_FLAGS}
    flags = flags if plain.keys().isdisjoint(FLAGS) else {}
    arrays = stored | {ours: stored[name] for ours, name in flags.items()}
    notes = tuple(f"{name} is read as {ours}" for ours, name in flags.items())
    return [StoredEpisodes(file, arrays, marks=tuple(flags.values()), notes=notes)]


def _columns(arrays: Mapping[str, Lazy], leading: tuple[int, ...]) -> dict[str, Lazy]:
    """With a row for each step, and each read once."""
    if len(leading) == 2:
        numbers = np.arange(leading[0]).repeat(leading[1])
        arrays = {k: _flat(x) if x.shape[:2] == leading else x for k, x in arrays.items()}
        arrays |= {"episode": Lazy(numbers.shape, numbers.dtype, numbers.copy)}
    return {name: kept(x) for name, x in arrays.items()}


def _flat(array: Lazy) -> Lazy:
    shape = (array.shape[0] * array.shape[1], *array.shape[2:])
    return Lazy(shape, array.dtype, lambda: array.read().reshape(shape))


def _is_zero(array: Lazy) -> Lazy:
    return Lazy(array.shape, np.dtype(bool), lambda: array.read() == 0)
