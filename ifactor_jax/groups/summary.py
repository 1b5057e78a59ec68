"""The table and the figures over worlds, methods and seeds."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from tabulate import tabulate

from ..common.figures import panels
from .methods import GOOD_ERROR

Result = Mapping[str, Any]
Results = Mapping[str, Mapping[str, Sequence[Result]]]  # by world and method, over seeds

METRICS = {
    "beta_vae": "beta-VAE",
    "mig": "MIG",
    "dci": "DCI",
    "modularity": "Modularity",
    "sap": "SAP",
    "independence": "Independence",
    "block_mig": "Block MIG",
    "block_sap": "Block SAP",
}
_RIGHT = 0.99  # of rollouts


def table(results: Results) -> str:
    """Markdown: medians over seeds, and counts of seeds."""
    rows = []
    for world, methods in results.items():
        for method, runs in _with_step_1(methods).items():
            medians = [np.median([run["metrics"][name] for run in runs]) for name in METRICS]
            right = _count([run["hit_rate"] >= _RIGHT for run in runs])
            true = _count([x["rand_index"] == 1 for x in methods.get(method, []) if x["clusters"]])
            error = np.median([run["error"] for run in runs])
            rows.append([world, method, *medians, error, right, true])
    headers = ["World", "Method", *METRICS.values(), "Error", "Rollouts", "Partition"]
    return tabulate(rows, headers, "github", floatfmt="z.2f")


def by_method(results: Results) -> Figure:
    """Each metric as bars, for each world and method."""
    figure, axes = panels(len(results), 10, 2.2, columns=1, sharex=True)
    for axis, (world, methods) in zip(axes, results.items(), strict=True):
        for place, (method, runs) in enumerate(_with_step_1(methods).items()):
            values = np.array([[run["metrics"][name] for name in METRICS] for run in runs])
            x = np.arange(len(METRICS)) + 0.16 * (place - len(methods) / 2)
            axis.bar(x, np.median(values, 0), 0.15, label=method)
            axis.plot(x, values.T, "k.", markersize=2)
        axis.set_xticks(range(len(METRICS)), list(METRICS.values()))
        axis.set(ylabel=world, ylim=(-0.2, 1.05))
    axes[0].legend(frameon=False, ncols=5, loc="lower left", bbox_to_anchor=(0, 1))
    axes[-1].set_xlabel("Bars are medians, and dots are seeds")
    return figure


def by_error(results: Results) -> Figure:
    """Every attempt, also those that were not kept."""
    runs = [run for methods in results.values() for seeds in methods.values() for run in seeds]
    attempts = [attempt for run in runs for attempt in run["attempts"]]
    figure, axes = panels(4, 3, 3.4)
    for axis, name in zip(axes, ("dci", "modularity", "independence", "block_sap"), strict=True):
        for stage in dict.fromkeys(x["stage"] for x in attempts):
            points = [(x["error"], x["metrics"][name]) for x in attempts if x["stage"] == stage]
            axis.plot(*np.transpose(points), ".", label=stage)
        axis.axvline(GOOD_ERROR, color="grey", linestyle="--")
        axis.set(xscale="log", xlabel="label-free error", title=METRICS[name], ylim=(-0.25, 1.05))
    figure.legend(*axis.get_legend_handles_labels(), loc="outside lower center", ncols=6)
    return figure


def _with_step_1(methods: Mapping[str, Sequence[Result]]) -> dict[str, list[Result]]:
    """The kept attempts, and beside the method's those of its step 1."""
    kept = {}
    for method, runs in methods.items():
        kept[method] = [run["attempts"][run["kept_attempt"]] for run in runs]
        if method == "gma_vae":
            kept["step 1"] = [run["attempts"][run["clustered_attempt"]] for run in runs]
    return kept


def _count(passed: Sequence[bool]) -> str:
    return f"{sum(passed)} of {len(passed)}" if passed else ""
