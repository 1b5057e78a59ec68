"""Causal edges: whether one factor's block changes what an action does to another's."""

import itertools

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_score

from .data.transitions import Transitions

THRESHOLD = 0.1
ENOUGH = 50  # transitions of each action, below which edges may be missed or false
_RIDGE, _FOLDS = 1e-2, 3


def edge_scores(codes: Transitions, blocks: np.ndarray) -> np.ndarray:
    """[K, K], from row to column: the share of the column's variance that the row adds.

    That is in held-out predictions of its next code, for the action where the share is largest.
    """
    count, parts = blocks.max() + 1, []
    for block in range(count):
        # Whitening would make much of a faint direction, where a little of another factor leaks.
        z = codes.table[:, blocks == block]
        parts.append((z - z.mean(0)) / max(np.sqrt(z.var(0).mean()), 1e-9))
    scores = np.zeros((count, count))
    for action, (cause, effect) in itertools.product(
        range(len(codes.names)), itertools.permutations(range(count), 2)
    ):
        own, after = codes.showing(parts[effect]).pairs(action)
        if len(own) < 2 * _FOLDS:
            continue
        other, _ = codes.showing(parts[cause]).pairs(action)
        crossed = (own[:, :, None] * other[:, None]).reshape(len(own), -1)
        gain = _held_out_error(own, after) - _held_out_error(
            np.hstack([own, other, crossed]), after
        )
        scores[cause, effect] = max(scores[cause, effect], gain)
    return scores


def _held_out_error(x: np.ndarray, y: np.ndarray) -> float:
    folds = PredefinedSplit(np.random.default_rng(0).permutation(len(x)) % _FOLDS)
    return -cross_val_score(Ridge(_RIDGE), x, y, cv=folds, scoring="neg_mean_squared_error").mean()
