"""Where episodes end, by their flags or by their next observations, and how they end."""

from collections.abc import Sequence

import numpy as np

from ....records import Array
from ..base import StoredEpisodes

_WORDS = dict.fromkeys(["true", "t", "yes", "y", "x", "1", "1.0"], True)
_WORDS |= dict.fromkeys(["false", "f", "no", "n", "0", "0.0", "", "-", "none", "nan"], False)
_AT_ONCE = 2**22  # numbers
_SAMPLE = 1000  # rows that show the size of a step


def flag(name: str, column: Array) -> np.ndarray:
    """[N] bool. A blank is not set."""
    if (cells := np.asarray(column)).size != len(cells):
        raise ValueError(f"{name} must have one flag a row, but its shape is {cells.shape}.")
    if cells.dtype.kind in "biuf":
        return np.nan_to_num(cells.ravel()) != 0
    words, rows = np.unique(np.char.lower(cells.ravel().astype(str)), return_inverse=True)
    if unknown := [str(x) for x in words if x not in _WORDS]:
        raise ValueError(f"{name} must be true, false or blank, not {unknown[0]!r}.")
    return np.array([_WORDS[x] for x in words])[rows]


def is_measured(cells: np.ndarray) -> bool:
    """Whether a column that is named as a flag holds a quantity, as at a battery's terminal."""
    return cells.dtype.kind in "iuf" and bool(np.mean((cells > 0) & (cells != 1)) > 0.5)


def may_follow(now: np.ndarray, later: np.ndarray) -> bool:
    """Whether x' keeps near x, as its next value does and its derivative does not."""
    return bool(np.nanvar(later - 1.0 * now) <= np.nanvar(now) / 2)


def resets(now: Array, later: Array) -> tuple[np.ndarray, np.ndarray]:
    """Compares each row's next observation with the row after it.

    Returns:
        [N - 1] bool each: where they differ by more than rounding and noise do, and where they
        agree on a leap that no step makes, as when a reset has replaced the last observation.
    """
    count, size = now.shape[0], int(np.prod(now.shape[1:]))
    differs, leaps, block = *np.zeros((2, count - 1), bool), max(2, _AT_ONCE // size)
    for start in range(0, count - 1, block):
        seen = np.asarray(now[start : start + block + 1]).reshape(-1, size)
        told = np.asarray(later[start : start + len(seen) - 1]).reshape(-1, size)
        kind = np.float32 if min(seen.itemsize, told.itemsize) < 8 else float
        seen, told = seen.astype(kind, copy=False), told.astype(kind, copy=False)
        with np.errstate(invalid="ignore"):
            gap, step = np.abs(told - seen[1:]), np.abs(told - seen[:-1])
        some = slice(None, None, 1 + len(gap) // _SAMPLE)
        gaps, steps = np.nan_to_num(gap[some], posinf=0), np.nan_to_num(step[some], posinf=0)
        usual_gap, mean_step = np.median(gaps, 0), steps.mean(0)
        noise = np.clip(10 * usual_gap * (usual_gap < mean_step / 2), mean_step / 100, mean_step)
        rows = slice(start, start + len(gap))
        is_untold = np.isnan(told).all(1) & ~np.isnan(seen[1:]).all(1)  # or else it is a gap
        differs[rows] = (gap > noise).any(1) | is_untold
        usual = np.quantile(steps, 0.8, 0)
        leaps[rows] = ~differs[rows] & (step > np.where(usual > 0, 5 * usual, np.inf)).any(1)
    return differs, leaps


def without_time_limit(episodes: Sequence[StoredEpisodes]) -> list[StoredEpisodes]:
    """For a `done` that may mean either: the greatest length is a limit, unless only one has it."""
    lengths = [x.arrays["is_terminal"].shape[0] for x in episodes]
    longest = max(lengths, default=0)
    limit = longest if lengths.count(longest) >= min(2, len(lengths)) else None
    return [
        x._replace(arrays={**x.arrays, "is_terminal": np.zeros(n, bool)}) if n == limit else x
        for x, n in zip(episodes, lengths, strict=True)
    ]
