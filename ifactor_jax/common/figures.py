"""Laying out and saving Matplotlib figures."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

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
