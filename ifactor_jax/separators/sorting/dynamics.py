"""What the other sensors have to do with the next step of the kept ones."""

from typing import NamedTuple

import numpy as np

from .histories import Columns, beyond_own, mean_square, sizes, waves
from .influence import LINK, MAX_PARTNERS, Influence, Known, delayed, influence, jointly, shared

# Shares of an error that are left once something more helps to predict.
_FOLLOWS, _COUPLED = 0.2, 0.95


class Ties(NamedTuple):
    """What binds each of the V other sensors to the kept ones, short of a cause. [V] each."""

    is_tied: np.ndarray  # it shares their noise, or follows them as a position follows a speed
    is_mixed: np.ndarray  # it only mixes them with unrelated sensors
    is_suspect: np.ndarray  # it may well be part of their mechanism, in a way that no test sees
    possible: np.ndarray  # the most of their noise that it might share


class Dynamics:
    """A fit of the next step of the `kept` sensors [D], from their histories and the actions."""

    def __init__(self, columns: Columns, kept: np.ndarray) -> None:
        ours, self._theirs = (columns.before.compress(x, 1) for x in (kept, ~kept))
        self._surprises = columns.surprises.compress(~kept, 1)
        self._actions = columns.actions[..., 0]
        self._now = np.hstack([self._actions, ours[..., 0]])
        self._known = Known([ours, columns.actions], self._now)
        self._by_actions = Known([columns.actions], self._actions)
        self._ours = ours
        self._missed = self._known.rest(columns.surprises.compress(kept, 1))
        self._candidates = self._known.rest(self._theirs)
        # A curve of a sensor that only echoes the actions would patch the fit, and cause nothing.
        self._own_share = np.sqrt(mean_square(self._by_actions.rest(self._theirs[..., 0])))

    def causes(self) -> Influence:
        """That of the others' histories. If none has a plain link, the costly tests follow."""
        known, missed = self._known, self._missed
        found = influence(known, missed, self._candidates)
        if len(found.links()[0]):
            return found
        curves = known.rest(waves(self._theirs[..., 0]))
        curved = influence(known, missed, curves).joined(
            jointly(known, missed, self._candidates[..., :1], self._now[:, :MAX_PARTNERS]),
            jointly(known, missed, curves, self._actions[:, :MAX_PARTNERS]),
        )
        on_noise = influence(known, known.rest(sizes(missed)), self._candidates[..., :1])
        curved = curved.joined(on_noise._replace(possible=0 * on_noise.possible))
        return found.joined(curved.times(self._own_share), delayed(known, missed, self._surprises))

    def ties(self) -> Ties:
        known, by_actions, missed = self._known, self._by_actions, self._missed
        usual = beyond_own(by_actions.rest(self._theirs), by_actions.rest(self._surprises))
        rest = beyond_own(self._candidates, known.rest(self._surprises))
        common, is_mixed = shared(known, missed, rest)
        turning = jointly(known, missed, rest[..., None], self._ours[:, :MAX_PARTNERS, 0])
        common = common.joined(turning.times(self._own_share * ~is_mixed))
        left = _share(rest, usual)
        is_tied = ((common.shown > LINK).any(0) | (left < _FOLLOWS)) & ~is_mixed

        # In a mechanism most links go both ways. And if what the fit misses grows with the actions,
        # they have a way in that was not found, which may be any sensor that they move.
        size = sizes(usual)
        is_driven = np.minimum(left, _share(known.rest(size), by_actions.rest(size))) < _COUPLED
        size = Known([self._ours], self._ours[..., 0]).rest(sizes(missed))
        has_other_way = (_share(by_actions.rest(size), size) < _COUPLED).any()
        is_suspect = is_driven | (has_other_way & (mean_square(usual) < _COUPLED))
        return Ties(is_tied, is_mixed, is_suspect, common.possible.max(0))


def _share(left: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return (mean_square(left) + 1e-9) / (mean_square(whole) + 1e-9)
