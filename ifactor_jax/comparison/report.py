"""Groups of runs as a table, two figures and two CSV files."""

import csv
import math
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator
from tabulate import tabulate

from ..analysis.figures import MI_LABELS
from ..objectives.mi_terms import MI_NAMES
from .groups import Group

_COLUMNS = 4


def write_report(groups: Sequence[Group], folder: Path) -> str:
    """Returns the table, which is also returns.md."""
    folder.mkdir(parents=True, exist_ok=True)
    table = tabulate(list(map(_table_row, groups)), "keys", "github", disable_numparse=True)
    (folder / "returns.md").write_text(table + "\n", encoding="utf-8")
    runs = [
        ((group.scene, group.label, run.config.seed), run) for group in groups for run in group.runs
    ]
    finals = ((*key, run.final, run.path) for key, run in runs)
    _write_csv(folder / "returns.csv", ("final_return", "run"), finals)
    points = ((*key, int(x), y) for key, run in runs for x, y in run.series("eval/return").T)
    _write_csv(folder / "curves.csv", ("env_steps", "eval_return"), points)
    for name, figure in (("curves.png", _returns(groups)), ("mi.png", _information(groups))):
        if figure:
            figure.savefig(folder / name)
        else:
            (folder / name).unlink(missing_ok=True)
    return table


def _table_row(group: Group) -> dict[str, str]:
    finals, interval = group.finals(), group.interval()
    return {
        "Task": group.scene,
        "Agent": group.label,
        "Env steps": f"{group.runs[0].config.steps:,}",
        "Mean return": f"{np.mean(finals):.1f}" if finals else "",
        "95% interval": "{:.1f} to {:.1f}".format(*interval) if interval else "",
        "By seed": ", ".join(
            "unfinished" if x.final is None else f"{x.final:.0f}" for x in group.runs
        ),
    }


def _write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("task", "agent", "seed", *columns), *rows])


def _returns(groups: Sequence[Group]) -> Figure | None:
    groups = [group for group in groups if group.curves("eval/return")[0].size]
    if not groups:
        return None
    scenes = list(dict.fromkeys(group.scene for group in groups))
    figure, axes = _panels(len(scenes))
    for scene, axis in zip(scenes, axes, strict=False):
        _draw(axis, groups, scene, "eval/return", scene, "evaluation return")
    return figure


def _information(groups: Sequence[Group]) -> Figure | None:
    names = [f"mi/{number}_{name}" for number, name in enumerate(MI_NAMES, 1)]
    groups = [group for group in groups if group.curves(names[0])[0].size]
    if not groups:
        return None
    scenes = list(dict.fromkeys(group.scene for group in groups))
    figure, axes = _panels(len(names) * len(scenes))
    for scene, row in zip(scenes, axes.reshape(len(scenes), -1), strict=True):
        for axis, name, label in zip(row, names, MI_LABELS, strict=True):
            _draw(axis, groups, scene, name, f"{scene}\n{label}", "nats")
    return figure


def _panels(count: int) -> tuple[Figure, np.ndarray]:
    rows, columns = math.ceil(count / _COLUMNS), min(count, _COLUMNS)
    figure = Figure(figsize=(4.2 * columns, 3.2 * rows), dpi=100, layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False).ravel()
    for spare in axes[count:]:
        spare.remove()
    return figure, axes


def _draw(
    axis: Axes, groups: Sequence[Group], scene: str, name: str, title: str, unit: str
) -> None:
    """Each group's mean, in a band from its worst seed to its best. A label keeps its colour."""
    labels = sorted({group.label for group in groups}, key=lambda x: (x != "ifactor", x))
    for group in (group for group in groups if group.scene == scene):
        (steps, values), colour = group.curves(name), f"C{labels.index(group.label)}"
        if not steps.size:
            continue
        label = textwrap.fill(f"{group.label} (n={len(values)})", 44).replace("$", r"\$")
        axis.plot(steps, values.mean(0), ".-" if len(steps) < 30 else "-", c=colour, label=label)
        axis.fill_between(steps, values.min(0), values.max(0), color=colour, alpha=0.18, lw=0)
    axis.set_title(title, parse_math=False)
    axis.set(xlabel="env steps", ylabel=unit)
    axis.xaxis.set(major_formatter=EngFormatter(sep=""), major_locator=MaxNLocator(5))
    axis.spines[["top", "right"]].set_visible(False)
    if axis.lines:
        axis.legend(frameon=False, fontsize=8)
