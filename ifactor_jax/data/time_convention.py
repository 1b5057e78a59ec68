"""Moving stored arrays [E, T, ...] into our time convention, and finding their episodes."""

from collections.abc import Mapping

import numpy as np

from .formats.base import FLAGS, Keys

Arrays = Mapping[str, np.ndarray]


def one_step_later(array: np.ndarray) -> np.ndarray:
    """Moved along T, with zeros in its first row."""
    return np.concatenate([np.zeros_like(array[:, :1]), array[:, :-1]], 1)


def with_last_step(arrays: Arrays, final: Arrays) -> dict[str, np.ndarray]:
    """One more row, which takes the ending. Without a `final` value, an array repeats its last."""

    def longer(name: str, array: np.ndarray) -> list[np.ndarray]:
        last = array[:, -1:]
        if name == "is_first":
            return [array, np.zeros_like(last)]
        if name in FLAGS:
            return [array[:, :-1], np.zeros_like(last), last]
        return [array, final.get(name, last)]

    return {name: np.concatenate(longer(name, x), 1) for name, x in arrays.items()}


def last_action_tells(arrays: Arrays, keys: Keys) -> bool:
    """Whether a reward or a terminal state follows the last row. A blank action was never taken."""
    if any(np.isnan(arrays[name][:, -1]).all() for name in keys.action):
        return False
    return bool(keys.reward or ("is_terminal" in arrays and arrays["is_terminal"][:, -1].any()))


def bounds(arrays: Arrays, keys: Keys) -> tuple[np.ndarray, np.ndarray]:
    """Which steps [E, T] begin an episode, and which are padding.

    Padding follows an ending. It is marked as an ending too, or is blank to the end of its row.
    """
    unset = np.zeros(arrays[keys.action[0]].shape[:2])
    first, last, terminal = (arrays.get(x, unset).reshape(unset.shape) != 0 for x in FLAGS)
    follows_end = one_step_later(last | terminal)
    padding = (last | terminal) & follows_end & ~first
    for row in np.flatnonzero(follows_end.any(1)):
        start = np.flatnonzero(follows_end[row])[-1]
        if not any(np.nan_to_num(arrays[key][row, start:]).any() for key in keys.observation):
            padding[row, start:] = True
    first[:, 0] = True
    return first | follows_end, padding
