"""Reading an object's map as a few numbers: where it is, its colour, and its shape.

Its shape is read from a glimpse, a blurred crop of the map about its centre. So the shape is the
same wherever the object or the camera moves.
"""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from ...nets.base import cpu_barrier
from .looks import (
    CELL,
    FEATURES,
    MID_GREY,
    TO_COLOUR,
    Looks,
    Pixels,
    cell_means,
    each,
    one_map,
    places,
)

SLOTS = 6  # for one camera
EMPTY = -1
CENTRE, PLAIN, SHAPES = 2, 5, 27  # readings: a row and a column, with a colour, and the shape's
READINGS = PLAIN + SHAPES
GRID = 16  # samples along a glimpse's side

_UNITS = np.array([1 / 16, 1 / 16, 1, 1, 1], np.float32)  # of the plain readings
_REACH = 1.8  # of a sample's window, in steps of the grid
TRACE = 0.1  # cells. An object that is out of view reads as it does on average.
_CHUNK = 4  # frames that fit in a CPU's cache


class Objects(NamedTuple):
    """What one camera shows, in K slots. Checkpoints store these fields by name."""

    blocks: Any  # [K] int32: the block that sees each, from 0, or EMPTY
    lags: Any  # [K] bool: an action moves its shape only later, so block 2 sees that
    is_ground: Any  # [K] bool
    areas: Any  # [K]: the mean sum of its glimpse, when its marks were last good
    looks: Looks
    zones: Any  # [K, h, w]: 1 where it may be, which tells twins apart
    spans: Any  # [K, 2]: half of a glimpse's height and width, as shares of the frame's side
    mean: Any  # [K, PLAIN + GRID²]: what `glimpses` gives where the readings are 0
    to_shape: Any  # [K, GRID², SHAPES]
    from_shape: Any  # [K, SHAPES, GRID²]
    speed_units: Any  # [K, READINGS]: of a reading's change in one step

    @classmethod
    def none(cls, height: int, width: int) -> Self:
        """Empty slots, for frames of that size."""

        def full(value: float, *shape: int) -> np.ndarray:
            return np.full((SLOTS, *shape), value, np.float32)

        looks = Looks(full(0, FEATURES), full(0, FEATURES, FEATURES), full(0))
        where = (full(0, height // CELL, width // CELL), full(0.25, 2), full(0, PLAIN + GRID**2))
        units = (full(0, GRID**2, SHAPES), full(0, SHAPES, GRID**2), full(1, READINGS))
        lags, is_ground = np.zeros((2, SLOTS), bool)
        return cls(np.full(SLOTS, EMPTY, np.int32), lags, is_ground, full(0), looks, *where, *units)

    @property
    def shape_blocks(self) -> jax.Array:
        """[K]: the block that sees each one's colour and shape. `blocks` has its centre."""
        return jnp.asarray(self.blocks + self.lags)

    @property
    def ground_zone(self) -> np.ndarray:
        """[h, w] bool, which is all False if there is no ground."""
        return self.zones[self.is_ground].any(0)

    def readings(self, glimpses: Any) -> jax.Array:
        """[N, K, PLAIN + GRID²] -> [N, K, READINGS], which are 0 in an empty slot."""
        plain, crops = jnp.split(glimpses - self.mean, [PLAIN], -1)
        shapes = jnp.einsum("nkg,kgs->nks", crops, self.to_shape)
        return jnp.concatenate([plain / _UNITS, shapes], -1) * (self.blocks != EMPTY)[:, None]

    def draw(self, readings: jax.Array, frames: jax.Array) -> jax.Array:
        """The objects of readings [N, K, READINGS], blurred, over uint8 frames [N, H, W, 3]."""
        plain = self.mean[:, :PLAIN] + readings[..., :PLAIN] * _UNITS
        crops = self.mean[:, PLAIN:] + jnp.einsum(
            "nks,ksg->nkg", readings[..., PLAIN:], self.from_shape
        )
        windows = jax.vmap(_windows, (1, 0, None), 1)
        rows, columns = windows(plain, self.spans, frames.shape[1:3])
        maps = jax.nn.relu(rows.mT @ crops.reshape(*crops.shape[:2], GRID, GRID) @ columns)
        opacity = jnp.clip(3 * maps / (maps.max((2, 3), keepdims=True) + 1e-6) - 1, 0, 1)
        opacity = (opacity * (self.blocks != EMPTY)[:, None, None])[..., None]
        levels = (plain[..., CENTRE:] @ np.linalg.inv(TO_COLOUR).T + MID_GREY)[:, :, None, None]
        for k in range(SLOTS):
            frames = frames + opacity[:, k] * (levels[:, k] - frames)
        return jnp.round(frames).clip(0, 255).astype(jnp.uint8)


@jax.jit
def glimpses(objects: Objects, frames: jax.Array, mixes: Any) -> tuple[jax.Array, jax.Array]:
    """Frames [N, H, W, 3] -> [N, K, PLAIN + GRID²], and M sums of the maps, [N, M, h, w].

    `mixes` [M, K] weigh the maps for each sum.
    """
    slots = (objects.looks.polynomial(), objects.zones, objects.spans, objects.mean)

    def of_chunk(frames: jax.Array) -> tuple[jax.Array, jax.Array]:
        pixels = Pixels.of(frames)
        nothing = jnp.zeros((len(frames), PLAIN + GRID**2)), jnp.zeros(pixels.surround.shape[1:])

        def of_slot(slot: Any) -> Any:
            return jax.lax.cond(slot[0], lambda: _glimpse(pixels, *slot[1:]), lambda: nothing)

        seen, maps = each(of_slot, (objects.blocks != EMPTY, *slots))
        sums = sum(mixes[:, k, None, None] * maps[k, :, None] for k in range(SLOTS))
        return seen.swapaxes(0, 1), jnp.asarray(sums)

    chunks = frames.reshape(-1, np.gcd(len(frames), _CHUNK), *frames.shape[1:])
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), each(of_chunk, chunks))


