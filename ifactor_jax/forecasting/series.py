"""A log of sensors and actions, and the windows that are cut from it."""

from typing import Any, NamedTuple, Self

import numpy as np

from ..records import Array, Transition
from .dynamics import Dynamics, Past

FOLDS = 4
_STRETCH = 512
_LAG_SHARE, _HORIZON_SHARE = 0.4, 0.1  # of the steps, at which one must fit into the episode


class Scale(NamedTuple):
    """Stored files have these fields by name."""

    mean: Any
    std: Any  # 1 for a constant

    @classmethod
    def of(cls, x: np.ndarray) -> Self:
        std = np.where(np.ptp(x, axis=0), x.std(0, dtype=float), 1)
        return cls(x.mean(0, dtype=float).astype("f4"), std.astype("f4"))

    def standard(self, x: Array) -> Array:
        return (x - self.mean) / self.std


class Windows(NamedTuple):
    """What comes before and after B steps."""

    past: Past
    actions: np.ndarray  # [H, B, A]
    sensors: np.ndarray  # [H, B, D], with NaN in a gap or past the end


class Series(NamedTuple):
    """N steps, of which actions[t] led to sensors[t]."""

    sensors: np.ndarray  # [N, D] float32, with some guess in each gap
    is_gap: np.ndarray  # [N, D] bool
    is_unread: np.ndarray  # [N, D] bool: a gap since the episode began, which holds a later reading
    actions: np.ndarray  # [N, A] float32
    ages: np.ndarray  # [N]: the steps before it in its episode
    ahead: np.ndarray  # [N]: the steps after it that a forecast may be scored on

    @classmethod
    def of(cls, steps: Transition, is_gap: np.ndarray | None = None) -> Self:
        """From steps [N, ...] with a vector. The first must begin an episode."""
        sensors = np.asarray(steps.observation["vector"], np.float32)
        is_gap = np.broadcast_to(False if is_gap is None else is_gap, sensors.shape)
        ages, ahead = _since(steps.is_first), _until(steps.is_first)
        is_unread = np.zeros(sensors.shape, bool)
        for sensor in np.flatnonzero(is_gap.any(0)):
            is_unread[:, sensor] = _since(~is_gap[:, sensor]) > ages
        return cls(sensors, is_gap, is_unread, np.asarray(steps.action, np.float32), ages, ahead)

    def standard(self, sensors: Scale, actions: Scale) -> Self:
        own = (sensors.standard(self.sensors), actions.standard(self.actions))
        return self._replace(sensors=own[0], actions=own[1])

    @property
    def folds(self) -> np.ndarray:
        """[N]: which of some long stretches each step is in. Neighbours would tell each other."""
        return np.arange(len(self.ages)) * FOLDS // len(self.ages)

    def within_folds(self) -> Self:
        """The same, where no forecast runs on into another fold."""
        ahead = _until(np.diff(self.folds, prepend=-1) > 0)
        return self._replace(ahead=np.minimum(self.ahead, ahead))

    @property
    def longest_lag(self) -> int:
        return 1 + int(np.quantile(self.ages[self.ahead > 0], 1 - _LAG_SHARE))

    @property
    def longest_horizon(self) -> int:
        is_start = np.diff(self.ahead, prepend=-1) >= 0
        frequent = np.quantile(self.ahead[self.ahead > 0], 1 - _HORIZON_SHARE)
        return int(max(frequent, np.median(self.ahead[is_start])))

    def past(self, rows: np.ndarray, lags: int) -> Past:
        """What is known at those steps, of the last `lags`. An unread sensor is 0 so far."""
        earlier = np.maximum(rows[:, None] - np.arange(lags), 0)
        sensors = self.sensors[earlier] * ~self.is_unread[rows, None]
        steps = np.concatenate([sensors, self.actions[earlier]], -1)
        width, actions = steps.shape[-1], self.actions.shape[1]
        numbers = steps.reshape(len(rows), lags * width)[:, :-actions]
        return Past(numbers, np.float32((self.ages[rows] + 1) * width - actions))

    def windows(self, rows: np.ndarray, lags: int, horizon: int) -> Windows:
        steps = np.arange(1, horizon + 1)[:, None]
        later = rows + np.minimum(steps, self.ahead[rows])
        is_unknown = self.is_gap[later] | (steps > self.ahead[rows])[..., None]
        sensors = np.where(is_unknown, np.nan, self.sensors[later])
        return Windows(self.past(rows, lags), self.actions[later], sensors)

    def errors(self, dynamics: Dynamics, rows: np.ndarray, horizon: int) -> np.ndarray:
        """[H, B, D]: what followed those steps, less the forecast. It is NaN where unknown."""
        past, actions, sensors = self.windows(rows, dynamics.lags, horizon)
        return sensors - dynamics.roll(past, actions)

    def filled(self, dynamics: Dynamics) -> Self:
        """The same, with each gap forecast from the steps before it."""
        own, is_gap = self._replace(sensors=self.sensors.copy()), self.is_gap & ~self.is_unread
        waiting = np.flatnonzero(is_gap.any(1))
        for place in np.unique(waiting % _STRETCH):  # of all stretches at once
            rows = waiting[waiting % _STRETCH == place]
            (guess,) = dynamics.roll(own.past(rows - 1, dynamics.lags), self.actions[None, rows])
            own.sensors[rows] = np.where(is_gap[rows], guess, own.sensors[rows])
        return own


def some(is_allowed: np.ndarray, count: int) -> np.ndarray:
    """At most `count` of the allowed rows, and the same ones every time."""
    return np.sort(np.random.default_rng(0).permutation(np.flatnonzero(is_allowed))[:count])


def mean_square(errors: np.ndarray) -> np.ndarray:
    """[H, B, D] -> [H, D], which is NaN where no error is known."""
    with np.errstate(invalid="ignore"):
        return np.nansum(np.square(errors, dtype=float), 1) / (~np.isnan(errors)).sum(1)


def costs(errors: np.ndarray) -> np.ndarray:
    """[H, B, D] -> [D]: the logarithm of the error, where steps 1 to 7 count as 8 to 50 do."""
    logs = np.log(mean_square(errors) + 1e-10) / 2
    weights = ~np.isnan(logs) / np.arange(1, len(logs) + 1)[:, None]
    return np.nansum(weights * logs, 0) / np.maximum(weights.sum(0), 1e-9)


def _since(is_set: np.ndarray) -> np.ndarray:
    """[N]: the steps since the last one that is set, or since the one before them all."""
    rows = np.arange(1, len(is_set) + 1)
    return rows - np.maximum.accumulate(rows * is_set)


def _until(is_first: np.ndarray) -> np.ndarray:
    return _since(np.roll(is_first, -1)[::-1])[::-1]
