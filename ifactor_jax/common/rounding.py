"""Noticing numbers whose changes float32 would lose, such as the seconds since 1970."""

import numpy as np

from .console import warn

STEPS = 32  # that are enough to tell
_LARGE = 1e4  # a smaller number that changes so little has merely come to rest


def warn_of_lost_changes(name: str, rows: np.ndarray) -> bool:
    """Whether it warned, about consecutive steps [T, ...] of one array."""
    if rows.dtype.itemsize < 4 or rows.dtype == np.float32 or len(rows) < 3:
        return False
    rows = rows[:STEPS].reshape(min(len(rows), STEPS), -1).astype(float)
    size, change = np.abs(rows).max(0), np.median(np.abs(np.diff(rows, axis=0)), 0)
    lost = (size > _LARGE) & (change > 0) & (change < 2 * np.spacing(size.astype(np.float32)))
    for index in np.flatnonzero(lost)[:1]:
        warn(
            f"Entry {index} of {name} is about {size[index]:.3g} and changes by "
            f"{change[index]:.3g} a step, which float32 loses. Subtract an offset from it."
        )
    return bool(lost.any())
