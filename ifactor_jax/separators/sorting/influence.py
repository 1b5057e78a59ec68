"""The tests: how much a signal helps to predict others, beside what is known already.

What is known is regressed out of both sides, and the mean product of what is left is the effect.
Steps are not independent, but long stretches of time nearly are, so their spread gives its error.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, special

from .histories import mean_square, sizes, standard

STRETCHES = 128
MAX_PARTNERS = 32

# Effects are in stds of a target. One below the first may come from the fit's own faults, and one
# below the second is too doubtful to follow further.
_LEAST, LINK = 0.05, 0.1
_FALSE_ALARM = 1e-3  # the chance that a test shows any effect where there is none
_DERIVED = 0.25  # other sensors determine one if they leave at most this share of its surprise
_ROWS_PER_COLUMN, _MAX_COLUMNS, _MAX_PRODUCTS = 6, 1200, 400
_RIDGE = 1e-4
_DELAYS = range(4, 64)


class Known:
    """A least-squares fit on some columns, which takes what they tell out of others.

    Args:
        groups: [N, V, F] each. If the rows are too few for them all, the last features go first.
        curved: [N, P], whose squares and products are columns too, as far as there is room.
    """

    def __init__(self, groups: Sequence[np.ndarray], curved: np.ndarray | None = None) -> None:
        rows = len(groups[0])
        room = min(rows // _ROWS_PER_COLUMN, _MAX_COLUMNS)
        linear = np.hstack(list(map(_flat, groups)))
        if linear.shape[1] > room:
            ages = [np.tile(np.arange(x.shape[2]) / x.shape[2], x.shape[1]) for x in groups]
            linear = linear.take(np.argsort(np.concatenate(ages), kind="stable")[:room], 1)
        columns = [np.ones((rows, 1), np.float32), linear]
        if curved is not None:
            columns.append(_products(curved, min(_MAX_PRODUCTS, room - linear.shape[1])))
        self._columns = x = np.hstack(columns)
        self._factor = linalg.cho_factor(x.T @ x + _RIDGE * rows * np.eye(x.shape[1]))
        self.freedom = rows - x.shape[1]

    def rest(self, x: np.ndarray) -> np.ndarray:
        """The residuals of x [N, ...], enlarged by what a fit takes out by chance."""
        weights = linalg.cho_solve(self._factor, self._columns.T @ _flat(x)).astype(np.float32)
        return (x - (self._columns @ weights).reshape(x.shape)) * (len(x) / self.freedom) ** 0.5


class Influence(NamedTuple):
    """Of V candidates on K targets: [K, V] each, in stds of the target."""

    shown: np.ndarray  # what is predicted only with the candidate; 0 unless that is beyond chance
    possible: np.ndarray  # the most that the data allow one std of the candidate to do

    def links(self, least: float | np.ndarray = LINK) -> tuple[np.ndarray, np.ndarray]:
        """The targets on which a candidate has more than the `least` effect, and its index."""
        targets = np.flatnonzero(self.shown.max(1, initial=0) > least)
        return targets, self.shown[targets].argmax(1) if len(targets) else targets

    def joined(self, *others: Self) -> Self:
        """The most that any of the tests gives."""
        return type(self)(*np.max([self, *others], 0))

    def times(self, factor: np.ndarray) -> Self:
        """The same with each candidate's effects scaled by a `factor` [V]."""
        shown = self.shown * factor
        return type(self)(shown * (shown > _LEAST), self.possible * factor)

    def doubt(self) -> np.ndarray:
        """[K, V]: what is `possible`, or infinity where something is shown."""
        return np.where(self.shown > 0, np.inf, self.possible)


