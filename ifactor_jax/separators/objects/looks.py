"""A look is an ellipsoid among the pixels' features, and its map shows the pixels inside it.

A pixel's six features are its colour, and its difference from the colours around it. So a look can
be "orange, and thin" and pass over an orange wall. Pixels are grouped in cells of two by two.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from ...nets.base import cpu_barrier

FEATURES = 6
CELL = 2  # pixels a side
MID_GREY = 115.0

# From levels of red, green and blue to a brightness and two hues, which vary about equally.
TO_COLOUR = np.array([[4, 4, 4], [12, 0, -12], [-7, 14, -7]], np.float32) / (3 * 255)
_TO_FEATURES = np.kron(np.array([[1, 0], [1, -1]], np.float32), TO_COLOUR)
EDGE = 5.0  # the depth over which a map rises from 0 to 1


class Pixels(NamedTuple):
    """Frames of h by w cells, in levels less `MID_GREY`. Their layout is the fastest on a CPU."""

    levels: jax.Array  # [3, pixels of a cell, N, h, w]
    surround: jax.Array  # [3, N, h, w]

    @classmethod
    def of(cls, frames: jax.Array) -> Self:
        """From levels [N, H, W, 3]."""
        frames = frames[whole_cells(frames)]
        count, height, width, _ = frames.shape
        cells = frames.reshape(count, height // CELL, CELL, width // CELL, CELL, 3)
        flat = cpu_barrier(cpu_barrier(cells.transpose(5, 2, 4, 0, 1, 3)).ravel())
        levels = flat.reshape(3, CELL**2, count, height // CELL, -1).astype("f4") - MID_GREY
        levels = cpu_barrier(levels)
        return cls(levels, cpu_barrier(smoothed(cell_means(levels.swapaxes(0, 1)))))

    def features(self) -> jax.Array:
        """[FEATURES, P], of all their pixels."""
        surround = jnp.broadcast_to(self.surround[:, None], self.levels.shape)
        return _TO_FEATURES @ jnp.concatenate([self.levels, surround]).reshape(FEATURES, -1)


class Looks(NamedTuple):
    """K ellipsoids, or one. Features f lie at a depth of size - |axes (f - centre)|²."""

    centre: Any  # [K, FEATURES]
    axes: Any  # [K, FEATURES, FEATURES]
    size: Any  # [K]

    def maps(self, features: jax.Array) -> jax.Array:
        """Features [FEATURES, P] -> [K, P] from 0 to 1. Many looks share one matmul."""
        f = jnp.concatenate([cpu_barrier(features), jnp.ones_like(features[:1])])
        products = cpu_barrier(jnp.concatenate([f[i] * f[i:] for i in range(len(f))]))
        weights = self.polynomial(np.eye(FEATURES))[:, *np.triu_indices(len(f))]
        return cpu_barrier(_inside(weights @ products))

    def polynomial(self, to_features: np.ndarray = _TO_FEATURES) -> jax.Array:
        """[K, 7, 7]: above the diagonal, the depth's terms in pairs of a pixel's levels and 1."""
        axes = jnp.concatenate([self.axes @ to_features, -self.axes @ self.centre[..., None]], -1)
        return (-axes.mT @ axes).at[:, -1, -1].add(self.size) * (2 - np.eye(FEATURES + 1))


class Found(NamedTuple):
    """A thing in N frames."""

    look: Looks
    maps: np.ndarray  # [N, h, w]
    zone: np.ndarray  # [h, w] bool: where it may be
    is_ground: bool = False
    is_doubtful: bool = False  # it was an object, and its marks no longer say so


def whole_cells(images: Any) -> Any:
    """The index of images [..., H, W, C] that leaves out an odd last row or column."""
    return ..., *(slice(side - side % CELL) for side in images.shape[-3:-1]), slice(None)


def one_map(polynomial: jax.Array, pixels: Pixels) -> jax.Array:
    """[pixels of a cell, N, h, w]: `Looks.maps` for one look, which then needs no products."""
    f: list[Any] = [*pixels.levels, *pixels.surround, 1.0]
    count = FEATURES + 1
    rows = (f[i] * sum(polynomial[i, j] * f[j] for j in range(i, count)) for i in range(count))
    return _inside(sum(rows))


def cell_means(x: Any) -> Any:
    """[pixels of a cell, ...] -> [...]. A CPU adds arrays faster than it reduces an axis."""
    return cpu_barrier(jnp.divide(sum(x), CELL**2))


def places(cells: int, longest: int) -> np.ndarray:
    """[cells]: the cells along one side, from the middle, in units of the `longest` side."""
    return (np.arange(cells, dtype=np.float32) - (cells - 1) / 2) / longest


def smoothed(x: Any) -> Any:
    """[..., h, w] under a Gaussian blur with a std of one cell."""

    def blur(side: int) -> np.ndarray:
        weights = np.exp(-np.square(np.subtract.outer(np.arange(side), np.arange(side))) / 2)
        return (weights * (weights > 1e-4) / weights.sum(0)).astype(np.float32)

    return ((x @ blur(x.shape[-1])).mT @ blur(x.shape[-2])).mT


def each(function: Callable[[Any], Any], xs: Any) -> Any:
    """`vmap`, which on a CPU is a loop: that stays in the cache, and skips an untaken branch."""
    return jax.lax.platform_dependent(
        xs, cpu=lambda xs: jax.lax.map(function, xs), default=jax.vmap(function)
    )


def _inside(depth: Any) -> jax.Array:
    return jnp.clip(0.5 + depth / EDGE, 0, 1)
