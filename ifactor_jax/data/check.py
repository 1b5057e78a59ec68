"""How a dataset was read, in words, for `--check`."""

import collections
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from tabulate import tabulate

from .conversion import AsStored
from .episodes import Episode, episodes_of
from .formats.base import Keys
from .reader import open_readers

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


def describe(path: Path, keys: Keys, image_size: int) -> str:
    """Reads every episode, one reader at a time."""
    readers, conversion = open_readers(path, keys), AsStored(image_size)
    ranges: dict[str, list[float]] = collections.defaultdict(list)
    lengths, terminals, fitted = list[int](), 0, list[Episode]()
    for reader in readers:
        conversion.shapes(reader)
        for episode in episodes_of(reader):
            arrays = episode.observation | {"": episode.action[1:], " ": episode.reward}
            for name, x in arrays.items():
                ranges[name] += [] if x is None or not x.size else [x.min(), x.max()]
            if sum(lengths) < _MAX_FITTED:
                numbers = [x.name for x in conversion.parts if not x.cameras]
                seen = {name: episode.observation[name] for name in numbers}
                fitted.append(episode._replace(observation=seen))
            lengths.append(len(episode.action))
            terminals += episode.is_terminal[-1]
    first, action = readers[0], fitted[0].action
    rows = [
        (x.name, "camera" if x.cameras else "observation", x.shape, ranges[x.name])
        for x in conversion.parts
    ]
    is_discrete = action.dtype.kind != "f" and action.shape[1] == 1
    role = "discrete action" if is_discrete else "action"
    rows.append((", ".join(first.keys.action), role, action.shape[1:], ranges[""]))
    rows += [(first.keys.reward, "reward", (), ranges[" "])] * bool(first.keys.reward)
    cells = [
        (name, role, list(shape), f"{min(x, default=0):.6g}", f"{max(x, default=0):.6g}")
        for name, role, shape, x in rows
    ]
    moved = first.moved
    lines = [
        f"Format: {type(first.format).__name__.removesuffix('Format')}",
        f"Episodes: {len(lengths):,}, of {min(lengths):,} to {max(lengths):,} steps, "
        f"{sum(lengths):,} in all. {terminals:,} end in a terminal state.",
        "",
        tabulate(cells, ("key", "read as", "shape", "least", "most"), disable_numparse=True),
        "",
        f"Not read: {', '.join(sorted(first.ignored)) or 'nothing'}.",
        f"Alignment: an action {_MOVED['action' in moved]}.",
        f"A reward {_MOVED['reward' in moved]}." if first.keys.reward else NO_REWARD,
    ]
    if explained := alignment(fitted):
        shares = ", ".join(f"{share:.0%} {_SHIFTS[shift]}" for shift, share in explained.items())
        lines.append(f"Of what the last observation leaves open, the actions explain {shares}.")
        if first.format.may_be_aligned and moved and explained[-1] > explained[0] + _CLEAR:
            lines.append("So a row's action may have led to that row. If it did, add --aligned.")
    return "\n".join(lines)


def alignment(episodes: Iterable[Episode]) -> dict[int, float]:
    """By how far the actions are moved: what they add to a linear prediction of the vector.

    A system that answers late has its best fit a step later, so this is a hint and no test.
    """
    usable = [x for x in episodes if x.observation and len(x.action) > 3]
    if not usable:
        return {}
    vectors = [np.hstack([y.reshape(len(y), -1) for y in x.observation.values()]) for x in usable]
    before, after = (np.vstack([x[rows] for x in vectors]) for rows in (slice(1, -2), slice(2, -1)))

    def errors(*inputs: np.ndarray) -> np.ndarray:
        known = np.hstack([*inputs, np.ones((len(after), 1))], dtype=float)
        return np.square(after - known @ np.linalg.lstsq(known, after.astype(float))[0]).sum(0)

    unexplained = errors(before)
    if not (varies := unexplained > 1e-12 * np.square(after, dtype=float).sum(0)).any():
        return {}
    shares = {}
    for shift in _SHIFTS:
        actions = np.vstack([x.action[2 - shift : len(x.action) - 1 - shift] for x in usable])
        shares[shift] = float(1 - np.mean(errors(before, actions)[varies] / unexplained[varies]))
    return shares
