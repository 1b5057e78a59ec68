"""What the benchmarks share on the outside: flags, a table, JSON and a chart."""

import argparse
import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tabulate import tabulate

from ifactor_jax.cli import Argv, Parser, file_and_flags
from ifactor_jax.common.files import output_file, write_json
from ifactor_jax.config import Config, preset
from ifactor_jax.errors import InputError, missing_extra

from .timing import Row

OURS = "ifactor_jax"  # the name of the default path's row
_CHART_TYPES = (".png", ".svg", ".pdf")


def parse(parser: Parser, argv: Argv, timed: bool = True) -> argparse.Namespace:
    """A benchmark that is not `timed` has no repeats and no chart."""
    parser.set_defaults(repeats=5, chart=None)
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows there")
    if timed:
        parser.add_argument("--repeats", type=int, metavar="N", help="timings of each [5]")
        parser.add_argument("--chart", type=Path, metavar="FILE", help="as .png, .svg or .pdf")
    parser.add_settings()
    flags = parser.parse(argv)
    if flags.repeats < 1:
        raise InputError(f"--repeats must be at least 1, not {flags.repeats}.")
    flags.json = flags.json and output_file("--json", flags.json)
    flags.chart = flags.chart and output_file("--chart", flags.chart)
    if flags.chart and flags.chart.suffix.lower() not in _CHART_TYPES:
        raise InputError(f"--chart must end in one of {', '.join(_CHART_TYPES)}.")
    return flags


def chosen_config(flags: argparse.Namespace, **defaults: Any) -> Config:
    """`auto` is `small` on every machine, so that their figures can be compared."""
    given = defaults | file_and_flags(flags)
    return preset(given.get("preset", "small"), given)


def installed(module: str) -> bool:
    parent = module.rpartition(".")[0]
    return (not parent or installed(parent)) and importlib.util.find_spec(module) is not None


def require(flag: str, extra: str, module: str) -> None:
    if not installed(module):
        raise missing_extra(flag, module, extra)


def compared(rows: list[Row], unit: str) -> list[Row]:
    """The rows, each with its rate relative to the first one's."""
    rate = f"{unit}_per_second"
    return [row | {"relative": row[rate] / rows[0][rate]} for row in rows]


def publish(flags: argparse.Namespace, title: str, rows: Sequence[Row], unit: str) -> None:
    """Prints the rows, and writes the files that the flags ask for. `unit` names their rate."""
    print(f"\n{title}\n")
    print_table([_cells(row, unit) for row in rows])
    if flags.json:
        write_json(flags.json, rows)
    if flags.chart:
        draw_chart(flags.chart, title, rows, unit)


def print_table(lines: Sequence[dict[str, str]]) -> None:
    used = [name for name in lines[0] if any(line[name] for line in lines)]
    cells = [[line[name] for name in used] for line in lines]
    align = ["left", *["right"] * (len(used) - 1)]
    print(tabulate(cells, used, disable_numparse=True, colalign=align), end="\n\n")


def draw_chart(path: Path, title: str, rows: Sequence[Row], unit: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 1.1 + 0.36 * len(rows)), layout="constrained")
    axis = figure.subplots()
    for place, row in enumerate(rows):
        rate, (low, high) = row[f"{unit}_per_second"], row["spread"]
        colour = "tab:blue" if row["name"].startswith(OURS) else "darkgrey"
        axis.barh(place, rate, xerr=[[rate - low], [high - rate]], color=colour)
        axis.text(high, place, f"  {figures(rate)}", va="center")
    axis.set_yticks(range(len(rows)), [row["name"] for row in rows])
    axis.set_xlabel(f"{unit.replace('_', ' ')} per second (median and range)")
    axis.invert_yaxis()
    axis.margins(x=0.12)
    axis.spines[["top", "right"]].set_visible(False)
    figure.suptitle(title, fontsize=10, parse_math=False)
    figure.savefig(path, dpi=120)


def figures(value: float) -> str:
    """Three significant figures, or all of the whole ones."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _cells(row: Row, unit: str) -> dict[str, str]:
    memory = row.get("peak_memory_bytes")
    return {
        "name": row["name"],
        "precision": row.get("precision") or "",
        "parameters": f"{row['parameters'] / 1e6:.2f}M" if "parameters" in row else "",
        f"{unit.replace('_', ' ')}/s": figures(row[f"{unit}_per_second"]),
        "range": " to ".join(map(figures, row["spread"])),
        "relative": f"{row['relative']:.2f}" if "relative" in row else "",
        "first run, s": f"{row['compile_seconds']:.0f}",
        "peak GB": f"{memory / 1e9:.2f}" if memory else "",
    }
