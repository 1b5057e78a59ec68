"""How a dataset was read, in words, for `--check`."""

import collections
from pathlib import Path

import numpy as np
from tabulate import tabulate

from .conversion import are_indices
from .formats.base import Keys
from .formats.rows.alignment import CLEAR, MAX_FITTED, explained_shares
from .loading import check_each_fits, notes_of
from .parts import model_shapes, parts_of
from .reader import readers_of, stored_episodes

NO_REWARD = (
    "There is no reward, so only what the actions move (blocks 1 and 3) can be told from what "
    "they do not (2 and 4). Nothing tells block 1 from 3, or 2 from 4."
)

_MOVED = {
    True: "follows its observation in the file, and was moved one step later",
    False: "is stored with the observation that it led to",
}
_SHIFTS = {-1: "a step earlier", 0: "as read", 1: "a step later"}


def describe(path: Path, keys: Keys, image_size: int, max_gib: float) -> str:
    """Reads every episode, one reader at a time."""
    kind, found = stored_episodes(path)
    first, *_ = readers = readers_of(found, keys)
    check_each_fits([first], {}, max_gib)  # its parts may have to read it
    check_each_fits(readers, model_shapes(like := parts_of(first), image_size), max_gib)
    extremes: dict[tuple, list[float]] = collections.defaultdict(list)  # by key, role and shape
    lengths, terminals, unseen, gaps, fitted = list[int](), 0, 0, 0, []
    for reader in readers:
        parts, steps = parts_of(reader, like), reader.read()
        arrays = {
            (x.name, "camera" if x.cameras else "observation"): steps.observation[x.name]
            for x in parts
        }
        role = "discrete action" if are_indices(steps.action) else "action"
        arrays[", ".join(reader.keys.action), role] = steps.action[~steps.is_first]
        if reader.keys.reward:
            arrays[reader.keys.reward, "reward"] = steps.reward
        for key, x in arrays.items():
            read = x[~np.isnan(x)] if x.dtype.kind == "f" else x
            extremes[*key, x.shape[1:]] += [read.min(), read.max()] if read.size else []
            gaps += (x.size - read.size) * (key[1] == "observation")
        starts = np.flatnonzero(steps.is_first)
        numbers = [steps.observation[x.name].reshape(-1, x.size) for x in parts if not x.cameras]
        if numbers and (room := MAX_FITTED - sum(lengths)) > 0:
            stop = min(starts[starts >= room], default=None)
            later = ~steps.is_first & ~steps.is_unseen
            fitted.append([x[:stop] for x in (np.hstack(numbers), steps.action, later)])
        lengths += np.diff(starts, append=len(steps.action)).tolist()
        terminals += steps.is_terminal.sum()
        unseen += steps.is_unseen.sum()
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
        f"Order and endings are read from: {', '.join(first.stored.marks) or 'its layout'}.",
        *(f"Note: {note}." for note in notes_of(readers)),
        f"Alignment: an action {_MOVED['action' in first.moved]}.",
        f"A reward {_MOVED['reward' in first.moved]}." if first.keys.reward else NO_REWARD,
    ]
    if gaps:
        lines.append(f"{gaps:,} readings are blank or NaN, and count as gaps.")
    if unseen:
        lines.append(f"{unseen:,} last steps have a reward or an ending, but no observation.")
    if fitted and (explained := explained_shares(*map(np.concatenate, zip(*fitted, strict=True)))):
        shares = ", ".join(f"{share:.0%} {_SHIFTS[shift]}" for shift, share in explained.items())
        lines.append(f"Of what the last observation leaves open, the actions explain {shares}.")
        if first.stored.may_be_aligned and first.moved and explained[-1] > explained[0] + CLEAR:
            lines.append("So a row's action may have led to that row. If it did, add --aligned.")
    return "\n".join(lines)
