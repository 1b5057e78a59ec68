"""Tables in which the user's text, such as a task's name, stays text."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from tabulate import tabulate

Rows = Sequence[Mapping[str, str]]

_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def markdown(rows: Rows) -> str:
    cells = [{k: _MARKDOWN.sub(r"\\\g<0>", _one_line(x)) for k, x in row.items()} for row in rows]
    return tabulate(cells, "keys", "github", disable_numparse=True)


def latex(rows: Rows) -> str:
    """It needs the package booktabs."""
    cells = [{k: _one_line(x) for k, x in row.items()} for row in rows]
    table = tabulate(cells, "keys", "latex_booktabs", disable_numparse=True)
    # After a row's end, LaTeX would take a bracket or a star for an option.
    return re.sub(r"(?m)^ ([\[*])", r" {\1}", table).replace("|", r"\textbar{}")


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe first."""
    with path.open("w", newline="", encoding="utf-8") as file:
        for row in rows:
            cells = (f"'{x}" if isinstance(x, str) and x.startswith(_FORMULA) else x for x in row)
            csv.writer(file).writerow(cells)


def _one_line(text: str) -> str:
    return " ".join(text.splitlines())
