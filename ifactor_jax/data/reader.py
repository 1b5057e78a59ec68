"""Checking stored arrays by their shapes, and reading them in our time convention."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .. import registry
from ..errors import InputError
from .arrays import nbytes
from .choice import choose
from .formats.base import BOTH, FLAGS, Keys, StoredEpisodes, our_leading
from .images import is_image, may_have_holes
from .time_convention import bounds, last_action_tells, one_step_later, with_last_step

_LARGEST = np.finfo(np.float32).max


class Steps(NamedTuple):
    """Episodes one after another, [N, ...], in our time convention and without padding."""

    observation: dict[str, np.ndarray]
    action: np.ndarray  # [N, A]: zero in an episode's first step
    reward: np.ndarray  # [N]: zero if the data have none
    is_first: np.ndarray
    is_terminal: np.ndarray
    is_unseen: np.ndarray  # a last step whose observation only repeats the one before
    factors: dict[str, np.ndarray]  # the ground truth, [N, K] each


class EpisodeReader:
    """Reads one `StoredEpisodes`.

    Attributes:
        keys: what is read as what.
        arrays: those that it reads.
        moved: those of "action" and "reward" that it moves one step later.
        leading: the stored arrays' first axes, [E, T] or [T].
        length: the most steps that it can give.
    """

    def __init__(self, stored: StoredEpisodes, given: Keys, like: Keys = Keys()) -> None:
        self.stored, self.path = stored, stored.path
        if given.aligned and not stored.may_be_aligned:
            raise self.refuse("it states its time convention, so --aligned does not apply.")
        self.keys = choose(stored, given, like)
        self.moved = () if given.aligned else stored.follows_observation
        names = (*self.keys.observation, *self.keys.action, self.keys.reward, *FLAGS, "latent")
        self.arrays = {x: stored.arrays[x] for x in names if x and x in stored.arrays}
        self.ignored = stored.arrays.keys() - {*self.arrays, *stored.marks, "block_sizes"}
        self.nbytes = sum(map(nbytes, self.arrays.values()))
        self._ends_open = set(self.moved) == set(BOTH)
        if stored.keys:
            measure, self.leading = self.keys.action[0], self.arrays[self.keys.action[0]].shape[:1]
        else:
            measure, self.leading = our_leading(self.arrays, self.keys)
        self._check_shapes(measure)
        self.length = math.prod(self.leading[:-1]) * (self.leading[-1] + self._ends_open)

    def trailing(self, name: str) -> tuple[int, ...]:
        """The shape of one step of an array."""
        return self.arrays[name].shape[len(self.leading) :]

    def read(self, with_gaps: bool = True) -> Steps:
        """Its steps, with the types and in the units that they were stored with.

        `with_gaps`, a sensor may be NaN.
        """
        keys, arrays = self.keys, {name: self._read(name) for name in self.arrays}
        if self.stored.own_actions and not keys.as_released:
            arrays |= {name: self.stored.own_actions(arrays[name]) for name in keys.action}
        arrays, ends_unseen = self._to_the_end(arrays)
        moved = [name for name in keys.action if "action" in self.moved]
        moved += [keys.reward] if keys.reward and "reward" in self.moved else []
        arrays |= {name: one_step_later(arrays[name]) for name in moved}
        is_first, is_padding = bounds(arrays, keys)
        length = is_first.shape[1]
        for name in keys.action:  # what led to a first step is a placeholder, such as NaN
            arrays[name] = arrays[name].copy()
            arrays[name][is_first] = 0
        rows = np.flatnonzero(~is_padding)
        kept = rows if is_padding.any() else slice(None)  # which copies nothing
        arrays = {name: x.reshape(-1, *x.shape[2:])[kept] for name, x in arrays.items()}
        for name, array in arrays.items():
            if not _is_finite(array) and not may_have_holes(name, array.shape[1:]):
                if with_gaps and name in keys.observation and not is_image(array.shape[1:]):
                    array = np.where(np.isnan(array), 0, array)
                self._check_finite(name, array, rows - (name in moved), length)
        return Steps(
            {name: arrays[name] for name in keys.observation},
            np.hstack([arrays[name].reshape(len(rows), -1) for name in keys.action]),
            arrays[keys.reward].ravel() if keys.reward else np.zeros(len(rows)),
            is_first.ravel()[rows],
            arrays.get("is_terminal", np.zeros(len(rows))).ravel() != 0,
            ends_unseen & (rows % length == length - 1),
            self._factors(arrays["latent"]) if "latent" in arrays else {},
        )

    def refuse(self, cause: str) -> InputError:
        """The error that names these episodes."""
        return InputError(f"{self.path}: {cause}")

    def _to_the_end(self, arrays: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], bool]:
        """With a row for what follows the last action, and whether its observation is unknown."""
        keys, stored = self.keys, self.stored
        if self._ends_open and all(name in stored.final for name in keys.observation):
            final = {name: np.asarray(stored.final[name])[None] for name in keys.observation}
            for name, x in final.items():
                if x.shape[2:] != self.trailing(name) or x.dtype.kind not in "biuf":
                    raise self.refuse(f"the next {name} is {x.dtype} of shape {x.shape[2:]}.")
            if keys.as_released or not any(np.isnan(x).all() for x in final.values()):
                return with_last_step(arrays, final), False
        if keys.as_released and stored.may_be_aligned | self._ends_open:
            return {name: x for name, x in arrays.items() if name != "is_terminal"}, False
        if self._ends_open and last_action_tells(arrays, keys):
            return with_last_step(arrays, {}), True
        return arrays, False

    def _check_shapes(self, measure: str) -> None:
        for name, array in self.arrays.items():
            if array.dtype.hasobject and not self.stored.keys:
                raise self.refuse(
                    f"{name} holds Python objects, which are never unpickled. Save plain arrays, "
                    "with one file for each episode if their lengths differ."
                )
            if array.dtype.kind not in "biuf":
                held = "blanks or text" if array.dtype.kind in "US" else array.dtype
                raise self.refuse(f"{name} must hold real numbers, not {held}.")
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

    def _check_finite(self, name: str, array: np.ndarray, rows: np.ndarray, length: int) -> None:
        """`rows` says where each step is in the file, whose episodes have that `length`."""
        if not _is_finite(array):
            step, *within = at = np.unravel_index(np.argmin(np.abs(array) <= _LARGEST), array.shape)
            where = (*divmod(rows[step], length)[-len(self.leading) :], *within)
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


def _is_finite(array: np.ndarray) -> bool:
    """Also as float32."""
    return array.dtype.kind != "f" or bool(-_LARGEST <= array.min() <= array.max() <= _LARGEST)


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


def open_readers(path: Path | str, keys: Keys, like: Keys = Keys()) -> list[EpisodeReader]:
    """Readers of all that is at `path`, which have checked its shapes."""
    return readers_of(stored_episodes(path)[1], keys, like)


def readers_of(found: list[StoredEpisodes], keys: Keys, like: Keys = Keys()) -> list[EpisodeReader]:
    """They take columns by name, in the order of `like`, or else in that of the first file."""
    first, *others = readers = [EpisodeReader(stored, keys, like) for stored in found]
    for reader in others:
        for role in ("observation", "action"):
            if set(getattr(reader.keys, role)) == set(names := getattr(first.keys, role)):
                reader.keys = reader.keys._replace(**{role: names})
    return readers
