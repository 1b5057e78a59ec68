"""Step 2: which actions belong to the same factor, from their matrices."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from .data.transitions import Transitions
from .linear import misses, moves

Partition = tuple[int, ...]  # each action's factor, numbered in order of appearance

_POWERS, _CODES = 3, 300
_NEIGHBOURS = 2  # cuts that are tried on each side of the first


class Evidence(NamedTuple):
    """Every length is a share of the smallest move of any action."""

    distances: np.ndarray  # [A, A]: near 0 within a factor, and near 1 or above across
    commutators: np.ndarray  # [A, A]: near 0 across factors
    noise: float  # the matrices' mean miss

    def tree(self) -> np.ndarray:
        return hierarchy.linkage(squareform(self.distances, checks=False), "complete")

    def cuts(self) -> list[Partition]:
        """The cut at half a move, and then its neighbours, finest first."""
        count = len(self.distances)
        if count == 1:
            return [(0,)]
        tree = self.tree()
        first = count - int((tree[:, 2] < 0.5).sum())
        near = range(min(count, first + _NEIGHBOURS), max(0, first - _NEIGHBOURS - 1), -1)
        sizes = [first, *(size for size in near if size != first)]
        return [tuple(hierarchy.cut_tree(tree, size).ravel().tolist()) for size in sizes]

    def objection(self, partition: Partition) -> str:
        """Why that is not a direct product, or "" if it may be."""
        same = np.equal.outer(partition, partition)
        within = self.distances[same].max()
        if within > 0.75:
            return "two actions of one cluster are as far apart as those of different factors"
        if self.distances[~same].min(initial=np.inf) <= 2 * max(within, self.noise):
            return "no clear gap parts the clusters"
        if self.commutators[~same].max(initial=0) >= 0.5:
            return "actions of different clusters do not commute"
        return ""

    def partitions(self) -> list[Partition]:
        """The cuts to which there is no objection, in their order."""
        return [cut for cut in self.cuts() if not self.objection(cut)]


def weigh(codes: Transitions, matrices: np.ndarray) -> Evidence:
    """g and g' are near if a power of some action leads from the one to the other."""
    z = codes.table[codes.before[:: 1 + len(codes) // _CODES]].T.astype(float)
    unit = max(moves(codes).min(), 1e-9)
    powers = np.concatenate([np.linalg.matrix_power(matrices, m + 1) for m in range(_POWERS)])
    moved, count = matrices @ z, len(matrices)

    def length(x: np.ndarray) -> np.ndarray:
        return np.linalg.norm(x, axis=-2).mean(-1) / unit

    distances = np.zeros((count, count))
    for other, matrix in enumerate(matrices):
        reached = np.concatenate([powers @ matrix, matrix @ powers]) @ z
        distances[:, other] = [length(reached - x).min() for x in moved]
    distances = np.minimum(distances, distances.T) * (1 - np.eye(count))
    commutators = np.stack([length((x @ matrices - matrices @ x) @ z) for x in matrices])
    return Evidence(distances, commutators, float(misses(codes, matrices).mean() / unit))


def mixed_actions(codes: Transitions, matrices: np.ndarray) -> list[list[int]]:
    """The smallest sets of one or two actions without which the others form several factors."""
    count = len(matrices)

    def splits_without(left_out: tuple[int, ...]) -> bool:
        kept = [g for g in range(count) if g not in left_out]
        evidence = weigh(codes.only(kept), matrices[kept])
        cut = evidence.cuts()[0]
        return max(cut) > 0 and not evidence.objection(cut)

    for size in range(1, min(2, count - 2) + 1):
        sets = itertools.combinations(range(count), size)
        if found := [list(x) for x in sets if splits_without(x)]:
            return found
    return []
