"""A method's answer as result.json: long rollouts, clusters, causal edges, and metrics."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from . import causal
from .data.transitions import Transitions
from .data.worlds import World
from .methods import Answer
from .metrics import disentanglement, independence
from .trained import GroupModel
from .training import Fit

HORIZONS = (1, 10, 100, 1000)
_ROLLOUTS, _SCORED_ROWS = 256, 2000


def score(
    answer: Answer, attempts: Sequence[Fit], model: GroupModel, world: World, notes: list[str]
) -> dict[str, Any]:
    """`notes` are those that were made before training."""
    fit, places = answer.fit, {id(x): place for place, x in enumerate(attempts)}
    result: dict[str, Any] = {
        "method": model.method,
        "actions": world.transitions.names,
        "clusters": None,
        "problems": answer.problems,
        "notes": notes,
        "error": fit.error,
        "kept_attempt": places[id(fit)],
        "attempts": [_attempt(x, world.labels) for x in attempts],
    }
    if world.labels is not None:
        result["metrics"] = result["attempts"][places[id(fit)]]["metrics"]
    if fit.codes.closed:
        result["rollouts"] = _rollouts(fit, model, world.transitions.table)
    if answer.first:
        result |= _structure(fit, model, world, notes)
        result |= {"reliable": not answer.problems, "clustered_attempt": places[id(answer.first)]}
    return result


def roll_out(
    codes: Transitions, matrices: np.ndarray, count: int = _ROLLOUTS
) -> tuple[np.ndarray, np.ndarray]:
    """The true states [horizons, count] of random walks, and their codes by the matrices alone."""
    states, actions = codes.walks(np.random.default_rng(0), HORIZONS[-1], count)
    z = [codes.table[states[0]]]
    with np.errstate(over="ignore", invalid="ignore"):
        for action in actions:
            z.append(np.einsum("nij,nj->ni", matrices[action], z[-1]))
    return states[list(HORIZONS)], np.array(z)[list(HORIZONS)]


def hit_rates(codes: Transitions, matrices: np.ndarray) -> list[float]:
    """At each horizon, how often the nearest code is the true state's. An overflow is a miss."""
    rates = []
    for states, z in zip(*roll_out(codes, matrices), strict=True):
        distances = cdist(z, codes.table)
        rates.append(float(np.mean((distances.argmin(1) == states) & np.isfinite(distances[:, 0]))))
    return rates


def true_factors(data: Transitions, labels: np.ndarray) -> list[int]:
    """For each action, the one label that it changes, or -1 if that is not known."""
    known = data.rows((labels[[data.before, data.after], 0] >= 0).all(0)).showing(labels)
    changed = [np.not_equal(*known.pairs(action)).any(0) for action in range(len(data.names))]
    return [int(x.argmax()) if x.sum() == 1 else -1 for x in changed]


def _rollouts(fit: Fit, model: GroupModel, observations: np.ndarray) -> dict[str, Any]:
    """How well the matrices alone predict, at each of `HORIZONS`."""
    states, z = roll_out(fit.codes, fit.matrices)
    errors = [
        np.square(model.decode(x).astype(float) - observations[true]).mean()
        for x, true in zip(z, states, strict=True)
    ]
    return {
        "horizons": HORIZONS,
        "hit_rate": hit_rates(fit.codes, fit.matrices),
        "hit_rate_before_refit": hit_rates(fit.codes, fit.trained_matrices),
        "squared_error": [float(x / observations.var(0).mean()) for x in errors],
    }


def _attempt(fit: Fit, labels: np.ndarray | None) -> dict[str, Any]:
    about: dict[str, Any] = {"stage": fit.stage, "error": fit.error}
    if fit.codes.closed:
        about["hit_rate"] = hit_rates(fit.codes, fit.matrices)[-1]
    if labels is not None:
        rows = np.random.default_rng(0).permutation(np.flatnonzero(labels[:, 0] >= 0))
        scores = disentanglement(*(x[rows[:_SCORED_ROWS]] for x in (fit.codes.table, labels)))
        apart = independence(fit.codes, true_factors(fit.codes, labels))
        about["metrics"] = scores | {"independence": apart}
    return about


def _structure(fit: Fit, model: GroupModel, world: World, notes: list[str]) -> dict[str, Any]:
    """The clusters and their edges, with more notes. A Rand index of 1 is the true partition."""
    changed, doubts = world.changed, []
    codes = changed.showing(model.encode(changed.table)) if changed else fit.codes
    scores, counts = causal.edge_scores(codes, fit.blocks), np.bincount(codes.action)
    if (fewest := counts[counts > 0].min()) < causal.ENOUGH:
        doubts.append(f"The causal edges are uncertain: an action has only {fewest} transitions.")
    true = [] if world.labels is None else true_factors(fit.codes, world.labels)
    if fit.codes.closed and -1 in true:
        doubts.append("By the given factors, some action in the clusters moves several, or none.")
    return {
        "notes": notes + doubts,
        "clusters": [model.actions[np.equal(fit.factors, k)].tolist() for k in range(len(scores))],
        "blocks": fit.blocks.tolist(),
        "edges": np.argwhere(scores > causal.THRESHOLD).tolist(),
        "edge_scores": scores.tolist(),
        "rand_index": adjusted_rand_score(true, fit.factors) if true and -1 not in true else None,
    }
