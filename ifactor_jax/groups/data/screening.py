"""What can be said of each action before training, wherever observations recur exactly."""

import numpy as np
import scipy.sparse

from ...errors import InputError
from .transitions import Transitions

_FEWEST = 10  # transitions of an action, unless they cover every observation
_TOLERANCE = 0.05  # a share of transitions, such as those that cross the end of an episode


def screen(data: Transitions) -> tuple[Transitions, list[str], list[str]]:
    """Leaves out the actions and transitions that contradict the method's assumptions.

    Returns:
        The rest, the problems that were found, and harmless notes.
    """
    usual, usable, problems, notes = _usual_outcomes(data), [], [], []
    for action, name in enumerate(data.names):
        mine = data.action == action
        before, after = data.before[mine & usual], data.after[mine & usual]
        starts, ends = len(np.unique(before)), len(np.unique(after))
        if not mine.any() and action == 0:
            notes.append("Action 0 is never seen. That is harmless if actions count from 1.")
        elif not mine.any():
            problems.append(f"Action {name} is never seen, so nothing is known of it.")
        elif (before == after).all() and usual[mine].mean() >= 1 - _TOLERANCE:
            notes.append(f"Action {name} changes nothing, and belongs to no factor.")
        elif starts < min(_FEWEST, len(data.table)):
            problems.append(f"Left out action {name}, which is seen in too few states: {starts}.")
        elif usual[mine].mean() < 1 - _TOLERANCE:
            problems.append(
                f"Left out action {name}: from the same observation it has different outcomes."
            )
        elif ends < (1 - _TOLERANCE) * starts:
            problems.append(
                f"Left out action {name}, which cannot be undone: it takes {starts} different "
                f"observations to only {ends}."
            )
        else:
            usable.append(action)
    if not usable:
        raise InputError("\n".join(["No action can be learned from this data.", *problems, *notes]))
    if odd := (~usual & np.isin(data.action, usable)).sum():
        notes.append(f"Left out {odd} transitions that contradict more frequent ones.")
    return data.rows(usual).only(usable), problems, notes


def _usual_outcomes(data: Transitions) -> np.ndarray:
    """[N] bool: whether it is the most frequent outcome of its observation and action."""
    cause = data.before * len(data.names) + data.action
    counts = scipy.sparse.coo_array((np.ones(len(data)), (cause, data.after)))
    return data.after == counts.argmax(1)[cause]
