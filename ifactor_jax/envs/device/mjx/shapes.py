"""Where rays meet MuJoCo's primitive shapes, and the normals there.

All is in the shape's own frame. A vector is three arrays, which broadcast against each other, so
that a CPU works along the rays and not along the three coordinates.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp

Vector = Sequence[jax.Array]

PLANE, SPHERE, CAPSULE, ELLIPSOID, CYLINDER, BOX = 0, 2, 3, 4, 5, 6  # MuJoCo's geom types
_TINY = 1e-12


class Shape(NamedTuple):
    """Its `size` is half its extent along each axis, without the caps of a capsule."""

    span: Callable[[Vector, Vector, Vector], tuple[jax.Array, jax.Array]]  # where a ray is inside
    normal: Callable[[Vector, Vector], Vector]  # at a point of its surface, of any length

    def distance(self, origin: Vector, direction: Vector, size: Vector) -> jax.Array:
        """How far along `direction` a ray enters it, or infinity."""
        enters, leaves = self.span(origin, direction, size)
        return jnp.where((enters <= leaves) & (enters > 0), enters, jnp.inf)


def dot(a: Vector, b: Vector) -> jax.Array:
    """Over the coordinates, of which there may be two or three."""
    return sum((x * y for x, y in zip(a[1:], b[1:], strict=True)), a[0] * b[0])


def _ball(origin: Vector, direction: Vector, radius: jax.Array | float) -> tuple[jax.Array, ...]:
    """With two coordinates it is an endless cylinder. A ray that misses leaves before it enters."""
    scale = 1 / (dot(direction, direction) + _TINY)
    nearest = -dot(origin, direction) * scale
    closest = [o + nearest * d for o, d in zip(origin, direction, strict=True)]
    room = radius**2 - dot(closest, closest)
    half = jnp.where(room >= 0, jnp.sqrt(jnp.abs(room) * scale), -1.0)
    return nearest - half, nearest + half


def _slab(origin: jax.Array, direction: jax.Array, half: jax.Array) -> tuple[jax.Array, jax.Array]:
    inverse = 1 / jnp.where(direction == 0, _TINY, direction)
    middle, reach = -origin * inverse, half * jnp.abs(inverse)
    return middle - reach, middle + reach


def _overlap(*spans: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
    enters, leaves = spans[0]
    for start, end in spans[1:]:
        enters, leaves = jnp.maximum(enters, start), jnp.minimum(leaves, end)
    return enters, leaves


def _box(origin: Vector, direction: Vector, size: Vector) -> tuple[jax.Array, jax.Array]:
    return _overlap(*map(_slab, origin, direction, size))


def _plane(origin: Vector, direction: Vector, size: Vector) -> tuple[jax.Array, jax.Array]:
    enters, leaves = _box(origin, direction, (*size[:2], 0 * size[2]))
    return jnp.where(origin[2] > 0, enters, -1), leaves  # it has no back


def _ellipsoid(origin: Vector, direction: Vector, size: Vector) -> tuple[jax.Array, jax.Array]:
    origin, direction = ([x / s for x, s in zip(v, size, strict=True)] for v in (origin, direction))
    return _overlap(_ball(origin, direction, 1.0))


def _cylinder(origin: Vector, direction: Vector, size: Vector) -> tuple[jax.Array, jax.Array]:
    side = _ball(origin[:2], direction[:2], size[0])
    return _overlap(side, _slab(origin[2], direction[2], size[2]))


def _capsule(origin: Vector, direction: Vector, size: Vector) -> tuple[jax.Array, jax.Array]:
    """Of the balls that sweep it out, a ray first meets the one at which it enters the cylinder."""
    enters, _ = _ball(origin[:2], direction[:2], size[0])
    centre = jnp.clip(origin[2] + enters * direction[2], -size[2], size[2])
    return _overlap(_ball((*origin[:2], origin[2] - centre), direction, size[0]))


def _plane_normal(point: Vector, size: Vector) -> Vector:
    return 0 * point[0], 0 * point[1], jnp.ones_like(point[2])


def _box_normal(point: Vector, size: Vector) -> Vector:
    gaps = [s - jnp.abs(x) for x, s in zip(point, size, strict=True)]
    least = jnp.minimum(jnp.minimum(*gaps[:2]), gaps[2])
    return [jnp.sign(x) * (gap == least) for x, gap in zip(point, gaps, strict=True)]


def _ellipsoid_normal(point: Vector, size: Vector) -> Vector:
    return [x / s**2 for x, s in zip(point, size, strict=True)]


def _cylinder_normal(point: Vector, size: Vector) -> Vector:
    on_end = size[2] - jnp.abs(point[2]) < size[0] - jnp.sqrt(dot(point[:2], point[:2]))
    return point[0] * ~on_end, point[1] * ~on_end, point[2] * on_end


def _capsule_normal(point: Vector, size: Vector) -> Vector:
    return *point[:2], point[2] - jnp.clip(point[2], -size[2], size[2])


SHAPES = {
    PLANE: Shape(_plane, _plane_normal),
    SPHERE: Shape(_ellipsoid, _ellipsoid_normal),
    CAPSULE: Shape(_capsule, _capsule_normal),
    ELLIPSOID: Shape(_ellipsoid, _ellipsoid_normal),
    CYLINDER: Shape(_cylinder, _cylinder_normal),
    BOX: Shape(_box, _box_normal),
}
