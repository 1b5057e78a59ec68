"""The Distracting Control Suite on the device, within the limits of the host's."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.spatial.transform import Rotation

from ...distractors import distracting_suite as host
from ...distractors.footage import Video
from .distractors import Distractor, Draw
from .scene import Scene, Stage


class Distraction(NamedTuple):
    """Checkpoints store these fields by name."""

    clip: jax.Array  # [2]: its first frame, and one past its last
    frame: jax.Array
    direction: jax.Array  # 1 or -1
    colours: jax.Array  # [materials, 3]
    offset: jax.Array  # [4]: the camera's turn, rise, roll and zoom
    velocity: jax.Array  # [3]: the camera's, in metres a step
    roll_speed: jax.Array


class DistractingSuite(Distractor):
    """A video sky, other colours and a moved camera. `physics` is dm_control's, before a reset."""

    def __init__(
        self, physics: Any, stage: Stage, domain: str, video: Video, scale: float, dynamic: bool
    ) -> None:
        self._video, self._scale, self._dynamic = video, scale, dynamic
        self._colours = host.Colours(physics.model, scale)
        self._view = host.Viewpoint(physics, stage.camera, scale, domain in host.SEEN_FROM_ABOVE)
        self._materials = stage.materials
        is_floor = stage.materials == stage.model.material("grid").id
        self._opacity = np.where(is_floor, host.FLOOR_OPACITY.get(domain, 1.0), 1.0)

    def reset(self, key: jax.Array) -> Distraction:
        keys, bounds = jax.random.split(key, 5), np.array(self._video.bounds)
        clip = jax.random.choice(keys[0], np.stack([bounds[:-1], bounds[1:]], -1))
        frame = jax.random.randint(keys[1], (), clip[0], clip[1])
        colours, offset = (
            jax.random.uniform(own, low.shape, minval=low, maxval=high)
            for own, low, high in (
                (keys[3], self._colours.low, self._colours.high),
                (keys[4], self._view.low, self._view.high),
            )
        )
        direction = jax.random.rademacher(keys[2], ())
        return Distraction(clip, frame, direction, colours, offset, jnp.zeros(3), jnp.zeros(()))

    def advance(self, state: Distraction, action: jax.Array, key: jax.Array) -> Distraction:
        if not self._dynamic:
            return state
        keys, (first, end), scale = jax.random.split(key, 3), state.clip, self._scale
        following = state.frame + state.direction
        direction = jnp.where((following < first) | (following >= end), -1, 1) * state.direction
        frame = jnp.clip(state.frame + direction, first, end - 1)

        colours = state.colours + 0.03 * scale * jax.random.normal(keys[0], state.colours.shape)
        colours = jnp.clip(colours, self._colours.low, self._colours.high)

        velocity = state.velocity + 0.1 * scale * jax.random.normal(keys[1], (3,))
        velocity *= jnp.minimum(1, 0.4 * scale / jnp.linalg.norm(velocity))
        top_roll = math.pi * scale / 50
        roll_speed = state.roll_speed + top_roll / 6 * jax.random.normal(keys[2])
        roll_speed = jnp.clip(roll_speed, -top_roll, top_roll)
        turn, rise, zoom = velocity / self._view.distance
        offset = state.offset + jnp.stack([turn, rise, roll_speed, zoom])
        offset = jnp.clip(offset, self._view.low, self._view.high)
        return Distraction(state.clip, frame, direction, colours, offset, velocity, roll_speed)

    def render(self, state: Distraction, scene: Scene, draw: Draw) -> jax.Array:
        turn, rise, roll, zoom = state.offset
        target = scene.eye - self._view.distance * scene.view[:, 2]
        about_vertical = Rotation.from_rotvec(turn * jnp.array([0, 0, 1]))
        own = Rotation.from_euler("XZY", jnp.array([-rise, roll, 0]))
        with jax.default_matmul_precision("highest"):
            view = about_vertical.as_matrix() @ scene.view @ own.as_matrix()
        eye = target + (1 + zoom) * self._view.distance * view[:, 2]
        has_material = self._materials[:, None] >= 0
        rgb = jnp.where(has_material, state.colours[self._materials], scene.rgba[:, :3])
        rgba = jnp.column_stack([rgb, self._opacity * scene.rgba[:, 3]])
        sky = jnp.asarray(self._video.frames)[state.frame][None]
        return draw(scene._replace(eye=eye, view=view, rgba=rgba, sky=sky))
