"""Finding the looks of objects: many start at colours that stand out, and descend their cost."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np
import optax
from scipy import ndimage
from scipy.cluster import vq

from ...common.trees import joined, rows
from .looks import CELL, Found, Looks, Pixels, each, smoothed
from .marks import Marks, is_object, marks

POOL, _FEW = 512, 32  # frames
_DRAWN, _CANDIDATES, _FINALISTS = 2048, 32, 12
_AT_ONCE = 128  # looks whose maps are in memory
_FIRST_STEPS, _FINAL_STEPS, _BATCH = 40, 300, 12
_RATES = Looks(centre=0.05, axes=0.15, size=0.15)
_FIRST_AXES, _FIRST_SIZE = np.diag([4, 4, 4, 1, 1, 1]), 3
_LENIENCE, _HEAD_START = 0.1, 0.03  # for a known look, since a change costs the model some learning
_OCCUPIED, _TWIN_SHARE = 0.01, 0.15


def search(
    pool: np.ndarray, known: Looks, random: np.random.Generator, is_settled: bool = False
) -> list[Found]:
    """The objects in frames [POOL, H, W, 3], best first.

    The `known` ones compete both as they are and refined. One of size 0 is none. Once the gate
    `is_settled`, one that is still good gives way to no better one.
    """
    key, is_known = jax.random.key(random.integers(2**31)), known.size != 0
    looks, found = _refined(_seeds(pool, random, key), pool, key, _FIRST_STEPS)
    order = np.argsort(found.cost).tolist()
    order = list(dict.fromkeys([*_distinct(_maps(looks, pool[:_FEW]), order), *order]))
    finalists = rows(joined([rows(known, is_known), rows(looks, order)]), slice(_FINALISTS))

    looks = joined([known, _refined(finalists, pool, key, _FINAL_STEPS)[0]])
    found = jax.device_get(_marks(looks, pool, key))
    was_known = np.pad(is_known, (0, _FINALISTS))
    is_good = is_object(found, _LENIENCE * was_known) & (looks.size != 0)
    order = [k for k in np.argsort(found.cost - _HEAD_START * was_known) if is_good[k]]
    order.sort(key=lambda k: is_settled and not was_known[k])
    order += np.flatnonzero(was_known & ~is_good).tolist()
    chosen = _distinct(_maps(looks, pool[:_FEW]), order, np.flatnonzero(was_known).tolist())
    maps = [np.asarray(_maps(looks, x))[:, chosen].mean(2) for x in np.split(pool, POOL // _FEW)]
    own = zip(chosen, np.concatenate(maps).swapaxes(0, 1), strict=True)
    return [
        Found(rows(looks, k), x, zone, is_doubtful=not is_good[k])
        for k, x in own
        for zone in _zones(x)
    ]


def _seeds(pool: np.ndarray, random: np.random.Generator, key: jax.Array) -> Looks:
    """Clusters of pixels that are drawn by their contrast.

    Half are of the few whose looks are good already, or a rich video would take them all.
    """
    features = np.asarray(_features(pool[:64])).T
    salience = np.square(features[:, 3:], dtype=float).sum(1) + 1e-9
    drawn = features[random.choice(len(features), _DRAWN, p=salience / salience.sum())]
    drawn = drawn + random.normal(0, 0.01, drawn.shape)  # a drawing may have few distinct pixels
    chunks = np.split(drawn, _DRAWN // _AT_ONCE)
    costs = np.concatenate([_marks(_about(x), pool[-_BATCH:], key).cost for x in chunks])
    parts = (drawn[np.argsort(costs)[: _DRAWN // 8]], drawn)
    with warnings.catch_warnings(action="ignore"):  # of an empty cluster, which does no harm
        clusters = [vq.kmeans2(x, _CANDIDATES // 2, 8, minit="++", rng=random)[0] for x in parts]
    return _about(np.concatenate(clusters))


def _about(centres: np.ndarray) -> Looks:
    shapes = (np.tile(_FIRST_AXES, (len(centres), 1, 1)), np.full(len(centres), _FIRST_SIZE))
    return Looks(*(x.astype(np.float32) for x in (centres, *shapes)))


@jax.jit
def _refined(looks: Looks, pool: jax.Array, key: jax.Array, steps: int) -> tuple[Looks, Marks]:
    """The looks after so many steps of Adam, and running means of their marks."""
    adam = optax.scale_by_adam(0.8, 0.95)

    def cost(looks: Looks, key: jax.Array) -> tuple[jax.Array, Marks]:
        draw_key, light_key = jax.random.split(key)
        frames = pool[jax.random.randint(draw_key, (_BATCH,), 0, POOL)]
        found = marks(looks, frames, light_key)
        return found.cost.sum(), found

    def step(index: jax.Array, carry: Any) -> Any:
        looks, state, mean = carry
        gradient, found = jax.grad(cost, has_aux=True)(looks, jax.random.fold_in(key, index))
        change, state = adam.update(gradient, state)
        share = 1.1 - index / steps
        looks = jax.tree.map(lambda x, rate, d: x - share * rate * d, looks, _RATES, change)
        return looks, state, optax.incremental_update(found, mean, 0.15)

    start = (looks, adam.init(looks), Marks(*[0 * looks.size] * len(Marks._fields)))
    looks, _, mean = jax.lax.fori_loop(0, steps, step, start)
    return looks, mean


def _distinct(maps: Any, order: Iterable[int], known: Sequence[int] = ()) -> list[int]:
    """Those in `order` whose maps neither repeat an earlier one's, nor are a halo around them.

    Two `known` ones stay two, though a policy may learn to keep them together.
    """
    maps = np.moveaxis(np.asarray(maps), 1, 0)
    fine, cells = maps.reshape(len(maps), -1), maps.mean(2)
    near = np.minimum(10 * smoothed(cells), 1).reshape(len(maps), -1)
    areas, chosen = fine.sum(1) + 1e-6, list[int]()
    repeats = fine @ fine.T > 0.5 * np.minimum.outer(areas, areas)
    replaces = repeats[:, list(known)].sum(1)
    replaces[list(known)] = 1
    for k in order:
        others = [j for j in chosen if not (replaces[j] and replaces[k])]
        beside = CELL**2 * np.minimum(near[others].sum(0), 1) @ cells[k].ravel()
        # A small part beside a large one, such as a lamp, is an object of its own.
        is_halo = others and beside > 0.6 * max(areas[k], areas[others].min() / 2)
        if not (is_halo or repeats[k, chosen].any() or replaces[k] > 1):
            chosen.append(k)
    return chosen


def _zones(maps: np.ndarray) -> list[np.ndarray]:
    """[h, w] bool for each twin in maps [N, h, w]: twins are always there, and never meet."""
    regions, count = ndimage.label(maps.mean(0) > _OCCUPIED, np.ones((3, 3)))
    least = _TWIN_SHARE * np.median(maps.sum((1, 2)))
    masks = (regions == number for number in range(1, count + 1))
    twins = [mask for mask in masks if np.quantile(maps[:, mask].sum(1), 0.2) > least]
    if len(twins) < 2:
        return [np.ones(regions.shape, bool)]
    nearest = np.argmin([ndimage.distance_transform_edt(~mask) for mask in twins], 0)
    return [nearest == index for index in range(len(twins))]


@jax.jit
def _maps(looks: Looks, frames: jax.Array) -> jax.Array:
    """[N, K, pixels of a cell, h, w]."""
    maps = each(lambda x: looks.maps(Pixels.of(x[None]).features()), frames)
    return maps.reshape(*maps.shape[:2], CELL**2, frames.shape[1] // CELL, -1)


_marks = jax.jit(marks)
_features = jax.jit(lambda frames: Pixels.of(frames).features())
