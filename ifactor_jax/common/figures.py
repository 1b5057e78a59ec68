"""The Matplotlib figures that the analysis, the studies and the reports share."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

MI_LABELS = (
    "I1: return; blocks 1, 2",
    "I2: return; blocks 3, 4",
    "I3: action; blocks 1, 3",
    "I4: action; blocks 2, 4",
)

Curve = tuple[Sequence[float], Sequence[float]]
Figures = Mapping[str, Figure | None]  # by file name; None if there is nothing to show


def panels(
    count: int, width: float, height: float, columns: int = 0, **sharing: Any
) -> tuple[Figure, list[Axes]]:
    """Each of that size in inches, side by side or in rows of at most `columns`."""
    columns = min(count, columns or count)
    rows = math.ceil(count / columns)
    figure = Figure((columns * width, rows * height), dpi=110, layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def save_figures(folder: Path, figures: Figures) -> None:
    """An earlier file is deleted even where no figure takes its place."""
    for name, figure in figures.items():
        (folder / name).unlink(missing_ok=True)
        if figure:
            figure.savefig(folder / name)


def heat_map(
    axis: Axes, values: np.ndarray, rows: Sequence[str], columns: Sequence[str], **labels: str
) -> None:
    """Values that mostly lie in [0, 1], each also as text."""
    axis.imshow(values, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        colour = "white" if value > 0.6 else "black"
        axis.text(column, row, f"{value:z.2f}", ha="center", va="center", color=colour)
    axis.set_xticks(range(len(columns)), columns)
    axis.set_yticks(range(len(rows)), rows, parse_math=False)
    axis.tick_params(length=0)
    axis.spines[:].set_visible(False)
    axis.set(**labels)


def curves(axis: Axes, lines: Mapping[str, Curve], **labels: str) -> None:
    """Plots each (x, y) of `lines` under its name."""
    for name, (x, y) in lines.items():
        axis.plot(x, y, ".-" if len(x) < 30 else "-", label=name)
    axis.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axis.legend(frameon=False, fontsize=9, ncols=2, loc="lower left", bbox_to_anchor=(0, 1))
    axis.set(**labels)


def observation_rows(rows: Mapping[str, np.ndarray], xlabel: str = "") -> Figure:
    """A labelled strip for each row of uint8 images [n, H, W, 3] or standardised vectors [n, D]."""
    count = max(map(len, rows.values()))
    images = next(iter(rows.values())).ndim == 4
    width, height, gap = (1.5 + 0.9 * max(count, 4), 0.95, 0) if images else (8.0, 1.2, 0.12)
    height += 0.4 / len(rows)  # for the label below
    figure, axes = panels(len(rows), width, height, columns=1, gridspec_kw={"hspace": gap})
    for axis, (label, row) in zip(axes, rows.items(), strict=True):
        if images:
            framed = np.pad(row, [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=190)
            axis.imshow(np.hstack(list(framed)), interpolation="antialiased")
        else:
            drawn = axis.imshow(row.T, cmap="RdBu_r", vmin=-2.5, vmax=2.5, aspect="auto")
        axis.set_ylabel(label, rotation=0, ha="right", va="center")
        axis.set(xticks=[], yticks=[])
        axis.spines[:].set_visible(not images)
    if not images:
        figure.colorbar(
            drawn, ax=axes, label="in stds; a line for each coordinate, from the top", aspect=40
        )
    axes[-1].set_xlabel(xlabel)
    return figure
