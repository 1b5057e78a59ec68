"""A Parquet table, or a folder of them. A column holds numbers, lists of them, or pictures."""

import functools
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ...errors import InputError
from ..archive import Header, files_of
from .base import Format, Lazy, StoredEpisodes, library
from .tables import table_episodes


class ParquetFormat(Format):
    """A row has the action that was taken there, and the reward that followed."""

    follows_observation = ("action", "reward")
    may_be_aligned = True

    def matches(self, path: Path) -> bool:
        return bool(files_of(path, ".parquet", ".pq")) and not files_of(path, ".npz")

    def episodes(self, path: Path) -> Iterator[StoredEpisodes]:
        for file in files_of(path, ".parquet", ".pq"):
            table = read_table(file)
            if not table.num_rows:
                raise InputError(f"{file} has no rows.")
            yield from table_episodes(file, columns_of(table, file))


def read_table(path: Path, extra: str = "parquet") -> Any:
    """A `pyarrow.Table`."""
    try:
        return library("pyarrow.parquet", path, extra).ParquetFile(path, memory_map=True).read()
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as Parquet: {error}") from error


def columns_of(table: Any, path: Path) -> dict[str, Lazy]:
    """A column's first row gives its shape."""
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        first = _values(column[:1], f"{path}: {name}")
        header = Header((len(column), *first.shape[1:]), first.dtype)
        columns[name] = Lazy(header, functools.partial(_values, column, f"{path}: {name}"))
    return columns


def _values(column: Any, name: str) -> np.ndarray:
    if not column.type.num_fields:
        return np.asarray(column)
    if "bytes" in getattr(column.type, "names", ()):  # a picture, as Hugging Face stores one
        rows = [_picture(x, name) for x in column.to_pylist()]
    else:
        rows = column.to_pylist()
    try:
        return np.array(rows, np.float32 if str(column.type).count(": float>") else None)
    except (TypeError, ValueError):
        raise InputError(f"{name} has rows that are missing, or that differ in length.") from None


def _picture(cell: Any, name: str) -> np.ndarray:
    try:
        return np.asarray(Image.open(io.BytesIO(cell["bytes"])).convert("RGB"))
    except (OSError, TypeError) as error:
        raise InputError(f"{name} has a picture that cannot be read: {error}") from error
