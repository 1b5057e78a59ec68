"""The figures of one run."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.cluster import hierarchy

from ..common.figures import Figures, observation_rows, panels
from .clustering import Evidence
from .methods import Answer
from .scoring import HORIZONS, roll_out
from .trained import GroupModel
from .training import Fit

_COLUMNS, _ROLLOUTS, _POINTS = 6, 3, 500


def draw(answer: Answer, model: GroupModel, observations: np.ndarray) -> Figures:
    """`observations` [S, ...] is the data's table."""
    fit, evidence, names = answer.fit, answer.evidence, answer.fit.codes.names
    return {
        "distances.png": _distances(evidence, names) if evidence and len(names) > 1 else None,
        "matrices.png": _matrices(fit),
        "orbits.png": _orbits(fit) if evidence else None,
        "rollouts.png": _rollouts(fit, model, observations) if fit.codes.closed else None,
    }


def _distances(evidence: Evidence, names: tuple[str, ...]) -> Figure:
    figure, (left, right) = panels(2, 5, max(4.0, 0.2 * len(names)))
    drawn = left.imshow(evidence.distances, cmap="Blues_r", vmin=0, vmax=1.5)
    left.set_xticks(range(len(names)), names, rotation=90)
    left.set_yticks(range(len(names)), names)
    left.set_title("Distance between actions")
    figure.colorbar(drawn, ax=left, label="in smallest moves", extend="max")
    hierarchy.dendrogram(
        evidence.tree(), labels=names, color_threshold=0.5, leaf_rotation=90, ax=right
    )
    right.axhline(0.5, color="grey", linestyle="--")
    right.set(title="Complete linkage, and the first cut", ylabel="distance")
    return figure


def _matrices(fit: Fit) -> Figure:
    order = np.argsort(fit.blocks, kind="stable")
    figure, axes = panels(len(fit.matrices), 1.9, 1.9, _COLUMNS)
    for axis, name, matrix in zip(axes, fit.codes.names, fit.matrices, strict=True):
        drawn = axis.imshow(matrix[np.ix_(order, order)], cmap="RdBu_r", vmin=-1, vmax=1)
        axis.set(title=name, xticks=[], yticks=[])
        axis.spines[:].set_visible(True)
        for edge in np.flatnonzero(np.diff(fit.blocks[order])) + 0.5:
            axis.axhline(edge, color="grey", linewidth=0.5)
            axis.axvline(edge, color="grey", linewidth=0.5)
    figure.colorbar(drawn, ax=axes)
    return figure


def _orbits(fit: Fit) -> Figure:
    """Every observation in each block's two main directions, and its first action's moves."""
    figure, axes = panels(max(fit.factors) + 1, 3, 3.3)
    for block, axis in enumerate(axes):
        z = fit.codes.table[:, fit.blocks == block]
        z = np.pad(z - z.mean(0), [(0, 0), (0, 1)])
        plane = fit.codes.showing(z @ np.linalg.eigh(z.T @ z)[1][:, :-3:-1])
        action = list(fit.factors).index(block)
        before, after = map(_some, plane.pairs(action))
        arrows: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 1, "width": 0.006}
        axis.quiver(*before.T, *(after - before).T, color="silver", **arrows)
        axis.plot(*_some(plane.table).T, ".")
        axis.set(title=f"Cluster {block}: {plane.names[action]}", xticks=[], yticks=[])
        axis.set_aspect("equal", "datalim")
    return figure


def _some(rows: np.ndarray) -> np.ndarray:
    return rows[:: 1 + len(rows) // _POINTS]


def _rollouts(fit: Fit, model: GroupModel, observations: np.ndarray) -> Figure:
    states, z = roll_out(fit.codes, fit.matrices, _ROLLOUTS)
    rows = {"true": observations[states], "decoded": model.decode(z)}
    if observations.ndim == 2:
        deviation = np.maximum(observations.std(0), 1e-12)
        rows = {name: (x - model.compression.mean) / deviation for name, x in rows.items()}
    figure = observation_rows(
        {f"{name} {i + 1}": x[:, i] for i in range(_ROLLOUTS) for name, x in rows.items()},
        f"after {', '.join(f'{x:,}' for x in HORIZONS)} actions in latent space",
    )
    if observations.ndim == 4:
        figure.set_figwidth(1.5 + 3.6 * observations.shape[2] / observations.shape[1])
    return figure
