"""Linear tests of the parent graph on learned latents. They use no labels."""

import numpy as np

from .generator import edges

MAX_VIOLATION = 0.005  # above it the blocks are probably mixed


def regroup(z: np.ndarray, action: np.ndarray, sizes: tuple[int, ...]) -> np.ndarray:
    """[K]: an order of z [N, 3, K] that puts the coordinates which actions move in blocks 1 and 3.

    No coordinate crosses between blocks 1, 2 and blocks 3, 4.
    """
    history = z[:, :2].reshape(len(z), -1)
    gains = _gain(z[:, 2], history, action[:, 1:].reshape(len(z), -1))
    rewarding = edges(sizes)[2]
    return np.lexsort((-gains, ~rewarding))


def violation(z: np.ndarray, action: np.ndarray, sizes: tuple[int, ...]) -> float:
    """The largest share of a coordinate's variance that its non-parents add to its parents."""
    parents, controllable, _ = edges(sizes)
    inputs = np.hstack([z[:, 0], z[:, 1], action[:, 1], action[:, 2]])
    gains = []
    for index, (own, acted) in enumerate(zip(parents.T, controllable, strict=True)):
        allowed = np.concatenate([own, own, np.full(2 * action.shape[-1], acted)])
        gains.append(_gain(z[:, 2, [index]], inputs[:, allowed], inputs[:, ~allowed]).item())
    return max(gains)


def _gain(targets: np.ndarray, inputs: np.ndarray, more: np.ndarray) -> np.ndarray:
    """[K]: the fall in least-squares error when `more` joins `inputs`, over the variance."""

    def error(*columns: np.ndarray) -> np.ndarray:
        x = np.hstack([np.ones((len(targets), 1)), *columns])
        weights, _, rank, _ = np.linalg.lstsq(x, targets)
        # Dividing by the rows alone would credit any input with what it fits by chance.
        return np.square(x @ weights - targets).sum(0) / (len(x) - rank)

    return (error(inputs) - error(inputs, more)) / np.maximum(targets.var(0), 1e-12)
