"""Draws a scene as MuJoCo's OpenGL renderer does under `env.fast_render`, by casting rays."""

import functools
import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ....records import Array
from .scene import Scene, Stage
from .shapes import SHAPES, Vector, dot

# Where OpenGL takes a pixel's four samples, across and down from its centre.
_SAMPLES = np.array([[-1, 3], [3, 1], [-3, -1], [1, -3]]) / 8
_SPECULAR, _SHININESS = 0.5, 64  # of every material in the suite
_MOST_CELLS = 198  # along one side of a plane

# Without these barriers XLA would compute each stage again for everything that reads it.
_apart = jax.lax.optimization_barrier


class RayCaster:
    """A pure function from a `Scene` of its stage to an image [side, side, 3] uint8."""

    def __init__(self, stage: Stage, side: int) -> None:
        self._stage, self._side = stage, side
        model = stage.model
        self._pixel = 2 * math.tan(math.radians(model.cam_fovy[stage.camera]) / 2) / side
        centres = np.indices((side, side))[::-1].reshape(2, 1, -1) + (1 - side) / 2
        across, down = self._pixel * (centres + _SAMPLES.T[..., None]).reshape(2, -1)
        self._rays: Any = np.stack([across, -down, -np.ones_like(down)]).astype(np.float32)
        self._far = model.vis.map.zfar * model.stat.extent
        self._floor = int(np.argmax(stage.materials == model.material("grid").id))
        grid = stage.texture("grid")
        self._squares = grid[len(grid) // 4, [len(grid) // 4, 3 * len(grid) // 4]] / np.float32(255)

    def __call__(self, scene: Scene) -> jax.Array:
        scene = _apart(scene)
        rays = _apart(_turned(scene.view.T, self._rays))
        solid, distance = _apart(self._nearest(scene, rays))
        is_hit = distance < self._far

        # From here on every array ends in [rays], and is of the solid that each ray meets.
        chosen = (np.arange(len(scene.rgba))[:, None] == solid).astype(jnp.float32)

        def met(per_solid: Array) -> jax.Array:
            return jnp.tensordot(per_solid, chosen, (0, 0), precision="highest")

        centre, axes, size = map(met, scene.solids)
        point = [eye + distance * ray for eye, ray in zip(scene.eye, rays, strict=True)]
        local = _apart(_turned(axes, [x - c for x, c in zip(point, centre, strict=True)]))
        kind = met(self._stage.kinds)
        normal = _apart(
            _unit(_turned(axes.swapaxes(0, 1), _apart(self._normal(kind, local, list(size)))))
        )
        diffuse, specular = _apart(self._light(scene, point, normal))
        floor = jnp.tile(_apart(self._lit_floor(scene, rays)), len(_SAMPLES))

        blur = self._pixel * distance / jnp.maximum(jnp.abs(dot(rays, normal)), 1e-3)
        waves = (_square_wave(x, blur) for x in (size[0] + local[0], size[1] - local[1]))
        odd = _apart((1 - math.prod(waves)) / 2)
        *rgb, alpha = met(scene.rgba)
        channels = []
        by_channel = zip(rgb, floor, self._squares.T, _sky(scene, rays), strict=True)
        for colour, lit_floor, (dark, light), sky in by_channel:
            squares = lit_floor * (dark + odd * (light - dark))
            plain = jnp.minimum(colour * diffuse + specular, 1)
            surface = 255 * jnp.where(solid == self._floor, squares, plain)
            channels.append(sky + is_hit * alpha * (surface - sky))
        means = _pixel_means(_apart(channels))
        image = jnp.stack(_apart([jnp.uint8(x + 0.5) for x in means]), -1)
        return image.reshape(self._side, self._side, 3)

    def _nearest(self, scene: Scene, rays: Vector) -> tuple[jax.Array, jax.Array]:
        """The first solid on each ray, and its distance, which is at most the far plane's."""
        kinds = self._stage.kinds
        solid, nearest = jnp.zeros(rays[0].shape, int), jnp.full(rays[0].shape, self._far)
        for kind in np.unique(kinds):
            rows = np.flatnonzero(kinds == kind)
            centre, axes, size = (jnp.moveaxis(x[rows], 0, -1)[..., None] for x in scene.solids)
            origin = _turned(axes, [eye - x for eye, x in zip(scene.eye, centre, strict=True)])
            origin, axes, size = _apart((origin, list(map(list, axes)), list(size)))
            distances = _apart(SHAPES[kind].distance(origin, _turned(axes, rays), size))
            for row, distance in zip(rows, distances, strict=True):
                solid = jnp.where(distance < nearest, row, solid)
                nearest = jnp.minimum(distance, nearest)
        return solid, nearest

    def _normal(self, kind: jax.Array, point: Vector, size: Vector) -> Vector:
        kinds = np.unique(self._stage.kinds)
        normals = zip(*(SHAPES[x].normal(point, size) for x in kinds), strict=True)
        return [jnp.select([kind == x for x in kinds], list(choices)) for choices in normals]

    def _lit_floor(self, scene: Scene, rays: Vector) -> jax.Array:
        """[3, pixels]: the level floor's colour, without its texture.

        OpenGL lights only the corners of its cells, and blends between them. Lighting each point
        would brighten it by a few levels, which is enough to mislead a policy.
        """
        centre, _, size = (x[self._floor] for x in scene.solids)
        ray = _pixel_means(rays)
        distance = (centre[2] - scene.eye[2]) / jnp.minimum(ray[2], -1e-6)
        sides = [
            _cell_sides(scene.eye[k] + distance * ray[k] - centre[k], size[k], size[2])
            for k in range(2)
        ]
        colour, blended = scene.rgba[self._floor, :3, None], jnp.zeros(())
        for (x, x_share), (y, y_share) in itertools.product(*_apart(sides)):
            corner = [centre[0] + x, centre[1] + y, centre[2]]
            diffuse, specular = _apart(self._light(scene, corner, list(jnp.array([0.0, 0.0, 1.0]))))
            blended += x_share * y_share * jnp.minimum(colour * diffuse + specular, 1)
        return blended

    def _light(self, scene: Scene, point: Vector, normal: Vector) -> tuple[jax.Array, jax.Array]:
        """The factor on a surface's colour, and the highlight that is added. Lights are white."""
        model, head = self._stage.model, self._stage.model.vis.headlight
        to_eye = _unit([eye - x for eye, x in zip(scene.eye, point, strict=True)])
        lights = [(scene.view[:, 2], 1.0, head.diffuse[0], head.specular[0])]
        for index, lamp in enumerate(map(model.light, range(model.nlight))):
            toward, strength = -lamp.dir, 1.0
            if not lamp.type:  # a spotlight
                toward = _unit([at - x for at, x in zip(scene.lamps[index], point, strict=True)])
                aim = -dot(toward, lamp.dir)
                in_cone = aim > math.cos(math.radians(lamp.cutoff[0]))
                strength = in_cone * aim ** round(lamp.exponent[0])
            lights.append((toward, strength, lamp.diffuse[0], lamp.specular[0]))

        diffuse, specular = jnp.asarray(head.ambient[0]), jnp.zeros(())
        for toward, strength, brightness, shine in lights:
            facing = jnp.maximum(dot(normal, toward), 0)
            halfway = _unit([a + b for a, b in zip(toward, to_eye, strict=True)])
            highlight = (facing > 0) * jnp.maximum(dot(normal, halfway), 0) ** _SHININESS
            diffuse += strength * brightness * facing
            specular += strength * shine * _SPECULAR * highlight
        return diffuse, specular


def _turned(axes: Any, vector: Vector) -> Vector:
    """`vector` in the frame whose axes are the columns of `axes` [3, 3, ...]."""
    return [dot([row[column] for row in axes], vector) for column in range(3)]


def _unit(vector: Vector) -> Vector:
    scale = jax.lax.rsqrt(dot(vector, vector) + 1e-20)
    return [scale * x for x in vector]


def _pixel_means(vector: Vector) -> list[Array]:
    """[rays] -> [pixels] for each entry: the mean of a pixel's samples."""
    return [sum(x.reshape(len(_SAMPLES), -1)) / len(_SAMPLES) for x in vector]


def _cell_sides(x: jax.Array, half: Array, spacing: Array) -> list[tuple[jax.Array, jax.Array]]:
    """The grid lines on either side of `x`, on a plane from -`half` to `half`, and their shares."""
    cell = 2 * jnp.maximum(spacing, half / _MOST_CELLS)
    x = jnp.clip(x, -0.9999 * half, 0.9999 * half)
    start = cell * jnp.floor(x / cell)
    low, high = jnp.maximum(start, -half), jnp.minimum(start + cell, half)
    share = (x - low) / (high - low)
    return [(low, 1 - share), (high, share)]


def _square_wave(x: jax.Array, blur: jax.Array) -> jax.Array:
    """+1 and -1 for a metre each, averaged over `blur` metres as a mipmap would."""

    def integral(x: jax.Array) -> jax.Array:
        return -jnp.abs(x - 2 * jnp.floor(x / 2) - 1)

    return (integral(x + blur / 2) - integral(x - blur / 2)) / blur


def _sky(scene: Scene, rays: Vector) -> jax.Array:
    """[3, rays]: the nearest texel of the cube map, whose y axis points up."""
    x, y, z = rays[0], rays[2], -rays[1]
    longest = functools.reduce(jnp.maximum, map(jnp.abs, rays))
    on_x, on_y = jnp.abs(x) == longest, jnp.abs(y) == longest
    face = jnp.select([on_x, on_y], [0 + (x < 0), 2 + (y < 0)], 4 + (z < 0))
    across = jnp.select([on_x, on_y], [-z * jnp.sign(x), x], x * jnp.sign(z))
    down = jnp.where(on_y & ~on_x, z * jnp.sign(y), -y)
    faces, side, _, _ = scene.sky.shape
    row, column = (((v / longest + 1) * side / 2).astype(int) for v in (down, across))
    index = (face % faces * side + jnp.minimum(row, side - 1)) * side + jnp.minimum(
        column, side - 1
    )
    texels = scene.sky.reshape(-1, 3).at[_apart(index)].get(mode="promise_in_bounds")
    return _apart(texels).T.astype(jnp.float32)