def influence(known: Known, targets: np.ndarray, candidates: np.ndarray, of: int = 1) -> Influence:
    """That of the best feature of each candidate [N, V, F] on targets [N, K].

    Both are residuals of `known`. It is one `of` so many tests that share a chance of false alarm.
    """
    rows, flat = len(targets), _flat(candidates)
    total, squares = np.zeros((2, targets.shape[1], flat.shape[1]), np.float32)
    for ours, theirs in zip(*(np.array_split(x, STRETCHES) for x in (targets, flat)), strict=True):
        total += (part := ours.T @ theirs)
        squares += np.square(part, out=part)
    effect = np.abs(total) / rows
    error = np.sqrt(np.maximum(squares - total * total / STRETCHES, 0) / (rows * known.freedom))

    sure = -special.stdtrit(STRETCHES - 1, _FALSE_ALARM / (2 * of * max(effect.size, 1)))
    left = np.maximum(mean_square(flat), 1e-12)
    # A candidate that is all but known may matter unseen, and what is left of it is mostly misfit.
    gain = effect / np.sqrt(np.maximum(left, _DERIVED))
    shown = np.where((effect > sure * error) & (gain > _LEAST), gain, 0)
    possible = (effect + 2 * error) / np.minimum(np.sqrt(left), left / _DERIVED**0.5)
    shape = (len(total), *candidates.shape[1:])
    return Influence(shown.reshape(shape).max(-1), possible.reshape(shape).max(-1))


def jointly(
    known: Known, targets: np.ndarray, candidates: np.ndarray, partners: np.ndarray
) -> Influence:
    """That of the candidates' products with any of the `partners` [N, P]."""
    found = [np.zeros((2, 1, targets.shape[1], candidates.shape[1]))]
    calls = 1 + partners.shape[1] * targets.shape[1] // 256
    for some in np.array_split(partners, calls, 1):
        own = influence(known, _flat(some[:, :, None] * targets[:, None]), candidates, calls)
        found.append(np.reshape(own, (2, some.shape[1], *found[0].shape[2:])))
    return Influence(*np.concatenate(found, 1).max(1))


def delayed(known: Known, targets: np.ndarray, signals: np.ndarray) -> Influence:
    """What is shown of rough signals [N, V] at any one delay, which a history's windows blur."""
    shown = [
        influence(known, targets[lag:], signals[:-lag, :, None], len(_DELAYS)).shown
        for lag in _DELAYS
    ]
    return Influence(np.max(shown, 0), np.zeros_like(shown[0]))


def shared(known: Known, ours: np.ndarray, theirs: np.ndarray) -> tuple[Influence, np.ndarray]:
    """How the surprises [N, K] of our sensors go with those of the others [N, V], within a step.

    Such sensors read one thing, or act on each other too fast for any test of order. A copy of
    ours is no link, since it has no cause that they lack, but anything is `possible` of it.

    Returns:
        That, and [V] bool: those that seem only to mix ours with unrelated ones.
    """
    left, ours, theirs = mean_square(theirs), standard(ours), standard(theirs)
    by_size = influence(known, known.rest(sizes(ours)), known.rest(sizes(theirs))[..., None])
    shown, possible = influence(known, ours, theirs[..., None]).joined(by_size)
    linked = (shown > LINK).any(0)
    alone = mean_square(Known([ours[..., None]]).rest(theirs))
    beside = mean_square(Known([ours[..., None], theirs[:, ~linked, None]]).rest(theirs))
    possible = np.maximum(possible, np.sqrt(np.maximum(1 - alone, 0)))  # many weak links add up

    is_derived, is_mixed = linked & (beside < _DERIVED), linked & (beside < 0.9 * alone)
    shown *= ~is_derived * np.minimum(1, np.sqrt(left / _DERIVED))
    possible[:, is_derived] = np.where(is_mixed, 0, np.inf)[is_derived]
    # A partly explained one waits for the plain links, since it may turn out to be derived.
    others_wait = (shown[:, ~is_mixed] > LINK).any()
    return Influence(shown, possible), is_mixed & (is_derived | others_wait)


def _flat(x: np.ndarray) -> np.ndarray:
    return x.reshape(len(x), math.prod(x.shape[1:]))


def _products(x: np.ndarray, count: int) -> np.ndarray:
    """[N, count]: the squares of the columns, and then a fixed random choice of their products."""
    first, second = np.triu_indices(x.shape[1])
    chosen = np.lexsort([np.random.default_rng(0).random(len(first)), first != second])[:count]
    return standard(x.take(first[chosen], 1) * x.take(second[chosen], 1))
