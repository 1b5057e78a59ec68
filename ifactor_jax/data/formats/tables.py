"""What the formats of tables share: a row for each step, and a role for each column by its name."""

import functools
import itertools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from ...common.console import warn
from .base import Keys, Lazy, StoredEpisodes, one_episode

_ACTION = re.compile(r"(action|act)s?([\W_\d].*)?")
_REWARD = re.compile(r"(next\.)?rewards?")
_EPISODE = re.compile(r"(episode|trajectory)([ _](index|id|number))?")
_TERMINAL = re.compile(r"terminals?|terminated|is_terminal")
_ENDING = re.compile(rf"{_TERMINAL.pattern}|(next\.)?dones?|truncated|timeouts?|is_last")
_CLOCK = re.compile(r"(|t|time|timestamp|step|(frame_|task_)?index|unnamed: \d+)( ?[(\[].*)?")


def table_episodes(
    path: Path, columns: Mapping[str, Lazy], named: bool = True
) -> Iterator[StoredEpisodes]:
    """An episode ends where an episode's number changes, and after a row that is marked as done."""

    def those(pattern: re.Pattern[str]) -> tuple[str, ...]:
        return tuple(name for name in columns if pattern.fullmatch(name.lower()))

    columns = {name: x._replace(read=functools.cache(x.read)) for name, x in columns.items()}
    count = next(iter(columns.values())).header.shape[0]
    ends = np.arange(count) == count - 1
    for name in those(_EPISODE):
        ends[:-1] |= columns[name].read()[1:] != columns[name].read()[:-1]
    for name in those(_ENDING):
        ends |= columns[name].read().ravel() != 0
    if any(columns[name].read().any() for name in those(_TERMINAL)):
        warn(f"{path} has no observation after a terminal step, so those steps are left out.")
    roles = [x for pattern in (_ACTION, _REWARD, _EPISODE, _ENDING, _CLOCK) for x in those(pattern)]
    seen = [k for k, x in columns.items() if k not in roles and x.header.dtype.kind in "biuf"]
    keys = Keys(tuple(seen) * named, those(_ACTION), next(iter(those(_REWARD)), ""))
    edges = [0, *(np.flatnonzero(ends) + 1).tolist()]
    for number, rows in enumerate(itertools.starmap(slice, itertools.pairwise(edges))):
        own = {k: _rows(x, rows) for k, x in columns.items() if k not in those(_ENDING)}
        yield one_episode(f"{path}, episode {number}" if len(edges) > 2 else str(path), own, keys)


def _rows(column: Lazy, rows: slice) -> Lazy:
    shape = (rows.stop - rows.start, *column.header.shape[1:])
    return Lazy(column.header._replace(shape=shape), lambda: column.read()[rows])
