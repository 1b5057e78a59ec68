"""The columns of a Parquet table. Each holds numbers, lists of them, or pictures."""

import functools
import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ...errors import InputError, optional
from ..arrays import Lazy


def read_table(path: Path, extra: str) -> Any:
    """A `pyarrow.Table`."""
    library = optional("pyarrow.parquet", f"Reading {path}", extra)
    try:
        return library.ParquetFile(path, memory_map=True).read()
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as Parquet: {error}") from error


def columns_of(table: Any, path: Path) -> dict[str, Lazy]:
    """A column's first value gives its shape."""
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        first = _values(column.drop_null()[:1], f"{path}: {name}")
        read = functools.partial(_values, column, f"{path}: {name}")
        kind = first.dtype if len(first) else np.dtype(object)  # an empty column is no sensor
        columns[name] = Lazy((len(column), *first.shape[1:]), kind, read)
    return columns


def _values(column: Any, name: str) -> np.ndarray:
    if not column.type.num_fields:
        kind = str(column.type)  # NumPy would make objects of these
        is_number = kind.startswith("decimal") or (kind == "bool" and column.null_count)
        return np.asarray(column.cast("float64") if is_number else column)
    if (block := _block(column)) is not None:
        return block
    if "bytes" in getattr(column.type, "names", ()):  # a picture, as Hugging Face stores one
        rows = [_picture(x, name) for x in column.to_pylist()]
    else:
        rows = column.to_pylist()
        if column.null_count and isinstance(full := next(filter(None, rows), None), list):
            rows = [np.full(np.shape(full), np.nan) if x is None else x for x in rows]
    try:
        return np.array(rows, np.float32 if str(column.type).count(": float>") else None)
    except (TypeError, ValueError):
        raise InputError(f"{name} has rows that are missing, or that differ in length.") from None


def _block(column: Any) -> np.ndarray | None:
    """Lists of numbers that all have one length and no gap, with no Python object in between."""
    kind = column.type.field(0).type
    if not hasattr(column.type, "value_type") or not str(kind).startswith(
        ("float", "double", "int")
    ):
        return None
    lists = column.combine_chunks()
    lengths, numbers = np.asarray(lists.value_lengths()), lists.flatten()
    if not len(lists) or lists.null_count or numbers.null_count or np.ptp(lengths):
        return None
    dtype = np.int64 if str(kind).startswith("int") else None
    return np.array(numbers, dtype).reshape(len(lists), lengths[0])


def _picture(cell: Any, name: str) -> np.ndarray:
    try:
        picture = Image.open(io.BytesIO(cell["bytes"]))
        is_depth = picture.mode[0] in "IF"  # of more than 8 bits
        return np.asarray(picture if is_depth else picture.convert("RGB"))
    except (OSError, TypeError) as error:
        raise InputError(f"{name} has a picture that cannot be read: {error}") from error
