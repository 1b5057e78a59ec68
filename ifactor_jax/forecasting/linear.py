"""Ridge regression on past steps (ARX), with the lags and the ridge that forecast best."""

from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from .dynamics import Dynamics
from .series import FOLDS, Series, costs, some

HORIZON = 50
_LAGS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
_RIDGES = (1e-10, 1e-7, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1)  # for each row
_MOST_INPUTS, _ROWS, _WINDOWS = 1024, 10_000, 128  # the last two for each fold
_PARSIMONY = 0.005  # the gain that each doubling of the lags must bring
_JITTER = 1e-6


class Graph(NamedTuple):
    """What each sensor is forecast from. These are blocks 1 to 4, with no more edges than theirs.

    A sensor that actions do not move reads neither them nor what they move, and one that matters
    reads none that is set aside.
    """

    blocks: np.ndarray  # [D], from 0

    def reads(self, block: int, actions: int, lags: int) -> np.ndarray:
        """[A + P + 1] bool: the inputs of that block's sensors."""
        is_moved, is_aside = block % 2 == 0, block >= 2
        sensors = (is_moved | (self.blocks % 2 == 1)) & (is_aside | (self.blocks < 2))
        return np.append(np.tile([*[is_moved] * actions, *sensors], lags), True)

    def groups(self, actions: int, lags: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """The inputs and the sensors of each block that has any, as masks."""
        return [(self.reads(x, actions, lags), self.blocks == x) for x in np.unique(self.blocks)]


class Moments(NamedTuple):
    """Sums over the rows of each fold, for inputs that end with a 1."""

    inputs: np.ndarray  # [folds, I, I]
    changes: np.ndarray  # [folds, I, D]: of the inputs times the sensors' change
    actions: int
    lags: int

    @classmethod
    def of(cls, series: Series, lags: int) -> Self:
        def sums(fold: int) -> tuple[np.ndarray, np.ndarray]:
            rows = some((series.folds == fold) & (series.ages >= lags - 1) & has_next, _ROWS)
            numbers = series.past(rows, lags).numbers
            inputs = np.hstack([series.actions[rows + 1], numbers, np.ones((len(rows), 1))])
            later = series.past(rows + 1, 1).numbers
            return inputs.T @ inputs, inputs.T @ (later - numbers[:, : later.shape[1]])

        has_next, is_read = series.ahead > 0, ~series.is_unread.any(1)
        has_next &= is_read | (is_read.mean() < 0.5)  # a first reading is no change of the sensor
        inputs, changes = zip(*map(sums, range(FOLDS)), strict=True)
        return cls(np.stack(inputs), np.stack(changes), series.actions.shape[1], lags)

    @property
    def rows(self) -> float:
        return max(self.inputs[:, -1, -1].sum(), 1)

    @property
    def second(self) -> np.ndarray:
        """[I, I]: the mean of the inputs' products."""
        return self.inputs.sum(0) / self.rows

    def solve(self, ridge: float, graph: Graph, without: int | None = None) -> np.ndarray:
        """[I, D], from the rows of all folds but that one."""
        shares = (np.arange(FOLDS) != without) / self.rows
        inputs, changes = (np.tensordot(shares, x, 1) for x in (self.inputs, self.changes))
        inputs, weights = inputs + ridge * np.eye(len(inputs)), np.zeros(changes.shape, "f4")
        for reads, own in graph.groups(self.actions, self.lags):
            factor = linalg.cho_factor(inputs[np.ix_(reads, reads)])
            weights[np.ix_(reads, own)] = linalg.cho_solve(factor, changes[np.ix_(reads, own)])
        return weights

    def dynamics(self, ridge: float, graph: Graph) -> Dynamics:
        """That of all the rows."""
        past = slice(self.actions, -1)
        matters = graph.reads(0, self.actions, self.lags)[past]
        covariance = self.second[past, past] * (matters == matters[:, None])
        root = np.linalg.cholesky(covariance + _JITTER * np.eye(len(covariance)))
        inverse = linalg.solve_triangular(root, np.eye(len(root)), lower=True)
        return Dynamics(self.solve(ridge, graph), (), root.astype("f4"), inverse.astype("f4"))

    def members(self, ridge: float, graph: Graph) -> list[Dynamics]:
        """One for each fold, which has not seen it."""
        whole = self.dynamics(ridge, graph)
        return [whole._replace(linear=self.solve(ridge, graph, k)) for k in range(FOLDS)]


def held_out_errors(
    series: Series, members: list[Dynamics], horizon: int, count: int
) -> list[np.ndarray]:
    """Each member's [H, B, D], on at most `count` windows of the fold that it has not seen."""
    folds, has_next = series.folds, series.ahead > 0
    rows = (some(has_next & (folds == k), count) for k in range(FOLDS))
    return [series.errors(x, own, horizon) for x, own in zip(members, rows, strict=True)]


def held_out_costs(series: Series, members: list[Dynamics]) -> np.ndarray:
    """[D]: those of all folds together."""
    return costs(np.hstack(held_out_errors(series, members, scored_horizon(series), _WINDOWS)))


def scored_horizon(series: Series) -> int:
    return min(HORIZON, series.longest_horizon)


def choose(series: Series) -> tuple[int, float]:
    """The lags and the ridge. Every number of lags is tried, since a dead time may be any."""
    free = Graph(np.zeros(series.sensors.shape[1], int))
    width, tried = series.sensors.shape[1] + series.actions.shape[1], {}
    most = min(series.longest_lag, min(_MOST_INPUTS, len(series.ages) // 2) // width)
    for lags in (x for x in _LAGS if x <= max(most, 1)):
        moments, before = Moments.of(series, lags), np.inf
        for ridge in _RIDGES:
            cost = held_out_costs(series, moments.members(ridge, free)).mean()
            tried[lags, ridge] = cost + _PARSIMONY * np.log2(lags)
            if cost > before + _PARSIMONY:  # a larger ridge would be worse yet
                break
            before = min(before, cost)
    return min(tried, key=tried.__getitem__)
