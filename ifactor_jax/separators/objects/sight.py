"""Frames as the readings of their objects, and the scene that is left."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from ...nets.base import cpu_barrier
from .glimpses import CENTRE, READINGS, SLOTS, Objects, glimpses
from .looks import CELL, places, smoothed, whole_cells

ASIDE = 3  # the block of a scene that is set aside, from 0
_COVERED = 0.02  # of a smoothed map, which reaches about four pixels past the object
_DOT = 1 / 32  # of the frame's side


class Sight(NamedTuple):
    """All that is known of the frames. Checkpoints store these fields by name."""

    cameras: list[Objects]
    scene_block: Any  # [] int32: 0 or ASIDE
    scene_share: Any  # []: of the frames' variance, outside the objects
    backdrop: Any  # [H, W, C] uint8: the median frame

    @classmethod
    def blank(cls, height: int, width: int, channels: int) -> Self:
        """That before any frame: all is scene, and the policy sees it."""
        cameras = [Objects.none(height, width) for _ in range(channels // 3)]
        backdrop = np.zeros((height, width, channels), np.uint8)
        return cls(cameras, np.array(0, np.int32), np.array(1, np.float32), backdrop)

    @property
    def blocks(self) -> jax.Array:
        """[slots of all cameras]: as in `Objects`."""
        return jnp.concatenate([x.blocks for x in self.cameras])

    @property
    def reading_blocks(self) -> jax.Array:
        """[slots of all cameras, READINGS]: the block that sees each reading."""
        shapes = jnp.concatenate([x.shape_blocks for x in self.cameras])
        return jnp.where(np.arange(READINGS) < CENTRE, self.blocks[:, None], shapes[:, None])

    @jax.jit
    def split(self, image: jax.Array) -> tuple[jax.Array, jax.Array]:
        """uint8 images [..., H, W, C] -> readings [..., slots, READINGS], and the scene.

        In the scene, the backdrop takes the place of each object that another block sees.
        """
        if image[cells := whole_cells(image)].shape != image.shape:
            inner, scene = self._replace(backdrop=self.backdrop[cells]).split(image[cells])
            return inner, image.at[cells].set(scene)
        frames, readings, scenes = image.reshape(-1, *image.shape[-3:]), [], []
        height, width = frames.shape[1:3]
        widened = np.eye(width // CELL, dtype=np.float32).repeat(3 * CELL, 1)
        for objects, own, backdrop in self._each_camera(frames, self.backdrop):
            seen, maps = glimpses(objects, own, (objects.shape_blocks != self.scene_block)[None])
            covered = cpu_barrier(smoothed(maps[:, 0]) @ widened > _COVERED)[:, :, None]
            back, rows = (x.reshape(-1, height // CELL, CELL, width * 3) for x in (backdrop, own))
            scenes.append(jnp.where(covered, back, rows).reshape(own.shape))
            readings.append(objects.readings(seen))
        return (
            jnp.hstack(readings).reshape(*image.shape[:-3], -1, READINGS),
            jnp.concatenate(scenes, -1).reshape(image.shape),
        )

    def join(self, readings: jax.Array, scene: jax.Array) -> jax.Array:
        """The inverse of `split`, as far as the readings allow."""
        frames = scene.reshape(-1, *scene.shape[-3:])
        readings = readings.reshape(len(frames), -1, SLOTS, READINGS)
        cameras = enumerate(self._each_camera(frames))
        drawn = [objects.draw(readings[:, i], own) for i, (objects, own) in cameras]
        return jnp.concatenate(drawn, -1).reshape(scene.shape)

    def owners(self, frames: jax.Array) -> jax.Array:
        """uint8 frames [N, H, W, C] -> [N, H, W, cameras]: the block that each pixel goes to.

        An object whose shape is in block 2 has a dot of block 1 at its centre.
        """

        def of_camera(objects: Objects, own: jax.Array) -> jax.Array:
            mixes = objects.shape_blocks == np.arange(ASIDE + 1)[:, None]
            seen, maps = glimpses(objects, own, mixes)
            blocks = jnp.where(maps.max(1) > 0.2, maps.argmax(1), self.scene_block)
            y, x = (
                jnp.abs(places(side, max(maps.shape[2:])) - seen[..., i, None]) < _DOT
                for i, side in enumerate(maps.shape[2:])
            )
            blocks *= ~jnp.einsum("k,nkh,nkw->nhw", objects.lags, y, x)
            odd = [(0, 0), *((0, side % CELL) for side in own.shape[1:3])]
            return jnp.pad(blocks.repeat(CELL, 1).repeat(CELL, 2), odd, "edge")

        return jnp.stack([of_camera(*x) for x in self._each_camera(frames)], -1)

    def _each_camera(self, *images: Any) -> Any:
        parts = (jnp.split(x, len(self.cameras), -1) for x in images)
        return zip(self.cameras, *parts, strict=True)
