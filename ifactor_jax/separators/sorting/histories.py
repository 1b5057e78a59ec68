"""A log of signals, and the same as columns that a regression can read whatever their units."""

import itertools
from typing import NamedTuple, Self

import numpy as np
from scipy import special

# A history is the latest value, and then each window's mean less that of the window before it.
# A window reaches from one edge to the next, counted in steps back.
_SENSOR_EDGES = (0, 1, 2, 3, 5, 8, 16, 64, 1024)
_ACTION_EDGES = (*range(13), 16, 24, 64)  # actions are rough, so dead time needs the exact step
_WAVES = 8
_KNOTS = np.array([-4, -3, -2, -1, 0, 1, 2, 3, 4.0])
_LIMIT = 4.0  # in stds. Beyond it a few steps would decide a fit.


class Log(NamedTuple):
    """N steps in their order, in any units."""

    readings: np.ndarray  # [N, D]
    actions: np.ndarray  # [N, A]: the one that led to each step
    outcomes: np.ndarray  # [N, O]: what matters, such as the reward on arriving, and termination
    is_first: np.ndarray  # [N] bool: the step does not follow from the one before


class Columns(NamedTuple):
    """The N transitions of a log. Each column has a mean of 0 and a std of 1, or is all 0."""

    before: np.ndarray  # [N, D, F]: each sensor's history
    after: np.ndarray  # [N, D, F]: the same, one step later
    actions: np.ndarray  # [N, A, G]: each action's history, from the one in between
    outcomes: np.ndarray  # [N, O]: those that ever changed
    changes: np.ndarray  # [N, D]
    surprises: np.ndarray  # [N, D]: what of its change a sensor's own history does not predict

    @classmethod
    def of(cls, log: Log) -> Self:
        rows = np.flatnonzero(~log.is_first[1:]) + 1
        readings, actions = normal_scores(log.readings), standard(log.actions)
        sensors = _history(readings, log.is_first, _SENSOR_EDGES)
        actions = _history(actions[:, actions.any(0)], log.is_first, _ACTION_EDGES)[rows]
        # By its ranks, a reward's small part is not lost beside a rare large one.
        outcomes = np.hstack([standard(log.outcomes[rows]), normal_scores(log.outcomes[rows, :1])])
        changes, before = _tamed(readings[rows] - readings[rows - 1]), sensors[rows - 1]
        # An episode's last reading may be a copy, which only carries its last outcomes.
        is_last = np.append(log.is_first[1:], True)[rows]
        is_copy = is_last & (log.readings[rows] == log.readings[rows - 1]).all(1)
        surprises = _tamed(beyond_own(before, changes) * ~is_copy[:, None])
        return cls(before, sensors[rows], actions, outcomes[:, outcomes.any(0)], changes, surprises)


def standard(x: np.ndarray) -> np.ndarray:
    """[N, ...] float32, with a mean of 0 and a std of 1. A constant column is 0."""
    x = np.subtract(x, x[:1], dtype=np.result_type(x, np.float32))
    x -= x.mean(0)
    std = np.sqrt(mean_square(x))
    return np.divide(x, np.where(std > 0, std, 1), dtype=np.float32)


def normal_scores(x: np.ndarray) -> np.ndarray:
    """Each column of [N, V], through an increasing curve that makes it about standard normal.

    The curve has few knots, since exact ranks would add noise to a small change.
    """
    x, scores = x.astype(float), np.empty(x.shape, np.float32)
    quantiles = np.quantile(x, [0, *special.ndtr(_KNOTS[1:-1]), 1], axis=0)
    for i, (column, own) in enumerate(zip(x.T, quantiles.T, strict=True)):
        values, place = np.unique(own, return_inverse=True)
        scores[:, i] = np.interp(column, values, np.bincount(place, _KNOTS) / np.bincount(place))
    return standard(scores)


def with_square(histories: np.ndarray) -> np.ndarray:
    """[N, V, F] -> [N, V, F + 1]: the square of the latest value comes last."""
    return np.concatenate([histories, _tamed(np.square(histories[..., :1]))], -1)


def waves(scores: np.ndarray) -> np.ndarray:
    """Normal scores [N, V] -> [N, V, F]: cosines of their ranks, for an effect of any shape."""
    turns = np.pi * np.arange(1, _WAVES + 1, dtype=np.float32)
    return standard(np.cos(special.ndtr(scores)[..., None] * turns))


def sizes(x: np.ndarray) -> np.ndarray:
    """How far each value of [N, V] is from 0, in a standard column that no outlier rules."""
    return _tamed(np.sqrt(np.abs(x)))


def mean_square(x: np.ndarray) -> np.ndarray:
    """[N, ...] -> [...]."""
    return np.einsum("n...,n...->...", x, x) / len(x)


def _tamed(x: np.ndarray) -> np.ndarray:
    return standard(standard(x).clip(-_LIMIT, _LIMIT))


def _history(x: np.ndarray, is_first: np.ndarray, edges: tuple[int, ...]) -> np.ndarray:
    """[N, V] -> [N, V, windows]. Before its episode began, a signal had its first value."""
    now = np.arange(len(x))
    start = np.maximum.accumulate(np.where(is_first, now, 0))
    totals = np.cumsum(x - x[start], 0, dtype=np.float64)
    columns, later, previous = np.empty((*x.shape, len(edges) - 1), np.float32), totals, -x[start]
    for i, (near, far) in enumerate(itertools.pairwise(edges)):
        earlier = totals[np.maximum(now - far, start)]
        mean = ((later - earlier) / (far - near)).astype(np.float32)
        columns[..., i], later, previous = _tamed(mean - previous), earlier, mean
    return columns


def beyond_own(histories: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """What is left of each target [N, V] after a least-squares fit on its own history [N, V, F]."""
    own = np.ascontiguousarray(histories.transpose(1, 0, 2))
    gram = own.mT @ own + 1e-4 * len(targets) * np.eye(own.shape[-1])
    weights = np.linalg.solve(gram, own.mT @ targets.T[..., None])
    return targets - (own @ weights.astype(np.float32))[..., 0].T
