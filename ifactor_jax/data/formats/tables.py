"""The formats of tables: a row for each step, and a role for each column by its name."""

import functools
import itertools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from ...common.console import warn
from ...common.files import files_of
from ...errors import InputError
from ..arrays import Lazy, rows_of
from .base import BOTH, Keys, StoredEpisodes
from .csv import read_columns
from .parquet import columns_of, read_table

_ACTION = re.compile(r"(action|act)s?([\W_\d].*)?")
_REWARD = re.compile(r"(next\.)?rewards?")
_EPISODE = re.compile(r"(episode|trajectory)([ _](index|id|number))?")
_TERMINAL = re.compile(r"terminals?|terminated|is_terminal")
_ENDING = re.compile(rf"{_TERMINAL.pattern}|(next\.)?dones?|truncated|timeouts?|is_last")
_CLOCK = re.compile(r"(|t|time|timestamp|step|(frame_|task_)?index|unnamed: \d+)( ?[(\[].*)?")


def csv(path: Path) -> Iterator[StoredEpisodes]:
    """A table of text, or a folder of them."""
    for file in _tables(path, ".csv", ".tsv"):
        yield from _episodes(file, *read_columns(file))


def parquet(path: Path) -> Iterator[StoredEpisodes]:
    """A Parquet table, or a folder of them."""
    for file in _tables(path, ".parquet", ".pq"):
        if not (table := read_table(file, "parquet")).num_rows:
            raise InputError(f"{file} has no rows.")
        yield from _episodes(file, columns_of(table, file), named=True)


def _tables(path: Path, *suffixes: str) -> list[Path]:
    """Beside .npz files, a table is taken for a note on them."""
    return [] if files_of(path, ".npz") else files_of(path, *suffixes)


def _episodes(path: Path, columns: Mapping[str, Lazy], named: bool) -> Iterator[StoredEpisodes]:
    """An episode ends where an episode's number changes, and after a row that is marked as done."""

    def those(pattern: re.Pattern[str]) -> tuple[str, ...]:
        return tuple(name for name in columns if pattern.fullmatch(name.lower()))

    columns = {name: Lazy(x.shape, x.dtype, functools.cache(x.read)) for name, x in columns.items()}
    count = next(iter(columns.values())).shape[0]
    ends = np.arange(count) == count - 1
    for name in those(_EPISODE):
        ends[:-1] |= columns[name][1:] != columns[name][:-1]
    for name in those(_ENDING):
        ends |= np.ravel(columns[name]) != 0
    if any(np.any(columns[name]) for name in those(_TERMINAL)):
        warn(f"{path} has no observation after a terminal step, so those steps are left out.")
    roles = [x for pattern in (_ACTION, _REWARD, _EPISODE, _ENDING, _CLOCK) for x in those(pattern)]
    seen = [k for k, x in columns.items() if k not in roles and x.dtype.kind in "biuf"]
    keys = Keys(tuple(seen) * named, those(_ACTION), next(iter(those(_REWARD)), ""))
    kept = {name: x for name, x in columns.items() if name not in those(_ENDING)}
    edges = [0, *(np.flatnonzero(ends) + 1).tolist()]
    for number, rows in enumerate(itertools.pairwise(edges)):
        place = f"{path}, episode {number}" if len(edges) > 2 else path
        arrays = {name: rows_of(x, *rows) for name, x in kept.items()}
        yield StoredEpisodes(place, arrays, keys, BOTH, may_be_aligned=True)
