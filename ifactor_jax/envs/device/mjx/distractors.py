"""The distractors of `envs/distractors/`, as pure functions of one environment's state."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.ndimage import map_coordinates

from ....config import EnvConfig
from ....records import Array
from ...distractors import walk
from ...distractors.background import JITTER, is_background, sensor_noises
from ...distractors.noise_sensors import NoiseSensors, Sources
from .scene import Scene

Draw = Callable[[Scene], jax.Array]


class Distractor:
    """What changes a task's frames or sensors. This base changes nothing, and has no state."""

    def reset(self, key: jax.Array) -> Any:
        """Its state at the start of an episode."""
        return {}

    def advance(self, state: Any, action: jax.Array, key: jax.Array) -> Any:
        """Its state after one env step."""
        return state

    def render(self, state: Any, scene: Scene, draw: Draw) -> jax.Array:
        """The image [H, W, 3] uint8."""
        return draw(scene)

    def sense(self, state: Any, vector: jax.Array) -> jax.Array:
        """The observation, from the task's own sensors [D]."""
        return vector

    def sensor_noise(self, state: Any) -> Array:
        """[], which `video_sensor` adds to one of the reward's readings."""
        return 0.0


class AddedSensors(Distractor):
    """`NoiseSensors`, after the task's own."""

    def __init__(self, count: int, action_size: int) -> None:
        self._noise = NoiseSensors(count, action_size)

    def reset(self, key: jax.Array) -> Sources:
        return self._noise.start(jax.random.normal(key, (2, self._noise.sources)))

    def advance(self, state: Sources, action: jax.Array, key: jax.Array) -> Sources:
        return self._noise.advance(state, action, jax.random.normal(key, (self._noise.sources,)))

    def sense(self, state: Sources, vector: jax.Array) -> jax.Array:
        with jax.default_matmul_precision("highest"):
            return jnp.concatenate([vector, self._noise.read(state)])


class Playing(NamedTuple):
    """Checkpoints store these fields by name."""

    frame: jax.Array
    shift: jax.Array  # [2]: across and down, from the walk of `video_jitter`
    shift_speed: jax.Array


class VideoBackground(Distractor):
    """A video [N, H, W] or [N, H, W, 3] in place of the blue pixels, as `config` says."""

    def __init__(self, video: np.ndarray, domain: str, config: EnvConfig) -> None:
        self._video, self._domain = video.reshape(*video.shape[:3], -1), domain
        self._name, self._centred = config.distractor, config.centre_sensor

    def reset(self, key: jax.Array) -> Playing:
        frame_key, walk_key = jax.random.split(key)
        shift, speed = jax.random.normal(walk_key, (2, 2))
        frame = jax.random.randint(frame_key, (), 0, len(self._video))
        return Playing(frame, shift * walk.REACH / math.sqrt(2), speed * walk.PUSH)

    def advance(self, state: Playing, action: jax.Array, key: jax.Array) -> Playing:
        is_far = jnp.linalg.norm(state.shift) >= walk.REACH
        force = jnp.where(
            is_far, -walk.PULL * state.shift, walk.PUSH * jax.random.normal(key, (2,))
        )
        speed = (state.shift_speed + force / 2) * walk.DRAG
        return Playing((state.frame + 1) % len(self._video), state.shift + speed / 2, speed)

    def render(self, state: Playing, scene: Scene, draw: Draw) -> jax.Array:
        image = draw(scene)
        image = jnp.where(is_background(image, self._domain)[..., None], self._frame(state), image)
        if self._name != "video_jitter":
            return image
        sources = np.indices(image.shape[:2]) - JITTER * len(image) * state.shift[::-1, None, None]
        moved = jax.vmap(lambda x: map_coordinates(x, list(sources), 1), -1, -1)(1.0 * image)
        return (moved + 0.5).astype(jnp.uint8)

    def sensor_noise(self, state: Playing) -> Array:
        if self._name != "video_sensor":
            return 0.0
        return jnp.asarray(sensor_noises(self._video[..., 0], self._centred))[state.frame]

    def _frame(self, state: Playing) -> jax.Array:
        return jnp.asarray(self._video)[state.frame]


class Noisy(NamedTuple):
    """Checkpoints store these fields by name."""

    inner: Any
    seed: jax.Array  # of this env step's noise


class CameraNoise(Distractor):
    """Gaussian noise on every pixel of what another draws. That one plays as it does alone."""

    def __init__(self, inner: Distractor, std: float) -> None:
        self._inner, self._std = inner, std

    def reset(self, key: jax.Array) -> Noisy:
        return Noisy(self._inner.reset(key), jax.random.bits(key, dtype=jnp.uint32))

    def advance(self, state: Noisy, action: jax.Array, key: jax.Array) -> Noisy:
        return Noisy(self._inner.advance(state.inner, action, key), state.seed + 1)

    def render(self, state: Noisy, scene: Scene, draw: Draw) -> jax.Array:
        image = self._inner.render(state.inner, scene, draw)
        noise = self._std * jax.random.normal(jax.random.key(state.seed), image.shape)
        return jnp.rint(image + noise).clip(0, 255).astype(jnp.uint8)

    def sensor_noise(self, state: Noisy) -> Array:
        return self._inner.sensor_noise(state.inner)
