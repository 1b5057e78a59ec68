"""How well the actions explain a vector, as they are aligned and one step off."""

import numpy as np

MAX_FITTED = 20_000  # steps
CLEAR = 0.2  # a difference between two shares that tells something


def explained_shares(vector: np.ndarray, action: np.ndarray, later: np.ndarray) -> dict[int, float]:
    """By how far the actions are moved: what they add to a linear prediction of the vector.

    `later` marks the steps that begin no episode, and so have an action. A system that answers
    late has its best fit a step later, so this is a hint and no test.
    """
    if not (np.isfinite(vector).all() and np.isfinite(action).all()):
        return {}
    rows = 1 + np.flatnonzero(later[:-2] & later[1:-1] & later[2:])
    before, after = vector[rows - 1], vector[rows].astype(float)

    def errors(*inputs: np.ndarray) -> np.ndarray:
        known = np.hstack([*inputs, np.ones((len(after), 1))], dtype=float)
        return np.square(after - known @ np.linalg.lstsq(known, after)[0]).sum(0)

    unexplained = errors(before)
    if not (varies := unexplained > 1e-12 * np.square(after).sum(0)).any():
        return {}
    left = {shift: errors(before, action[rows - shift])[varies] for shift in (-1, 0, 1)}
    return {shift: float(1 - np.mean(x / unexplained[varies])) for shift, x in left.items()}
