"""Scoring learned latents against the true ones. Nothing else reads the ground truth."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..analysis.regression import coordinate_r2

Blocks = Sequence[np.ndarray]  # [N, size] each, on the test windows' last frames
Rows = tuple[int, int, int]  # a number of equal parts, the one to fit on, and the one to score on

_SCORING, _MATCHING = (3, 1, 2), (12, 0, 1)  # so no row that is matched on is scored on
_CURVE_ROWS = 1500


def score(history: np.ndarray, true: Blocks, sizes: Sequence[int], matched: bool) -> dict[str, Any]:
    """A method without names for its blocks is `matched` to the ground truth. IFactor never is.

    Args:
        history: [snapshots, N, K] latents, from the untrained one on.
    """

    def both_ways(z: np.ndarray) -> dict[str, Any]:
        return {
            "r2_true_to_learned": r2_matrix(true, split_blocks(z, sizes)).tolist(),
            "r2_learned_to_true": r2_matrix(split_blocks(z, sizes), true).tolist(),
        }

    first, last = history[0], history[-1]
    order = match(last, true, sizes) if matched else np.arange(sum(sizes))
    scores, floor = both_ways(last[:, order]), r2_matrix(true, true)
    matrices = np.array([*scores.values()])
    few = np.linspace(0, len(last) - 1, min(len(last), _CURVE_ROWS)).astype(int)
    curves = [
        r2_matrix(split_blocks(z[few][:, order], sizes), [x[few] for x in true]).diagonal()
        for z in history
    ]
    return scores | {
        "matched": matched,
        "least_diagonal": float(matrices.diagonal(0, 1, 2).min()),
        "leakage": leakage(matrices, floor),
        "r2_true_to_true": floor.tolist(),
        "untrained": both_ways(first),
        "untrained_matched": both_ways(first[:, match(first, true, sizes)]),
        "r2_curves": np.transpose(curves).tolist(),
    }


def split_blocks(z: np.ndarray, sizes: Sequence[int]) -> list[np.ndarray]:
    """[..., K] -> each block's [..., size]."""
    return np.split(z, np.cumsum(sizes)[:-1], -1)


def r2_matrix(sources: Blocks, targets: Blocks, rows: Rows = _SCORING) -> np.ndarray:
    """[source, target]. A coordinate that is constant does not count, and such a block gets 0."""
    sizes = [x.shape[1] for x in targets]
    scores = np.ma.masked_invalid([_r2(x, np.hstack(targets), rows) for x in sources])
    return np.transpose([np.ma.filled(x.mean(1), 0) for x in split_blocks(scores, sizes)])


def leakage(matrices: np.ndarray, floor: np.ndarray) -> float:
    """The largest excess of an entry off the diagonal over that of the true latents."""
    return float((matrices - floor)[..., ~np.eye(len(floor), dtype=bool)].max())


def match(z: np.ndarray, true: Blocks, sizes: Sequence[int]) -> np.ndarray:
    """[K]: the order of z's coordinates whose blocks agree best with the true ones, both ways.

    It reads the ground truth, and so flatters a method.
    """
    from_true = np.nan_to_num([_r2(block, z, _MATCHING) for block in true])

    @functools.cache
    def agreement(chosen: tuple[int, ...]) -> np.ndarray:
        return r2_matrix([z[:, chosen]], true, _MATCHING)[0] + from_true[:, chosen].mean(1)

    @functools.cache
    def best(block: int, left: tuple[int, ...]) -> tuple[float, tuple[int, ...]]:
        deals = []
        for chosen in itertools.combinations(left, sizes[block]) if left else ():
            score, order = best(block + 1, tuple(i for i in left if i not in chosen))
            deals.append((agreement(chosen)[block] + score, chosen + order))
        return max(deals, default=(0.0, ()))

    return np.array(best(0, tuple(range(z.shape[1])))[1])


def _r2(source: np.ndarray, target: np.ndarray, rows: Rows) -> np.ndarray:
    count, fit, test = rows
    x, y = np.array_split(source, count), np.array_split(target, count)
    return coordinate_r2((x[fit], x[test]), (y[fit], y[test]))
