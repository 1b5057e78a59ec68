"""The columns of a table of text, as spreadsheets and loggers save it."""

import csv
import functools
import io
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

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
_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_END = 200  # lines at each end of a file, which show its layout
_TRUTHS = {"true": "1", "false": "0"}
_MAX_CHOICES = 16  # a column of whole numbers with no more values may be a discrete action
_MAX_BYTES = 2**29  # its cells take ten times that in memory


MayBeBlank = Callable[[str, bool], bool]  # of a column's name, and whether the line ends before it


class Row(NamedTuple):
    line: int
    cells: list[str]
    written: int  # how many of them the line has


class _Table(NamedTuple):
    header: list[str]
    columns: Sequence[Any]  # each one's cells as text, or as an array of plain numbers
    lines: Sequence[int]  # as `Row` has them
    written: Sequence[int]
    mark: str  # before decimals
    note: str


def read_columns(
    file: Path, may_be_blank: MayBeBlank = lambda name, is_cut: False
) -> tuple[dict[str, Lazy], bool]:
    """Each column by its name or else its number, and whether they have names. A blank is NaN."""
    text = read_text(file, _MAX_BYTES, " Split it into several files, or save Parquet.")
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    table = _regular_table(file, text.split("\n")) or _any_table(file, text)
    if table.note:
        logger.info(f"{file}: {table.note}")
    names, columns = table.header or list(map(str, range(len(table.columns)))), {}
    for index, (name, cells) in enumerate(zip(names, table.columns, strict=True)):
        is_text = not isinstance(cells, np.ndarray) and all(map(_is_text, cells))
        read = functools.partial(_numbers, file, table, index, name, may_be_blank)
        if is_text:
            read = functools.partial(np.array, cells)
        own = name if names.count(name) == 1 else f"{name}#{index}"
        columns[own] = Lazy((len(cells),), np.dtype(str if is_text else float), read)
    return columns, bool(table.header)


def _any_table(path: Path, text: str) -> _Table:
    delimiter, rows = _rows(path, text)
    header, rows, note = _split(path, rows)
    lines, cells, written = zip(*rows, strict=True)
    mark = _decimal_mark(path, rows, delimiter) or "."
    return _Table(header, list(zip(*cells, strict=True)), lines, written, mark, note)


def _regular_table(path: Path, lines: list[str]) -> _Table | None:
    """The same, if all rows are like those at its two ends. NumPy reads it far faster."""
    if len(lines) < 4 * _END:
        return None
    try:
        delimiter, rows = _rows(path, "\n".join(lines[:_END] + lines[-_END:]))
        header, rows, note = _split(path, rows)
        mark = _decimal_mark(path, [x for x in rows if x.line <= _END], delimiter)
        cells = zip(*(x.cells for x in rows), strict=True)
        kinds = [float if all(map(_PLAIN.fullmatch, x)) else object for x in cells]
        is_doubtful = not all(map(_is_text, header)) or rows[-1].line <= _END
        if mark != "." or float not in kinds or is_doubtful:
            return None
        numbers = range(rows[0].line, rows[-1].line + len(lines) - 2 * _END + 1)
        body = lines[numbers.start - 1 : numbers.stop - 1]
        options: Any = {"delimiter": delimiter.strip(" ") or None, "comments": None}
        read = np.loadtxt(body, [("", x) for x in kinds], quotechar='"', **options)
    except (InputError, ValueError):
        return None
    columns: list[Any] = []
    for name, kind in zip(read.dtype.names or (), kinds, strict=True):
        columns.append(read[name].copy() if kind is float else [x.strip() for x in read[name]])
        if not (
            np.isfinite(columns[-1]).all() if kind is float else '"' not in "".join(read[name])
        ):
            return None
    written = [len(kinds)] * len(read)
    return _Table(header, columns, numbers, written, mark, note) if len(read) == len(body) else None


def _rows(path: Path, text: str) -> tuple[str, list[Row]]:
    """The delimiter, and the rows that are not blank."""
    # A comma may be a decimal mark, so it is the delimiter only where no other is.
    lines = [x for x in text.splitlines()[:_END] if x.strip()]
    common = (x for x in "\t;|," if 2 * sum(x in line for line in lines) > len(lines))
    delimiter = next(common, " ")
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)

    def row(line: int, cells: list[str]) -> Row:
        return Row(line, cells, sum(map(bool, cells)) if delimiter == " " else len(cells))

    try:
        rows = [row(reader.line_num, [x.strip() for x in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from error
    return delimiter, [x for x in rows if any(x.cells)]


def _split(path: Path, rows: Sequence[Row]) -> tuple[list[str], list[Row], str]:
    """Any names of the columns, the rows of data, and a note. Titles, units and totals go."""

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
    note = ""
    if header and header is not above[-1]:
        note = f"line {header.line} names the columns, and the data begin at {data[0].line}."
    data = [row for row in data if not header or row.cells != header.cells]  # logs that were joined
    for line, cells, _ in data:
        if any(cells[width:]):
            raise InputError(f"{path}, line {line}, has {len(cells)} cells, and others {width}.")
        cells[:] = (cells + [""] * width)[:width]
    return (header.cells + [""] * width)[:width] if header else [], data, note


def _decimal_mark(path: Path, rows: Sequence[Row], delimiter: str) -> str | None:
    """A number such as 1,234 fits both marks, so the others must tell. None if none needs one."""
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
    return None


def _is_text(cell: str) -> bool:
    return not _NUMBER.fullmatch(cell) and cell.lower() not in _TRUTHS


def _numbers(
    path: Path, table: _Table, index: int, name: str, may_be_blank: MayBeBlank
) -> np.ndarray:
    mark, values = table.mark, table.columns[index]
    other = "," if mark == "." else "."
    thousands = re.compile(rf"(?<=\d)[{other}' \xa0](?=\d{{3}}(?!\d))")

    def number(text: str, line: int, written: int) -> float:
        cell = _TRUTHS.get(text.lower(), text).replace("\N{MINUS SIGN}", "-")
        plain = cell if re.match(r"-?0\D", cell) else thousands.sub("", cell)
        try:
            is_number = other not in plain and _NUMBER.fullmatch(cell)
            return float(plain.replace(mark, ".") if is_number else "")
        except ValueError:
            if _BLANK.fullmatch(cell) and may_be_blank(name, index >= written):
                return np.nan
            found = repr(text) if cell else "an empty cell"
            place = f"{path}, line {line}, column {name}"
            raise InputError(f"{place}: {found} is no number.") from None

    if not isinstance(cells := values, np.ndarray):
        try:  # plain numbers are many times faster to read
            is_plain = re.fullmatch(rf"[-+{mark}\deE]*", "".join(cells))
            values = np.array([x.replace(",", ".") for x in cells] if is_plain else [""], float)
        except ValueError:
            values = np.array(list(map(number, cells, table.lines, table.written)))
    is_choice = (values == values.round()).all() and len(np.unique(values)) <= _MAX_CHOICES
    return values.astype(np.int64) if is_choice and np.abs(values).max() < 2**31 else values
