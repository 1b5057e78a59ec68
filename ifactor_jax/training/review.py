"""Showing an agent its experience as a whole, for what it cannot learn a batch at a time."""

from collections.abc import Callable

import jax
import numpy as np

from ..common.trees import joined
from ..records import Transition

_STEPS, _PIECE = 2**14, 2**9
_MIN_TIMES = 8  # with many streams, so that the early steps show what a good policy avoids
_BYTES, _READ_BYTES = 2**29, 2**26  # of an overview, and of one read from all streams
_MIN_STEPS = 2**10  # however large they are, since fewer would show nothing


def overview(read: Callable[[int, int], Transition], held: range, streams: int) -> Transition:
    """All the steps [N, ...] if they are few, or else pieces that are spread evenly over them.

    Args:
        read: gives the steps [S, n, ...] from a start up to a stop.
        held: the steps that each of the streams holds.
    """
    slot_bytes = sum(x.nbytes for x in jax.tree.leaves(read(held.start, held.start + 1)))
    most = min(_STEPS, max(_MIN_STEPS, _BYTES * streams // slot_bytes))
    at_once = max(1, _READ_BYTES // slot_bytes)
    longest = len(held) if len(held) * streams <= most else min(_PIECE, most // _MIN_TIMES)
    length = min(len(held), longest)
    count = min(len(held) // length, max(_MIN_TIMES, most // (length * streams)))
    streams = min(streams, most // (length * count))

    def piece(start: int) -> Transition:
        stop = start + length
        reads = (read(first, min(first + at_once, stop)) for first in range(start, stop, at_once))
        kept = [jax.tree.map(lambda x: x[:streams].copy(), steps) for steps in reads]
        steps = joined(kept, 1)
        steps.is_first[:, 0] = True
        return jax.tree.map(lambda x: x.reshape(streams * length, *x.shape[2:]), steps)

    starts = np.linspace(held.stop - length, held.start, count).astype(int)[::-1].tolist()
    return joined(map(piece, starts))
