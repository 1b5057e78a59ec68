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
            moves them one row later, so each row of [E, T] must be one episode.
        may_be_aligned: that convention is only a habit, so the user may state ours.
        stacks_frames: an image [3 K, H, W] is the last K frames, and the model sees the newest.
        packed: observations and actions already have the agent's form.
        missing: why some arrays cannot be read.
    """

    path: Path | str
    arrays: Mapping[str, Array]
    keys: Keys | None = None
    follows_observation: Collection[str] = ()
    may_be_aligned: bool = False
    stacks_frames: bool = False
    packed: bool = False
    missing: Mapping[str, str] = {}


# The episodes of a file or a folder, in order, or none if it is in another format.
Format = Callable[[Path], Iterable[StoredEpisodes]]


def ending(length: int, is_terminal: bool) -> np.ndarray:
    """The flag of an episode whose last observation is, or is not, a terminal state."""
    return is_terminal & (np.arange(length) == length - 1)
