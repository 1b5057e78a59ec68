"""From a log to a forecaster, the linear model that it must beat, and its step responses."""

from typing import NamedTuple, Self

import numpy as np

from . import linear, networks
from .dynamics import Dynamics, Net
from .effects import Responses, responses
from .linear import Graph, Moments, held_out_costs, held_out_errors
from .model import Forecaster
from .series import Scale, Series, costs

MOST_SENSORS = 256
_LEAST_STEPS = 32
_GAIN = 0.02  # in `costs`: what networks must bring, and what a sensor's block may cost it
_LARGE_GAIN = 0.25
_WINDOWS, _STORED = 256, 4096  # for each fold: those that are scored, and errors at one step
_FILLINGS, _BY_HEART = 30, 5000  # the last in steps


class Fitted(NamedTuple):
    """Stored files have these fields by name."""

    forecaster: Forecaster
    linear: Dynamics  # with every edge, in the forecaster's standard units
    responses: Responses

    @classmethod
    def blank(cls, nets: int) -> Self:
        """One with that many networks, and a 0 for each array."""
        dynamics, scale = Dynamics(0, (Net(0, 0, 0),) * int(nets), 0, 0), Scale(0, 0)
        return cls(Forecaster(dynamics, scale, scale, 0), Dynamics(0, (), 0, 0), Responses(0, 0, 0))


def can_fit(series: Series) -> bool:
    steps = int(np.count_nonzero(series.within_folds().ahead))
    return series.sensors.shape[1] <= MOST_SENSORS and steps >= _LEAST_STEPS


def fit(
    series: Series, blocks: np.ndarray, is_discrete: bool, updates: int, seed: int = 0
) -> Fitted:
    """`blocks` [D] are the sensors', from 0. The networks get at most `updates`, which may be 0.

    Actions that are discrete are one-hot.
    """
    taken = series.actions[series.ages > 0]
    scales = (Scale.of(series.sensors), Scale.of(taken))
    series = series.standard(*scales).within_folds()
    free = Graph(0 * blocks)

    lags, ridge = linear.choose(series)
    if series.is_gap.any():
        series = _with_likely_gaps(series, lags, ridge, free)
        lags, ridge = linear.choose(series)
    moments = Moments.of(series, lags)
    graph = _borne_out(series, moments, ridge, blocks)
    members, dynamics = moments.members(ridge, graph), moments.dynamics(ridge, graph)
    if updates:
        better = networks.trained(series, members, moments, graph, updates, seed)
        if _help(series, members, better):
            members, dynamics = better, Dynamics.mean(better)

    horizon = min(max(linear.HORIZON, 2 * lags), series.longest_horizon)
    baseline = moments.dynamics(ridge, free)
    choices = scales[1].standard(np.eye(taken.shape[1], dtype="f4")) if is_discrete else None
    found = responses(series, dynamics, members, baseline, moments, horizon, choices)
    return Fitted(
        Forecaster(dynamics, *scales, _errors(series, dynamics, members, horizon)), baseline, found
    )


def _with_likely_gaps(series: Series, lags: int, ridge: float, graph: Graph) -> Series:
    """The regression fills the gaps, and learns from those too, for as long as that helps."""
    before = np.inf
    for _ in range(_FILLINGS):
        series = series.filled(Moments.of(series, lags).dynamics(ridge, graph))
        cost = held_out_costs(series, Moments.of(series, lags).members(ridge, graph)).mean()
        if cost > before - _GAIN / 10:
            break
        before = cost
    return series


def _borne_out(series: Series, moments: Moments, ridge: float, blocks: np.ndarray) -> Graph:
    """A sensor that its block forecasts badly gets the edges of one with more of them."""
    if blocks.any():
        free = held_out_costs(series, moments.members(ridge, Graph(0 * blocks)))
        for wider in (blocks // 2 * 2, 0 * blocks):
            own = held_out_costs(series, moments.members(ridge, Graph(blocks)))
            blocks = np.where(own > free + _GAIN, wider, blocks)
    return Graph(blocks)


def _help(series: Series, before: list[Dynamics], after: list[Dynamics]) -> bool:
    """Whether networks do so in every fold, or else by much. A plant changes as time passes."""
    horizon = linear.scored_horizon(series)
    errors = (held_out_errors(series, x, horizon, _WINDOWS) for x in (before, after))
    gains = -np.diff([[costs(x).mean() for x in own] for own in errors], axis=0)
    return bool(gains.min() > _GAIN or gains.mean() > _LARGE_GAIN)


def _errors(series: Series, whole: Dynamics, members: list[Dynamics], horizon: int) -> np.ndarray:
    """[H, M, D]: such as `whole` will make. Where one is unknown, another forecast's stands in.

    A mean of networks errs less than each, but has seen every fold. So these go up to halfway from
    the members' errors to its own, and less far on a log that it can learn by heart.
    """
    count = int(np.clip(_STORED // series.sensors.shape[1], 64, 512))
    errors, random = (
        np.hstack(held_out_errors(series, members, horizon, count)),
        np.random.default_rng(0),
    )
    if whole.nets:
        seen = np.hstack(held_out_errors(series, [whole] * len(members), horizon, count))
        errors += (seen - errors) / 2 / (1 + (_BY_HEART / len(series.ages)) ** 2)
    sources = np.arange(errors.shape[1])
    for step, is_known in enumerate(~np.isnan(errors).all(2)):
        if (has_ended := ~is_known[sources]).any() and is_known.any():
            sources[has_ended] = random.choice(np.flatnonzero(is_known), has_ended.sum())
        errors[step] = errors[step, sources]
    for step, sensor in np.argwhere(np.isnan(errors).any(1)):
        is_gap = np.isnan(own := errors[step, :, sensor])
        own[is_gap] = 0 if is_gap.all() else random.choice(own[~is_gap], is_gap.sum())
    return errors
