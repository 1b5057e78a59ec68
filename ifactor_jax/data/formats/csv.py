"""The columns of a table of text, as spreadsheets and loggers save it."""

import csv
import functools
import io
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...common.console import logger
from ...common.files import read_text
from ...errors import InputError
from ..arrays import Lazy

_NOT_A_DATE = r"(?!\d\d?\.\d\d?\.\d\d|\d{4}\.\d\d\.\d\d)"
_NUMBER = re.compile(_NOT_A_DATE + r"[-+−]?(\d[\d.,' \xa0]*|[.,]\d+)([eE][-+]?\d+)?")  # noqa: RUF001
_BLANK = re.compile(r"|-|#.*|n/?a|nan|null|none", re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # its mark may set thousands apart
_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)
_TRUTHS = {"true": "1", "false": "0"}
_MAX_CHOICES = 16  # a column of whole numbers with no more values may be a discrete action
_MAX_BYTES = 2**29  # its cells take ten times that in memory


MayBeBlank = Callable[[str, bool], bool]  # of a column's name, and whether the line ends before it


class Row(NamedTuple):
    line: int
    cells: list[str]
    written: int  # how many of them the line has


def read_columns(
    file: Path, may_be_blank: MayBeBlank = lambda name, is_cut: False
) -> tuple[dict[str, Lazy], bool]:
    """Each column by its name or else its number, and whether they have names. A blank is NaN."""
    delimiter, rows = _rows(file)
    header, rows = _split(file, rows)
    names = header or list(map(str, range(len(rows[0].cells))))
    mark, columns = _decimal_mark(file, rows, delimiter), {}
    for index, name in enumerate(names):
        is_text = all(_is_text(row.cells[index]) for row in rows)
        read = functools.partial(_numbers, file, rows, index, name, mark, may_be_blank)
        if is_text:
            read = functools.partial(_texts, rows, index)
        own = name if names.count(name) == 1 else f"{name}#{index}"
        columns[own] = Lazy((len(rows),), np.dtype(str if is_text else float), read)
    return columns, bool(header)


def _rows(path: Path) -> tuple[str, list[Row]]:
    """The delimiter, and the rows that are not blank."""
    text = read_text(path, _MAX_BYTES, " Split it into several files, or save Parquet.")
    # A comma may be a decimal mark, so it is the delimiter only where no other is.
    lines = [x for x in text.splitlines()[:200] if x.strip()]
    common = (x for x in "\t;|," if 2 * sum(x in line for line in lines) > len(lines))
    delimiter = next(common, " ")
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)

    def row(line: int, cells: list[str]) -> Row:
        return Row(line, cells, sum(map(bool, cells)) if delimiter == " " else len(cells))

    try:
        rows = [row(reader.line_num, [x.strip() for x in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from error
    return delimiter, [x for x in rows if any(x.cells)]


def _split(path: Path, rows: Sequence[Row]) -> tuple[list[str], list[Row]]:
    """The columns' names, if there are any, and the rows of data. Titles, units and totals go."""

    def filled(row: Row) -> int:
        return sum(map(bool, row.cells))

    def numbers(row: Row) -> int:
        return sum(not _is_text(cell) for cell in row.cells if cell)

    def is_summary(row: Row) -> bool:
        return any(map(_SUMMARY.fullmatch, row.cells))

    typical = max(map(numbers, rows[-50:]), default=0)
    if typical < 2:
        raise InputError(f"{path} has no table with two columns of numbers.")
    start = next(i for i, row in enumerate(rows) if numbers(row) >= max(2, typical / 2))
    start += rows[start].cells == list(map(str, range(len(rows[start].cells))))  # pandas' header
    above, data = rows[:start], list(rows[start:])
    if not data:
        raise InputError(f"{path} has no rows below its header.")
    width = max(max(i + 1 for i, cell in enumerate(row.cells) if cell) for row in data[:50])
    header = next((row for row in above if filled(row) >= max(2, width - 1)), None)
    data = [row for row in data if numbers(row) or not row.cells[0].startswith("#")]  # comments
    while len(data) > 1 and is_summary(data[-1]) and not is_summary(data[0]):
        data.pop()
    if header:
        header.cells[0] = header.cells[0].removeprefix("# ")  # as NumPy writes it
        width = max(width, filled(header))
        # A row of data with gaps must not pass for one of units.
        data = [row for row in above if row.line > header.line and numbers(row)] + data
    if header and header is not above[-1]:
        logger.info(
            f"{path}: line {header.line} names the columns, and the data begin at {data[0].line}."
        )
    data = [row for row in data if not header or row.cells != header.cells]  # logs that were joined
    for line, cells, _ in data:
        if any(cells[width:]):
            raise InputError(f"{path}, line {line}, has {len(cells)} cells, and others {width}.")
        cells[:] = (cells + [""] * width)[:width]
    return (header.cells + [""] * width)[:width] if header else [], data


def _decimal_mark(path: Path, rows: Sequence[Row], delimiter: str) -> str:
    """A number such as 1,234 fits both marks, so the others must tell."""
    doubtful = None
    for line, cells, _ in rows:
        for cell in filter(_NUMBER.fullmatch, cells):
            marks = re.findall(r"[.,]", cell)
            if _GROUPED.fullmatch(cell):
                is_plain = "." in cell and delimiter != ";"
                doubtful = doubtful or (None if is_plain else (line, cell))
            elif marks and marks.count(marks[-1]) == 1:
                return marks[-1]
    if doubtful:
        raise InputError(
            f"{path}, line {doubtful[0]}: the mark in {doubtful[1]} may set apart decimals or "
            "thousands. Save the table with commas between cells, and a point before decimals."
        )
    return "."


def _is_text(cell: str) -> bool:
    return not _NUMBER.fullmatch(cell) and cell.lower() not in _TRUTHS


def _texts(rows: Sequence[Row], index: int) -> np.ndarray:
    return np.array([row.cells[index] for row in rows])


def _numbers(
    path: Path, rows: Sequence[Row], index: int, name: str, mark: str, may_be_blank: MayBeBlank
) -> np.ndarray:
    other = "," if mark == "." else "."
    thousands = re.compile(rf"(?<=\d)[{other}' \xa0](?=\d{{3}}(?!\d))")

    def number(row: Row) -> float:
        text = row.cells[index]
        cell = _TRUTHS.get(text.lower(), text).replace("\N{MINUS SIGN}", "-")
        plain = cell if re.match(r"-?0\D", cell) else thousands.sub("", cell)
        try:
            is_number = other not in plain and _NUMBER.fullmatch(cell)
            return float(plain.replace(mark, ".") if is_number else "")
        except ValueError:
            if _BLANK.fullmatch(cell) and may_be_blank(name, index >= row.written):
                return np.nan
            found = repr(text) if cell else "an empty cell"
            place = f"{path}, line {row.line}, column {name}"
            raise InputError(f"{place}: {found} is no number.") from None

    cells = [row.cells[index] for row in rows]
    try:  # plain numbers are many times faster to read
        is_plain = mark == "." and re.fullmatch(r"[-+.\deE]*", "".join(cells))
        values = np.array(cells if is_plain else [""], float)
    except ValueError:
        values = np.array(list(map(number, rows)))
    is_choice = (values % 1 == 0).all() and len(np.unique(values)) <= _MAX_CHOICES
    return values.astype(np.int64) if is_choice and np.abs(values).max() < 2**31 else values
