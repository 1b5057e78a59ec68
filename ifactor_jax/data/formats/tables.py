"""The formats of tables: a row for each step, and a role for each column by its name."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from ...common.files import files_of
from ...errors import InputError
from ..arrays import Lazy, kept
from .base import Keys, StoredEpisodes
from .csv import read_columns
from .parquet import columns_of, read_table
from .rows.endings import without_time_limit
from .rows.flat import Flat
from .rows.roles import role_of

Table = tuple[Path, Mapping[str, Lazy], bool]  # a file, its columns, and whether they have names


def csv(path: Path) -> list[StoredEpisodes]:
    """A table of text, or a folder of them."""
    files = _files(path, ".csv", ".tsv")
    return _episodes((file, *read_columns(file, _may_be_blank)) for file in files)


def parquet(path: Path) -> list[StoredEpisodes]:
    """A Parquet table, or a folder of them."""

    def tables() -> Iterator[Table]:
        for file in _files(path, ".parquet", ".pq"):
            if not (table := read_table(file, "parquet")).num_rows:
                raise InputError(f"{file} has no rows.")
            yield file, columns_of(table, file), True

    return _episodes(tables())


def _files(path: Path, *suffixes: str) -> list[Path]:
    """Beside .npz files, a table is taken for a note on them."""
    return [] if files_of(path, ".npz") else files_of(path, *suffixes)


def _may_be_blank(name: str, is_cut: bool) -> bool:
    """In a line that is too short, the sensors may have slipped into each other's places."""
    return role_of(name) not in ("action", "reward", "episode", *["sensor"] * is_cut)


def _episodes(tables: Iterable[Table]) -> list[StoredEpisodes]:
    episodes, may_hide_time_limits = list[StoredEpisodes](), True
    for file, unread, named in tables:
        columns = {k: kept(x) for k, x in unread.items()}
        flat = Flat(file, columns)
        seen = tuple(x for x in flat.those("sensor") if named and columns[x].dtype.kind in "biuf")
        keys = Keys(seen, flat.those("action"), next(iter(flat.those("reward")), ""))
        episodes += flat.episodes(keys, may_be_aligned=True)
        may_hide_time_limits &= flat.may_hide_time_limits
    return without_time_limit(episodes) if may_hide_time_limits else episodes
