"""Which sensors lead to the outcomes, which the actions reach, and where the log cannot tell.

Both sets grow from their source, a link at a time, so a chain may have any length. A sensor that
is left outside is cleared only if the log bounds its influence. Failing to find one is not enough.
"""

from typing import NamedTuple, Self

import numpy as np

from .control import direct_effects, effects_of_actions
from .histories import Columns, Log, mean_square
from .influence import Known
from .relevance import causes_of_outcomes

YES, UNDETERMINED, NO = 1, 0, -1

MIN_STEPS = 512
_TOLERANCE = 0.15  # the influence, in stds of a target, that the log must rule out


class Sorting(NamedTuple):
    """What is known of D sensors. Checkpoints store these fields by name."""

    relevant: np.ndarray  # [D] int8: YES, NO or UNDETERMINED
    controllable: np.ndarray  # [D] int8: the same
    is_tied: np.ndarray  # [D] bool: it is relevant, or one mechanism with those that are
    tells_outcome: np.ndarray  # [D] bool: it does so directly
    parents: np.ndarray  # [D, D] bool: the links that were followed; row i has what drives i
    predicted: np.ndarray  # [D] float32: the share of its change that a regression predicts
    varies: np.ndarray  # [D] bool
    steps: np.ndarray  # [] int32: how many transitions all that rests on

    @classmethod
    def unknown(cls, sensors: int) -> Self:
        """That before any data."""
        verdict, flags = np.full(sensors, UNDETERMINED, np.int8), np.zeros(sensors, bool)
        parents, predicted = np.zeros((sensors, sensors), bool), np.zeros(sensors, np.float32)
        return cls(
            verdict, verdict, flags, flags, parents, predicted, ~flags, np.array(0, np.int32)
        )

    @property
    def blocks(self) -> np.ndarray:
        """[D]: each sensor's block, from 0. Only a NO moves it out of the first."""
        return 2 * (self.relevant == NO) + (self.controllable == NO)


def sort(log: Log, before: Sorting | None = None) -> Sorting:
    """The sorting that a log supports. Every verdict is made anew.

    Each move costs a model some learning, so a NO of the sorting `before` stands on half the
    evidence, and on less if this log is the shorter.
    """
    before = before or Sorting.unknown(log.readings.shape[1])
    if (steps := np.count_nonzero(~log.is_first[1:])) < MIN_STEPS:
        return before
    columns = Columns.of(log)
    varies, parents = columns.before.any((0, 2)), np.zeros_like(before.parents)

    def tolerance(earlier: np.ndarray) -> np.ndarray:
        lenience = 2 * max(1, before.steps / steps) ** 0.5 if before.steps else 1
        return varies * _TOLERANCE * np.where(earlier == NO, lenience, 1)

    causes = causes_of_outcomes(columns, parents)
    cleared = causes.doubt < tolerance(before.relevant)
    moved, may_move = effects_of_actions(columns, parents, ~cleared, tolerance(before.controllable))
    everything = Known([columns.actions, columns.before], columns.before[:, ~cleared, 0])
    return Sorting(
        relevant=_verdicts(causes.shown, cleared),
        controllable=_verdicts(moved, ~may_move),
        is_tied=causes.kept,
        tells_outcome=causes.direct,
        parents=parents,
        predicted=(1 - mean_square(everything.rest(columns.changes))).clip(0, 1),
        varies=varies,
        steps=np.array(steps, np.int32),
    )


def at_once(log: Log) -> np.ndarray:
    """[D] int8: whether an action moves each sensor in the same step, and not through others."""
    if np.count_nonzero(~log.is_first[1:]) < MIN_STEPS or not np.ptp(log.actions, axis=0).any():
        return Sorting.unknown(log.readings.shape[1]).controllable
    found = direct_effects(Columns.of(log))
    return _verdicts(found.shown.max(1) > 0, found.possible.max(1) < _TOLERANCE)


def _verdicts(yes: np.ndarray, no: np.ndarray) -> np.ndarray:
    return np.select([yes, no], [YES, NO], UNDETERMINED).astype(np.int8)
