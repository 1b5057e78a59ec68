"""Showing an agent its experience as a whole, for what it cannot learn a batch at a time."""

from collections.abc import Callable

import jax
import numpy as np

from ..records import Transition

_STEPS, _PIECE = 2**14, 2**9
_MIN_TIMES = 8  # with many streams, so that the early steps show what a good policy avoids


def overview(read: Callable[[int, int], Transition], held: range, streams: int) -> Transition:
    """All the steps [N, ...] if they are few, or else pieces that are spread evenly over them.

    Args:
        read: gives the steps [S, n, ...] from a start up to a stop.
        held: the steps that each of the streams holds.
    """
    length = len(held) if len(held) * streams <= _STEPS else min(len(held), _PIECE)
    count = min(len(held) // length, max(_MIN_TIMES, _STEPS // (length * streams)))
    streams = min(streams, _STEPS // (length * count))
    pieces = []
    for start in np.linspace(held.stop - length, held.start, count).astype(int)[::-1].tolist():
        steps = read(start, start + length)
        steps = steps._replace(is_first=steps.is_first | (np.arange(length) == 0))
        pieces.append(jax.tree.map(lambda x: np.concatenate(x[:streams]), steps))
    return jax.tree.map(lambda *parts: np.concatenate(parts), *pieces)
