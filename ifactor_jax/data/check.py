"""How a dataset was read, in words, for `--check`."""

import collections
from pathlib import Path

import numpy as np
from tabulate import tabulate

from .conversion import are_indices
from .formats.base import Keys
from .parts import parts_of
from .reader import EpisodeReader, stored_episodes

NO_REWARD = (
    "There is no reward, so only what the actions move (blocks 1 and 3) can be told from what "
    "they do not (2 and 4). Nothing tells block 1 from 3, or 2 from 4."
)

_MOVED = {
    True: "follows its observation in the file, and was moved one step later",
    False: "is stored with the observation that it led to",
}
_MAX_FITTED = 20_000  # steps
_CLEAR = 0.2  # a difference between two shares that is worth a hint
_SHIFTS = {-1: "a step earlier", 0: "as read", 1: "a step later"}


def describe(path: Path, keys: Keys) -> str:
    """Reads every episode, one reader at a time."""
    kind, found = stored_episodes(path)
    first, *_ = readers = [EpisodeReader(stored, keys) for stored in found]
    extremes: dict[tuple, list[float]] = collections.defaultdict(list)  # by key, role and shape
    lengths, terminals, fitted = list[int](), 0, []
    for reader in readers:
        parts, steps = parts_of(reader), reader.read()
        arrays = {
            (x.name, "camera" if x.cameras else "observation"): steps.observation[x.name]
            for x in parts
        }
        role = "discrete action" if are_indices(steps.action) else "action"
        arrays[", ".join(reader.keys.action), role] = steps.action[~steps.is_first]
        if reader.keys.reward:
            arrays[reader.keys.reward, "reward"] = steps.reward
        for key, x in arrays.items():
            extremes[*key, x.shape[1:]] += [x.min(), x.max()] if x.size else []
        starts = np.flatnonzero(steps.is_first)
        numbers = [steps.observation[x.name].reshape(-1, x.size) for x in parts if not x.cameras]
        if numbers and (room := _MAX_FITTED - sum(lengths)) > 0:
            stop = min(starts[starts >= room], default=None)
            fitted.append([x[:stop] for x in (np.hstack(numbers), steps.action, ~steps.is_first)])
        lengths += np.diff(starts, append=len(steps.action)).tolist()
        terminals += steps.is_terminal.sum()
    cells = [
        (name, role, list(shape), f"{min(x, default=0):.6g}", f"{max(x, default=0):.6g}")
        for (name, role, shape), x in extremes.items()
    ]
    lines = [
        f"Format: {kind}",
        f"Episodes: {len(lengths):,}, of {min(lengths):,} to {max(lengths):,} steps, "
        f"{sum(lengths):,} in all. {terminals:,} end in a terminal state.",
        "",
        tabulate(cells, ("key", "read as", "shape", "least", "most"), disable_numparse=True),
        "",
        f"Not read: {', '.join(sorted(first.ignored)) or 'nothing'}.",
        f"Alignment: an action {_MOVED['action' in first.moved]}.",
        f"A reward {_MOVED['reward' in first.moved]}." if first.keys.reward else NO_REWARD,
    ]
    if fitted and (explained := _alignment(*map(np.concatenate, zip(*fitted, strict=True)))):
        shares = ", ".join(f"{share:.0%} {_SHIFTS[shift]}" for shift, share in explained.items())
        lines.append(f"Of what the last observation leaves open, the actions explain {shares}.")
        if first.stored.may_be_aligned and first.moved and explained[-1] > explained[0] + _CLEAR:
            lines.append("So a row's action may have led to that row. If it did, add --aligned.")
    return "\n".join(lines)


def _alignment(vector: np.ndarray, action: np.ndarray, later: np.ndarray) -> dict[int, float]:
    """By how far the actions are moved: what they add to a linear prediction of the vector.

    `later` marks the steps that begin no episode, and so have an action. A system that answers
    late has its best fit a step later, so this is a hint and no test.
    """
    rows = 1 + np.flatnonzero(later[:-2] & later[1:-1] & later[2:])
    before, after = vector[rows - 1], vector[rows].astype(float)

    def errors(*inputs: np.ndarray) -> np.ndarray:
        known = np.hstack([*inputs, np.ones((len(after), 1))], dtype=float)
        return np.square(after - known @ np.linalg.lstsq(known, after)[0]).sum(0)

    unexplained = errors(before)
    if not (varies := unexplained > 1e-12 * np.square(after).sum(0)).any():
        return {}
    left = {shift: errors(before, action[rows - shift])[varies] for shift in _SHIFTS}
    return {shift: float(1 - np.mean(x / unexplained[varies])) for shift, x in left.items()}
