"""Which input moves which sensor: the forecaster's answers to steps, and how sure they are."""

from typing import Any, NamedTuple

import numpy as np

from .dynamics import Dynamics, Past
from .linear import Moments
from .series import Series, mean_square, some

_STATES, _DRAWS = 64, 48
_STEP = 0.25  # of an input's std, up and down
_RIDGE, _LEAST_NOISE = 1e-11, 1e-3
_SURE = 4.0  # standard errors. A table has many pairs, and each of them many steps.
_SLIGHT, _NEGLIGIBLE = 0.02, 0.1  # sensor's stds for an input's: the least effect, the most of none
_ONSET, _SHARP = 0.02, 0.1  # of an effect's size: where it begins, and what may hide before that


class Responses(NamedTuple):
    """[H, inputs, D] each, in standard units. Stored files have these fields by name.

    An input is a continuous action, or a choice in place of the first one.
    """

    mean: Any  # over the log's states, once the input is raised by 1 and held
    error: Any  # the standard error of that
    spread: Any  # by how much it differs from state to state, as far as that is sure


class Effect(NamedTuple):
    """That of one input on one sensor."""

    verdict: str  # raises, lowers, varies (with the state), none or undetermined
    peak: int | None = None  # the index of its largest response, among those that are sure
    delay: int | None = (
        None  # that of its first: 0 if the next observation shows it; None if unsure
    )


def responses(
    series: Series,
    dynamics: Dynamics,
    members: list[Dynamics],
    linear: Dynamics,
    moments: Moments,
    horizon: int,
    choices: np.ndarray | None,
) -> Responses:
    """Those of `dynamics`. `choices` [A, A] are the discrete actions, if they are.

    The error is the larger of two: how the `members` differ, having seen different folds, and what
    the regression leaves open, as when two inputs always move together.
    """
    past, actions, _ = series.windows(some(series.ahead >= horizon, _STATES), moments.lags, horizon)
    if choices is None:
        steps, size = np.eye(moments.actions, dtype=np.float32), 2 * _STEP
        pairs = [(actions - _STEP * x, actions + _STEP * x) for x in steps]
    else:
        steps, size = choices[1:] - choices[0], 1
        pairs = [(0 * actions + choices[0], 0 * actions + x) for x in choices[1:]]

    if not pairs:
        return Responses(*np.zeros((3, horizon, 0, series.sensors.shape[1])))

    def answers(x: Dynamics) -> np.ndarray:
        return np.stack([x.roll(past, high) - x.roll(past, low) for low, high in pairs], 2) / size

    own, theirs = answers(dynamics), np.stack(list(map(answers, members)))
    doubt = _regression_variance(series, linear, moments, steps, horizon)
    jackknife = len(members) - 1
    error = np.sqrt(np.maximum(jackknife * theirs.mean(2).var(0), doubt))
    spread = own.var(1) - _SURE**2 * np.maximum(jackknife * theirs.var(0).mean(1), doubt)
    return Responses(own.mean(1), error, np.sqrt(spread.clip(0)))


def effects_of(found: Responses) -> list[list[Effect]]:
    """[inputs][D]."""
    return [[_effect(*x) for x in own] for own in np.stack(found).transpose(2, 3, 0, 1)]


def _effect(mean: np.ndarray, error: np.ndarray, spread: np.ndarray) -> Effect:
    sure = np.abs(mean) * (np.abs(mean) > _SURE * error)
    varies = spread.max() > max(_NEGLIGIBLE, sure.max())
    if (sizes := np.maximum(sure, spread * varies)).max() > _SLIGHT:
        verdict = "varies" if varies else "raises" if mean[sizes.argmax()] > 0 else "lowers"
        # A slow effect begins before it is sure.
        delay, size = int(np.argmax(sizes > _ONSET * sizes.max())), sizes.max()
        while delay and abs(mean[delay - 1]) > max(2 * error[delay - 1], _ONSET * size):
            delay -= 1
        is_sharp = not delay or 2 * error[delay - 1] < _SHARP * size
        return Effect(verdict, int(sizes.argmax()), delay if is_sharp else None)
    return Effect("none" if (np.abs(mean) + 2 * error).max() < _NEGLIGIBLE else "undetermined")


def _regression_variance(
    series: Series, linear: Dynamics, moments: Moments, steps: np.ndarray, horizon: int
) -> np.ndarray:
    """[H, inputs, D]: that of the linear map's answers to `steps` [inputs, A], to first order."""
    errors = series.errors(linear, some(series.ahead > 0, 4096), 1)
    noise = np.sqrt(np.nan_to_num(mean_square(errors)[0], nan=1) + _LEAST_NOISE**2)
    variances, axes = np.linalg.eigh(moments.second)
    free = max(moments.rows - len(axes), 1)
    root = axes / np.sqrt(free * (variances.clip(0) + _RIDGE))
    rest = Past(np.zeros((len(steps), len(linear.root))), np.full(len(steps), np.inf))
    held, random, nudge = np.stack([steps] * horizon), np.random.default_rng(0), 1e-7

    def answer(change: Any) -> np.ndarray:
        weights = linear.linear + nudge * change
        weights[-1] = 0
        return linear._replace(linear=weights).roll(rest, held)

    usual = answer(np.zeros(linear.linear.shape))
    draws = (root @ random.normal(size=linear.linear.shape) * noise for _ in range(_DRAWS))
    variance = sum(np.square((answer(x) - usual) / nudge) for x in draws) / _DRAWS
    # Once the answer has run off to its limit, no nudge changes it.
    return np.where(np.abs(usual).max(-1, keepdims=True) < 1e3, variance, 1e12)
