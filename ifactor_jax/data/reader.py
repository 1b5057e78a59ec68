"""Choosing and checking stored arrays by their shapes, and reading them in our time convention."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .. import registry
from ..errors import InputError, suggest
from .arrays import nbytes
from .formats.base import FLAGS, Keys, StoredEpisodes

_MAX_LISTED = 40  # names in a message


class Steps(NamedTuple):
    """Episodes one after another, [N, ...], in our time convention and without padding."""

    observation: dict[str, np.ndarray]
    action: np.ndarray  # [N, A]: zero in an episode's first step
    reward: np.ndarray  # [N]: zero if the data have none
    is_first: np.ndarray
    is_terminal: np.ndarray
    factors: dict[str, np.ndarray]  # the ground truth, [N, K] each


class EpisodeReader:
    """Reads one `StoredEpisodes`.

    Attributes:
        keys: what is read as what.
        arrays: those that it reads.
        moved: those of "action" and "reward" that it moves one step later.
        leading: the stored arrays' first axes, [E, T] or [T].
        length: their number of steps, with any padding.
    """

    def __init__(self, stored: StoredEpisodes, given: Keys) -> None:
        self.stored, self.path = stored, stored.path
        if given.aligned and not stored.may_be_aligned:
            raise self.refuse("its format has a time convention, so --aligned is for tables only.")
        self.keys = self._choose(given)
        self.moved = () if given.aligned else stored.follows_observation
        names = (*self.keys.observation, *self.keys.action, self.keys.reward, *FLAGS, "latent")
        self.arrays = {x: stored.arrays[x] for x in names if x and x in stored.arrays}
        self.ignored = stored.arrays.keys() - {*self.arrays, "block_sizes"}
        self.nbytes = sum(nbytes(x) for k, x in stored.arrays.items() if k not in self.ignored)
        measure, self.leading = self._leading()
        self._check_shapes(measure)
        self.length = math.prod(self.leading)

    def trailing(self, name: str) -> tuple[int, ...]:
        """The shape of one step of an array."""
        return self.arrays[name].shape[len(self.leading) :]

    def read(self) -> Steps:
        """Its steps, with the types and in the units that they were stored with."""
        keys, arrays = self.keys, {name: self._read(name) for name in self.arrays}
        moved = [name for name in keys.action if "action" in self.moved]
        moved += [keys.reward] if keys.reward and "reward" in self.moved else []
        arrays |= {name: _one_step_later(arrays[name]) for name in moved}
        is_first, is_padding = _bounds(arrays, keys)
        for name in keys.action:  # what led to a first step is a placeholder, such as NaN
            arrays[name] = arrays[name].copy()
            arrays[name][is_first] = 0
        rows = np.flatnonzero(~is_padding)
        kept = rows if is_padding.any() else slice(None)  # which copies nothing
        arrays = {name: x.reshape(-1, *x.shape[2:])[kept] for name, x in arrays.items()}
        for name, array in arrays.items():
            self._check_finite(name, array, rows - (name in moved))
        return Steps(
            {name: arrays[name] for name in keys.observation},
            np.hstack([arrays[name].reshape(len(rows), -1) for name in keys.action]),
            arrays[keys.reward].ravel() if keys.reward else np.zeros(len(rows)),
            is_first.ravel()[rows],
            arrays.get("is_terminal", np.zeros(len(rows))).ravel() != 0,
            self._factors(arrays["latent"]) if "latent" in arrays else {},
        )

    def refuse(self, cause: str) -> InputError:
        """The error that names these episodes."""
        return InputError(f"{self.path}: {cause}")

    def _choose(self, given: Keys) -> Keys:
        held = self.stored.arrays
        usual = self.stored.keys or _our_keys(held)
        action = self._find(given.action) or usual.action
        reward = usual.reward if usual.reward in held else ""
        reward = self._find([given.reward])[0] if given.reward else reward
        seen = tuple(name for name in usual.observation if name not in (*action, reward))
        seen = self._find(given.observation) or seen
        if unnamed := [x for x, y in (("observation", seen), ("action", action)) if not y]:
            flags = " and ".join(f"--{role}_keys" for role in unnamed)
            raise self.refuse(f"its columns' roles are unclear, so give {flags}. {self._held()}")
        if missing := [name for name in (*seen, *action) if name not in held]:
            raise self.refuse(f"it has no {' and no '.join(missing)}. {self._held()}")
        if twice := [x for x in (*seen, *action) if (*seen, *action, reward).count(x) > 1]:
            raise self.refuse(f"{twice[0]} is named twice among the keys.")
        if lost := [name for name in seen if name in self.stored.missing]:
            rest = ",".join(name for name in seen if name not in lost)
            way_out = f" To go on without it, give --observation_keys={rest}" if rest else ""
            raise self.refuse(f"{lost[0]}: {self.stored.missing[lost[0]]}.{way_out}")
        return Keys(seen, action, reward)

    def _find(self, names: Sequence[str]) -> tuple[str, ...]:
        """Each is an array's name, the last parts of one, or a column's number from 0."""
        known, found = list(self.stored.arrays), []
        for name in names:
            fitting = [x for x in known if x == name] or [
                x
                for x in known
                if x.lower().endswith((f".{name.lower()}", f"/{name.lower()}"))
                or x.lower().partition("#")[0] == name.lower()
            ]
            if not fitting and name.isdecimal() and int(name) < len(known):
                fitting = [known[int(name)]]
            if len(fitting) > 1:
                raise self.refuse(f"{name} is ambiguous. It may be {' or '.join(fitting)}.")
            if not fitting:
                raise self.refuse(f"it has no {name}.{suggest(name, known)} {self._held()}")
            found += fitting
        return tuple(found)

    def _held(self) -> str:
        names = list(self.stored.arrays)
        listed = ", ".join(names[:_MAX_LISTED]) + ", ..." * (len(names) > _MAX_LISTED)
        return f"It holds: {listed or 'nothing'}."

    def _leading(self) -> tuple[str, tuple[int, ...]]:
        """The array that tells, and those axes. In our own layout, a reward or a flag does best."""
        name = self.keys.action[0]
        action, seen = self.arrays[name].shape, self.arrays[self.keys.observation[0]].shape
        if self.stored.keys:
            return name, action[:1]
        if scalars := [x for x in (self.keys.reward, *FLAGS) if x in self.arrays]:
            shape = self.arrays[scalars[0]].shape
            return scalars[0], shape[:-1] if len(shape) > 1 and shape[-1] == 1 else shape
        return name, action[:2] if len(seen) > 2 and seen[:2] == action[:2] else action[:1]

    def _check_shapes(self, measure: str) -> None:
        for name, array in self.arrays.items():
            if array.dtype.hasobject and not self.stored.keys:
                raise self.refuse(
                    f"{name} holds Python objects, which are never unpickled. Save plain arrays, "
                    "with one file for each episode if their lengths differ."
                )
            if array.dtype.kind not in "biuf":
                raise self.refuse(f"{name} must hold real numbers, not {array.dtype}.")
        measured = self.arrays[measure].shape
        if len(self.leading) not in (1, 2):
            raise self.refuse(f"{measure} must be [episodes, steps] or [steps], not {measured}.")
        for name, array in self.arrays.items():
            too_wide = name in (*FLAGS, self.keys.reward) and math.prod(self.trailing(name)) > 1
            if array.shape[: len(self.leading)] != self.leading or too_wide:
                raise self.refuse(
                    f"the lengths do not match: {name} has shape {array.shape}, and {measure} has "
                    f"{measured}. Every array needs an entry for every step, so give the first "
                    "observation a zero action and reward."
                )
            if min(array.shape) <= 0:
                raise self.refuse(f"{name} is empty: its shape is {array.shape}.")

    def _read(self, name: str) -> np.ndarray:
        """[E, T, ...]"""
        try:
            array = np.require(np.asarray(self.arrays[name]), requirements="W")
        except OSError as error:
            raise self.refuse(f"cannot be read: {error}") from error
        if array.shape != (stated := self.arrays[name].shape):
            raise self.refuse(f"{name} has shape {array.shape}, but its header says {stated}.")
        return array if len(self.leading) == 2 else array[None]

    def _check_finite(self, name: str, array: np.ndarray, rows: np.ndarray) -> None:
        """`rows` says where each step is in the file."""
        limit = np.finfo(np.float32).max
        if array.dtype.kind == "f" and not -limit <= array.min() <= array.max() <= limit:
            step, *within = at = np.unravel_index(np.argmin(np.abs(array) <= limit), array.shape)
            where = (*np.unravel_index(rows[step], self.leading), *within)
            value = "NaN" if np.isnan(array[at]) else f"{array[at]}, beyond float32"
            raise self.refuse(f"{name}[{', '.join(map(str, where))}] is {value}.")

    def _factors(self, latent: np.ndarray) -> dict[str, np.ndarray]:
        latent = latent.reshape(len(latent), -1).astype(np.float32)
        if "block_sizes" not in self.stored.arrays:
            return {"latent": latent}
        sizes = np.asarray(self.stored.arrays["block_sizes"])
        whole = sizes.dtype.kind in "biuf" and (sizes >= 0).all() and (sizes % 1 == 0).all()
        if not whole or sizes.shape != (4,) or sizes.sum() != latent.shape[-1]:
            raise self.refuse(
                f"block_sizes must be 4 whole numbers that sum to the {latent.shape[-1]} "
                f"coordinates of latent, not {sizes.ravel()[:8].tolist()}."
            )
        blocks = np.split(latent, np.cumsum(sizes[:-1], dtype=int), -1)
        return {f"latent_{i}": block for i, block in enumerate(blocks, 1) if block.size}


def stored_episodes(path: Path | str) -> tuple[str, list[StoredEpisodes]]:
    """The last registered format that finds episodes in a file or a folder, and those."""
    if not (path := Path(path).expanduser()).exists():
        raise InputError(f"{path} does not exist.")
    for name in reversed(registry.names("format")):
        if found := list(registry.load("format", name)(path)):
            return name, found
    raise InputError(
        f"{path} holds no episodes that are known: no .npz file with observation and action, and "
        "none of Minari, D4RL, robomimic, LeRobot, DreamerV3, DrQ-v2, V-D4RL, CSV or Parquet."
    )


def open_readers(path: Path | str, keys: Keys) -> list[EpisodeReader]:
    """Readers of all that is at `path`, which have checked its shapes."""
    return [EpisodeReader(stored, keys) for stored in stored_episodes(path)[1]]


def _our_keys(names: Iterable[str]) -> Keys:
    parts = tuple(sorted(name for name in names if name.startswith("observation.")))
    seen = parts if parts and "observation" not in names else ("observation",)
    return Keys(seen, ("action",), "reward")


def _bounds(arrays: Mapping[str, np.ndarray], keys: Keys) -> tuple[np.ndarray, np.ndarray]:
    """Which steps [E, T] begin an episode, and which are padding.

    Padding follows an ending. It is marked as an ending too, or is blank to the end of its row.
    """
    unset = np.zeros(arrays[keys.action[0]].shape[:2])
    first, last, terminal = (arrays.get(x, unset).reshape(unset.shape) != 0 for x in FLAGS)
    follows_end = _one_step_later(last | terminal)
    padding = (last | terminal) & follows_end & ~first
    for row in np.flatnonzero(follows_end.any(1)):
        start = np.flatnonzero(follows_end[row])[-1]
        if not any(np.nan_to_num(arrays[key][row, start:]).any() for key in keys.observation):
            padding[row, start:] = True
    first[:, 0] = True
    return first | follows_end, padding


def _one_step_later(array: np.ndarray) -> np.ndarray:
    """[E, T, ...], moved along T, with zeros in its first row."""
    return np.concatenate([np.zeros_like(array[:, :1]), array[:, :-1]], 1)
