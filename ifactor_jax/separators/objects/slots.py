"""Giving each object that was found a slot, and the units of its readings.

A model has learned the readings that it had before. So an object keeps its slot and the zero
of its readings, and its new shapes are turned to match the old ones.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import linalg, optimize

from ...common.trees import joined, rows
from .glimpses import EMPTY, PLAIN, SHAPES, SLOTS, TRACE, Objects, glimpses
from .ground import ground
from .looks import Found, places
from .search import POOL, search

_SAME = 0.3  # the cosine of two objects' maps, above which they are one
_FLAT = 0.15
_GONE = 0.25  # of the area that an object had
_SPAN, _LEAST_SPAN = 2.1, 7  # in stds of the map, and in cells: a finer grid would see those

# A shape's components are whitened only down to this share of their sum: finer ones are hard to
# predict, and tell little. And a shape that varies by less than a share of itself is nearly rigid.
_FINEST, _RIGID = 0.1, 0.02
_CHUNK = 256


class Refound(NamedTuple):
    objects: Objects
    is_same: np.ndarray  # [K] bool: the slot still has the object that it had
    is_doubtful: np.ndarray  # [K] bool: as in `Found`


def found_again(
    before: Objects, frames: np.ndarray, random: np.random.Generator, is_settled: bool = False
) -> Refound:
    """The objects in frames [N, H, W, 3] that are in no order. A new one starts in block 1."""
    pool = np.resize(frames, (POOL, *frames.shape[1:]))
    old_glimpses, old_maps = maps_of(before, frames)
    is_known = ~before.is_ground & (_areas(old_glimpses) > _GONE * before.areas)
    known = before.looks._replace(size=before.looks.size * is_known)
    bodies = search(pool, known, random, is_settled)
    # The better a body runs, the more its floor bounces, until the search finds none.
    grounds = [
        Found(rows(before.looks, k), old_maps[:POOL, k], before.zones[k] > 0, is_ground=True)
        for k in np.flatnonzero(before.is_ground & is_settled)
    ] or ground(pool, [x.maps * x.zone for x in bodies], before.ground_zone)
    placed = _placed(before, old_maps[:POOL], bodies[: SLOTS - len(grounds)] + grounds)
    rough, is_same = maps_of(placed.objects, pool), placed.is_same[:, None]
    objects = placed.objects._replace(spans=_spans(*rough))
    # This moves a small object's glimpse, so it must be set before the shapes are measured.
    objects.mean[:, :PLAIN] = np.where(is_same, before.mean[:, :PLAIN], _plain_means(*rough))
    seen = maps_of(objects, frames)[0]
    old_shapes = np.asarray(before.readings(old_glimpses))[..., PLAIN:] * is_same
    objects.areas[:] = np.where(placed.is_doubtful, before.areas, _areas(seen))
    return placed._replace(objects=_with_units(objects, seen, old_shapes))


def maps_of(objects: Objects, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `glimpses` of any number of frames, and each slot's maps [N, K, h, w]."""
    return in_chunks(lambda x: glimpses(objects, x, np.eye(SLOTS, dtype=np.float32)), frames)


def in_chunks(function: Callable[[np.ndarray], Any], frames: np.ndarray) -> Any:
    """A jitted function of frames, on as many as there are, with one compiled program."""
    chunks = (frames[start : start + _CHUNK] for start in range(0, len(frames), _CHUNK))
    parts = [jax.device_get(function(np.resize(x, (_CHUNK, *x.shape[1:])))) for x in chunks]
    return rows(joined(parts), slice(len(frames)))


def _placed(before: Objects, old_maps: np.ndarray, things: list[Found]) -> Refound:
    """Each in the slot whose maps were most like its own."""
    objects = jax.tree.map(np.zeros_like, before)._replace(spans=before.spans)
    objects.blocks[:], (is_same, is_doubtful) = EMPTY, np.zeros((2, SLOTS), bool)
    alike, old_squares = np.zeros((len(things), SLOTS)), np.square(old_maps).sum((0, 2, 3))
    for row, thing in zip(alike, things, strict=True):
        own = thing.maps[: len(old_maps)] * thing.zone
        sizes = np.sqrt(old_squares * np.square(own).sum())
        row[:] = np.einsum("nhw,nkhw->k", own, old_maps) / (sizes + 1e-9)
    gains = np.where(alike > _SAME, alike, 0.01 * (before.blocks == EMPTY))
    for index, slot in zip(*optimize.linear_sum_assignment(gains, maximize=True), strict=True):
        look, _, objects.zones[slot], objects.is_ground[slot], is_doubtful[slot] = things[index]
        is_same[slot] = alike[index, slot] > _SAME
        objects.blocks[slot] = before.blocks[slot] * is_same[slot]
        for ours, theirs in zip(objects.looks, look, strict=True):
            ours[slot] = theirs
    return Refound(objects._replace(lags=before.lags & is_same), is_same, is_doubtful)


def _areas(seen: np.ndarray) -> np.ndarray:
    """[K], which is 0 in an empty slot."""
    return seen[..., PLAIN:].sum(-1).mean(0)


def _plain_means(seen: np.ndarray, maps: np.ndarray) -> np.ndarray:
    """[K, PLAIN]: where each is in view, from glimpses of objects whose `mean` is still 0."""
    areas = maps.sum((2, 3))[..., None]
    return np.sum(seen[..., :PLAIN] * (areas + TRACE), 0) / (areas.sum(0) + 1e-6)


def _spans(seen: np.ndarray, maps: np.ndarray) -> np.ndarray:
    """[K, 2]: a glimpse is square, since an object may turn, unless that is always flat."""
    sides, totals = maps.shape[2:], maps.sum((2, 3)) + 0.1
    variances = [
        (maps.sum(3 - i) * np.square(places(side, max(sides)) - seen[..., i, None])).sum(-1)
        for i, side in enumerate(sides)
    ]
    stds = np.sqrt(np.stack(variances, -1) / totals[..., None])
    longer = np.quantile(stds.max(-1, keepdims=True), 0.7, 0)
    stds = np.where(np.quantile(stds, 0.95, 0) < _FLAT * longer, 0, longer)
    return np.maximum(_SPAN * stds, _LEAST_SPAN / max(sides)).astype(np.float32)


def _with_units(objects: Objects, seen: np.ndarray, old_shapes: np.ndarray) -> Objects:
    objects.mean[:, PLAIN:] = seen[..., PLAIN:].mean(0)
    for k in np.flatnonzero(objects.blocks != EMPTY):
        crops = seen[:, k, PLAIN:] - objects.mean[k, PLAIN:]
        variances, axes = np.linalg.eigh(crops.T @ crops / len(crops))
        total, whole = variances.sum() + 1e-6, np.square(seen[:, k, PLAIN:]).sum(1).mean()
        gains = np.sqrt(total / (total + _RIGID * whole) / (variances + _FINEST * total))[-SHAPES:]
        axes = axes[:, -SHAPES:]
        turn = linalg.orthogonal_procrustes(crops @ axes * gains, old_shapes[:, k])[0]
        objects.to_shape[k], objects.from_shape[k] = axes * gains @ turn, (axes / gains @ turn).T
        objects.mean[k, PLAIN:] -= old_shapes[:, k].mean(0) @ objects.from_shape[k]
    return objects
