"""What the dataset loader needs of a file format."""

from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...records import Array

OBSERVATION_KEYS = ("observation", "observation.image", "observation.vector")
FLAGS = ("is_first", "is_last", "is_terminal")
BOTH = ("action", "reward")  # follow the observation in most formats


class Keys(NamedTuple):
    """Which arrays or columns are read as what. Empty ones are left to the format."""

    observation: tuple[str, ...] = ()
    action: tuple[str, ...] = ()
    reward: str = ""
    aligned: bool = False  # a table has our time convention, and not its format's
    as_released: bool = False  # for a run of release 0.2.0, which must find its data as they were


class StoredEpisodes(NamedTuple):
    """Some episodes on disk. The loader checks their shapes before it reads anything.

    Attributes:
        path: names them in messages.
        arrays: anything with a `shape` and a `dtype` that `np.asarray` reads. There may be the
            flags `is_first`, `is_last` and `is_terminal`, and the ground truth `latent` with its
            `block_sizes`.
        keys: those that are read unless the user names others. With them the arrays are one
            episode, [T, ...]. Without, they have our own layout: `observation` or
            `observation.KEY`, `action` and perhaps `reward`, as [T, ...] or [E, T, ...].
        follows_observation: the time convention. In ours, row t holds observation t, the action
            that led to it, and the reward and the ending on arriving there. This lists those of
            "action" and "reward" whose row t instead holds what follows observation t. The loader
            moves them one row later, so each row of [E, T] must be one episode. If it lists both,
            the flags of an ending are in the last row, and the loader adds the step that follows.
        final: that step's observation, [1, ...] for each array whose value there is known.
        may_be_aligned: that convention is only a habit, so the user may state ours.
        stacks_frames: an image [3 K, H, W] is the last K frames, and the model sees the newest.
        packed: observations and actions already have the agent's form.
        unit_actions: continuous actions span [-1, 1], whatever their environment's limits were.
        own_actions: turns stored actions into those that the environment got.
        missing: why some arrays cannot be read.
        marks: the arrays by which the format has ordered and cut the episodes.
        notes: where that, or anything else, departs from a plain reading of the file.
    """

    path: Path | str
    arrays: Mapping[str, Array]
    keys: Keys | None = None
    follows_observation: Collection[str] = ()
    final: Mapping[str, Array] = {}
    may_be_aligned: bool = False
    stacks_frames: bool = False
    packed: bool = False
    unit_actions: bool = False
    own_actions: Callable[[np.ndarray], np.ndarray] | None = None
    missing: Mapping[str, str] = {}
    marks: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


# The episodes of a file or a folder, in order, or none if it is in another format.
Format = Callable[[Path], Iterable[StoredEpisodes]]


def our_keys(names: Collection[str]) -> Keys:
    """Those of our own layout, among the arrays of those names."""
    parts = tuple(sorted(name for name in names if name.startswith("observation.")))
    seen = parts if parts and "observation" not in names else ("observation",)
    return Keys(seen, ("action",), "reward")


def our_leading(arrays: Mapping[str, Array], keys: Keys) -> tuple[str, tuple[int, ...]]:
    """The array that shows their first axes, [E, T] or [T], and those axes."""
    if scalars := [x for x in (keys.reward, *FLAGS) if x in arrays]:
        shape = arrays[scalars[0]].shape
        return scalars[0], shape[:-1] if len(shape) > 1 and shape[-1] == 1 else shape
    action, seen = (arrays[names[0]].shape for names in (keys.action, keys.observation))
    return keys.action[0], action[:2] if len(seen) > 2 and seen[:2] == action[:2] else action[:1]


def ending(length: int, is_terminal: bool) -> np.ndarray:
    """The flag of an episode whose last observation is, or is not, a terminal state."""
    return is_terminal & (np.arange(length) == length - 1)
