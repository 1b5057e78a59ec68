"""Signs that a table with no clock has its newest row first. `first` marks its episodes' tops."""

import numpy as np

from ....records import Array
from .alignment import CLEAR, MAX_FITTED, explained_shares

_GLANCE = 100  # rows


def ends_lead(ends: np.ndarray, first: np.ndarray) -> bool:
    """Whether endings are flagged at the tops of episodes, and nowhere else."""
    return bool(ends[1:].any() and first[ends].all() and not np.roll(first, -1)[ends].any())


def next_rows_precede(now: Array, later: Array) -> bool:
    """Whether a row's next observation is in the row above it."""
    now, later = np.asarray(now[:_GLANCE]), np.asarray(later[:_GLANCE])
    return bool(np.sum(later[1:] == now[:-1]) > now.size / 2 + np.sum(later[:-1] == now[1:]))


def descend(numbers: np.ndarray) -> bool:
    """Whether the episodes' numbers do. Their rows may still be in order."""
    return bool(numbers[0] > numbers[-1] and (numbers[1:] <= numbers[:-1]).all())


def actions_fit_backwards(sensors: np.ndarray, actions: np.ndarray, first: np.ndarray) -> bool:
    """Whether a row's action explains the change from the row above, and not that to the next."""
    shares = explained_shares(*(x[:MAX_FITTED] for x in (sensors, np.roll(actions, 1, 0), ~first)))
    return bool(shares) and shares[-1] > shares[0] + CLEAR