@jax.jit  # so that it is traced once
def _glimpse(
    pixels: Pixels, polynomial: jax.Array, zone: jax.Array, spans: jax.Array, mean: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """One object's [N, PLAIN + GRID²], and its maps [N, h, w]."""
    fine = cpu_barrier(zone * one_map(polynomial, pixels))
    maps, levels = cell_means(fine), cell_means(fine[:, None] * pixels.levels.swapaxes(0, 1))
    count, *sides = maps.shape
    y, x = np.meshgrid(*(places(side, max(sides)) for side in sides), indexing="ij")
    moments = maps.reshape(count, -1) @ np.stack([np.ones_like(y), y, x], -1).reshape(-1, 3)
    sums = jnp.hstack([moments[:, 1:], levels.reshape(3, count, -1).sum(-1).T @ TO_COLOUR.T])
    plain = (sums + TRACE * mean[:PLAIN]) / (moments[:, :1] + TRACE)
    rows, columns = _windows(plain, spans, sides)
    return jnp.hstack([plain, (rows @ (maps @ columns.mT)).reshape(count, -1)]), maps


def _windows(plain: jax.Array, spans: jax.Array, sides: Any) -> list[jax.Array]:
    """[N, GRID, side] for rows and for columns: each sample's weights, which are about Gaussian."""
    samples = plain[:, :CENTRE, None] + spans[:, None] * np.linspace(-1, 1, GRID, dtype="f4")
    reach = _REACH * 2 * spans / (GRID - 1)
    offsets = (
        (places(side, max(sides)) - samples[:, i, :, None]) / reach[i]
        for i, side in enumerate(sides)
    )
    return [jnp.square(jnp.square(jnp.maximum(1 - x * x, 0))) for x in offsets]
