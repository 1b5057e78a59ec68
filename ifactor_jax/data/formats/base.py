"""What the dataset loader needs of a file format."""

from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...common.imports import optional
from ..archive import Header

OBSERVATION_KEYS = ("observation", "observation.image", "observation.vector")
FLAGS = ("is_first", "is_last", "is_terminal")


class Keys(NamedTuple):
    """Which arrays or columns are read as what. Empty ones are left to the format."""

    observation: tuple[str, ...] = ()
    action: tuple[str, ...] = ()
    reward: str = ""
    aligned: bool = False  # a table has our time convention, and not its format's


class StoredEpisodes(NamedTuple):
    """Some episodes on disk. The loader checks the headers before it reads anything.

    Without `keys` they have our own layout: `observation` or `observation.KEY`, `action` and
    perhaps `reward`, as [T, ...], or [E, T, ...] for several. With `keys` they are one episode,
    [T, ...], under the format's own names. Either may have the flags `is_first`, `is_last` and
    `is_terminal`, and the ground truth `latent` with its `block_sizes`.
    """

    path: Path | str  # names them in messages
    headers: Mapping[str, Header]
    read: Callable[[Collection[str]], dict[str, np.ndarray]]  # the arrays of those names
    packed: bool = False  # observations and actions already have the agent's form
    keys: Keys | None = None  # those that are read unless the user names others
    missing: Mapping[str, str] = {}  # why some arrays cannot be read


class Lazy(NamedTuple):
    """An array that has not been read."""

    header: Header
    read: Callable[[], np.ndarray]

    @classmethod
    def of(cls, array: Any, rows: slice = slice(None)) -> "Lazy":
        """Those rows of anything that can be sliced, such as an array of h5py's."""
        count = len(range(len(array))[rows])
        return cls(Header((count, *array.shape[1:]), array.dtype), lambda: np.asarray(array[rows]))

    def then(self, last: "Lazy | None" = None) -> "Lazy":
        """With one more row: that of `last`, or else zeros."""
        (count, *shape), dtype = self.header
        row = last.read if last else lambda: np.zeros((1, *shape), dtype)
        header = Header((count + 1, *shape), dtype)
        return Lazy(header, lambda: np.concatenate([self.read(), row()]))


class Format(Protocol):
    """One way of storing episodes.

    Attributes:
        follows_observation: the format's time convention. In ours, row t holds observation t, the
            action that led to it, and the reward and the ending on arriving there. This lists
            those of "action" and "reward" whose row t instead holds what follows observation t.
            The loader moves them one row later, so each row of [E, T] must be one episode.
        stacks_frames: an image [3 K, H, W] is the last K frames, and the model sees the newest.
        may_be_aligned: the convention is only a habit, so the user may state ours.
    """

    follows_observation: Collection[str] = ()
    stacks_frames: bool = False
    may_be_aligned: bool = False

    def matches(self, path: Path) -> bool:
        """Whether the file or folder is in this format, judged by names and headers."""

    def episodes(self, path: Path) -> Iterable[StoredEpisodes]:
        """Its episodes, in order."""


def one_episode(name: str, arrays: Mapping[str, Lazy], keys: Keys) -> StoredEpisodes:
    """`arrays` [T, ...], under the format's own names."""
    headers = {key: x.header for key, x in arrays.items()}
    return StoredEpisodes(
        name, headers, lambda names: {key: arrays[key].read() for key in names}, keys=keys
    )


def ending(length: int, is_terminal: bool) -> dict[str, Lazy]:
    """The flag of an episode whose last observation is, or is not, a terminal state."""
    return {"is_terminal": Lazy.of(is_terminal & (np.arange(length) == length - 1))}


def library(module: str, path: Path, extra: str) -> ModuleType:
    """The optional library that reads `path`."""
    return optional(module, f"Reading {path}", extra)
