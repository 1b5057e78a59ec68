"""The forecaster's figures, each with a panel for every sensor."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..common import figures
from .forecasts import Forecasts

MOST_PANELS = 24


def forecast_figures(found: Forecasts | None) -> figures.Figures:
    """By name."""
    if not found:
        return {}
    return {"forecast": _example(found), "errors": _errors(found), "steps": _steps(found)}


def _example(found: Forecasts) -> Figure | None:
    if not found.example:
        return None
    true, model, linear, width = found.example
    steps = np.arange(len(model) - len(true), len(model)) + 1
    figure, axes = _panels(found)
    for j, axis in enumerate(axes):
        ahead, band = steps[steps > 0], (model[:, j] - width[:, j], model[:, j] + width[:, j])
        axis.axvline(0, c="lightgrey", lw=1)
        axis.plot(steps, true[:, j], c="black", lw=1, label="true")
        axis.plot(ahead, model[:, j], c="C0", label="model")
        axis.fill_between(ahead, *band, color="C0", alpha=0.25, lw=0, label="its 90% band")
        axis.plot(ahead, linear[:, j], "--", c="C1", label="linear")
    return _finished(figure, "steps ahead", "in the sensor's units")


def _errors(found: Forecasts) -> Figure | None:
    if not (scores := found.scores):
        return None
    steps = np.arange(len(scores.model)) + 1
    figure, axes = _panels(found)
    for j, axis in enumerate(axes):
        for name, style in (("model", "C0-"), ("linear", "C1--"), ("persistence", "C7:")):
            axis.semilogy(steps, getattr(scores, name)[:, j].clip(1e-6), style, label=name)
        low, high = np.log10(axis.get_ylim())
        axis.set_ylim(10 ** np.floor(low), 10 ** np.ceil(high))
        axis.yaxis.set_major_formatter("{x:g}")
        axis.minorticks_off()
    return _finished(figure, "steps ahead", "held-out error, in stds")


def _steps(found: Forecasts) -> Figure | None:
    if not found.of.inputs:
        return None
    (mean, error, _), effects = found.of.fitted.responses, found.effects
    steps = np.arange(len(mean) + 1)
    figure, axes = _panels(found)
    for j, axis in enumerate(axes):
        bands = []
        for i in range(len(effects)):
            answer, width = (np.append(0, x[:, i, j] * found.of.std[j]) for x in (mean, 2 * error))
            if effects[i][j].verdict == "undetermined":
                answer = answer * np.nan
            axis.plot(steps, answer, c=f"C{i}")
            bands.append((answer - width, answer + width))
        (low, high), least = axis.get_ylim(), found.of.std[j] / 5  # so that noise looks flat
        axis.set_ylim(min(low, 0) - least, max(high, 0) + least)  # a band may leave the panel
        for i, band in enumerate(bands):
            axis.fill_between(steps, *band, color=f"C{i}", alpha=0.2, lw=0)
    sizes = ("" if x == 1 else f", raised by its std of {x:.3g}" for x in found.of.input_std)
    names = [name + size for name, size in zip(found.of.inputs, sizes, strict=True)]
    return _finished(
        figure,
        "steps since the input changed (shaded: two standard errors)",
        "change, in the sensor's units",
        names,
    )


def _panels(found: Forecasts) -> tuple[Figure, list[Axes]]:
    names = found.of.sensors[:MOST_PANELS]
    width, height = (3.0, 2.1) if len(names) > 2 else (4.6, 3.0)
    figure, axes = figures.panels(len(names), width, height, columns=4 if len(names) > 6 else 3)
    for axis, name in zip(axes, names, strict=True):
        axis.set_title(name, fontsize=10, parse_math=False)
        axis.locator_params(nbins=4)
    return figure, axes


def _finished(figure: Figure, across: str, up: str, names: list[str] | None = None) -> Figure:
    first = figure.axes[0]
    entries = (first.lines, names) if names else first.get_legend_handles_labels()
    columns = 2 if names else 4
    legend = figure.legend(
        *entries, loc="outside upper center", ncols=columns, frameon=False, fontsize=9
    )
    for text in legend.texts:
        text.set_parse_math(False)
    figure.supxlabel(across, fontsize=10)
    figure.supylabel(up, fontsize=10)
    return figure
