"""A dataset's episodes as they are stored, in one time convention."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from .formats.base import Keys
from .reader import EpisodeReader, open_readers

Names = Iterable[str | int] | str | int | None

_MAX_AT_ONCE = 2**31  # bytes


class Episode(NamedTuple):
    """T steps, in the data's own units."""

    observation: dict[str, np.ndarray]  # [T, ...] each, as stored
    action: np.ndarray  # [T, A]: action[t] led to observation[t], and action[0] is 0
    reward: np.ndarray | None  # [T]: received on arriving; None without rewards
    is_terminal: np.ndarray  # [T] bool: a state with no future, not a time limit
    is_unseen: np.ndarray | None = None  # [T] bool: a last step that only repeats an observation


class _OnDisk(Sequence[Episode]):
    """Each reader holds one episode, which is read when it is asked for."""

    def __init__(self, readers: Sequence[EpisodeReader]) -> None:
        self._readers = readers

    def __len__(self) -> int:
        return len(self._readers)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return _OnDisk(self._readers[index])
        episode, *more = _episodes_of(reader := self._readers[index])
        if more:
            raise reader.refuse("it holds several episodes, where its format has one.")
        return episode


def load_dataset(
    path: Path | str,
    observation_keys: Names = None,
    action_keys: Names = None,
    reward_key: str | int | None = None,
    *,
    aligned: bool = False,
) -> Sequence[Episode]:
    """The episodes of a file or a folder in any known format.

    The keys name arrays or columns, or number a table's columns from 0. By default the format
    decides. A table is `aligned` if a row has the action and reward that led to it.

    Above 2 GiB, a format that keeps episodes apart reads each when it is asked for.
    """
    readers = open_readers(path, keys_of(observation_keys, action_keys, reward_key, aligned))
    if sum(x.nbytes for x in readers) > _MAX_AT_ONCE and all(x.stored.keys for x in readers):
        return _OnDisk(readers)
    return [episode for reader in readers for episode in _episodes_of(reader)]


def keys_of(
    observation: Names, action: Names, reward: str | int | None = None, aligned: bool = False
) -> Keys:
    """From lists of names, or from names with commas between them."""

    def names(given: Names) -> tuple[str, ...]:
        listed = given if isinstance(given, Iterable) else [] if given is None else [given]
        listed = given.split(",") if isinstance(given, str) else listed
        return tuple(filter(None, (str(name).strip() for name in listed)))

    if not isinstance(reward, str | int | None):
        raise InputError(f"reward_key is one name or number, not {reward!r}.")
    return Keys(
        names(observation), names(action), "" if reward is None else str(reward).strip(), aligned
    )


def _episodes_of(reader: EpisodeReader) -> Iterator[Episode]:
    steps = reader.read()
    edges = [*np.flatnonzero(steps.is_first), len(steps.is_first)]
    for rows in itertools.starmap(slice, itertools.pairwise(edges)):
        seen = {name: x[rows] for name, x in steps.observation.items()}
        reward = steps.reward[rows] if reader.keys.reward else None
        yield Episode(
            seen, steps.action[rows], reward, steps.is_terminal[rows], steps.is_unseen[rows]
        )
