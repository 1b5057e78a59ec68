"""The object gate: each block sees and rebuilds its own objects, and one of them the scene.

objects/ finds and judges them. What is set aside still reaches block 2, as a few numbers that
only the losses of blocks 1 and 2 train.
"""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from ..common.optimisation import STATISTICS
from ..method import Evidence, Forward, Losses, SortedVector, Term, WholeImage
from ..method.observe import image_encoder, image_error, image_weight
from ..nets.blurred_images import Blurred
from ..records import Array, Params, Transition
from .objects import ASIDE, MIN_FRAMES, Sight, reviewed
from .objects.glimpses import CENTRE, EMPTY, READINGS, SLOTS
from .sorting import Log

_PEEK, _PEEK_GAIN = 4, 0.1
_FASTEST = 10.0  # or a still object that jumps would outweigh all else
# Factors on the scene's loss: the least, if the objects leave it little, and once it is set aside.
_LEAST_SHARE, _ASIDE_SHARE = 0.2, 0.1
# A centre's speed is rebuilt too, or a slow object would hardly be worth predicting. The change of
# a shape is only seen: it is mostly noise.
_REBUILT = READINGS + CENTRE

_Split = tuple[jax.Array, jax.Array | Blurred]  # the readings and the scene


@dataclasses.dataclass(frozen=True)
class _Sensors(SortedVector):
    """The readings and then the speeds of each slot, up to `count` of them, as one vector."""

    count: int = 2 * READINGS

    @property
    def slots(self) -> int:
        return SLOTS * self.spec.env.observation["image"].shape[-1] // 3

    @property
    def size(self) -> int:
        return self.count * self.slots

    def blocks(self, params: Params) -> jax.Array:
        return jnp.tile(_sight(params).reading_blocks, 2)[:, : self.count].ravel()


class ObjectGate(WholeImage):
    """`WholeImage` models the scene. This adds `objects`, `peek` and the statistic `sight`."""

    reviews = True

    @property
    def views(self) -> int:
        return len(self.spec.graph)

    @property
    def encoder(self) -> nn.Module:
        return image_encoder(self.spec)

    @property
    def memory_size(self) -> int:
        """The last readings, and a 1 that says that there were any."""
        return READINGS * _Sensors(self.spec).slots + 1

    def init(self, keys: jax.Array, x: jax.Array, features: jax.Array) -> Params:
        width = self.spec.config.embedding
        own = jax.random.split(jax.random.fold_in(keys[0], 1), 3)
        peek = [jnp.zeros((width, _PEEK)), _PEEK_GAIN * jax.random.normal(own[2], (_PEEK, width))]
        seen, rebuilt = (
            part.init(own[:2], jnp.zeros((1, part.size)), features)
            for part in (_Sensors(self.spec), _Sensors(self.spec, _REBUILT))
        )
        return super().init(keys, x, features) | {
            "objects": seen | {"sensor_decoders": rebuilt["sensor_decoders"]},
            "peek": peek,
            STATISTICS: {"sight": jax.tree.map(jnp.asarray, Sight.blank(*x.shape[-3:]))},
        }

    def embed(self, params: Params, x: Array) -> jax.Array:
        is_first = jnp.zeros(x.shape[:2], bool)
        return self.follow(params, self.prepare(params, x), self._no_memory(x), is_first)[0]

    def prepare(self, params: Params, x: Array) -> _Split:
        readings, scene = _sight(params).split(x)
        return readings, Blurred.of(scene, blur) if (blur := self.spec.config.blur) else scene

    @property
    def is_kept(self) -> bool:
        """Sharp scenes would double a replay's size, and cost little beside their networks."""
        return bool(self.spec.config.blur)

    def follow(
        self, params: Params, x: _Split, memory: jax.Array, is_first: Array
    ) -> tuple[jax.Array, jax.Array]:
        sight, (readings, scene) = _sight(params), x
        sensors, _, memory = _with_speeds(sight, readings, memory, is_first)
        objects = _Sensors(self.spec).embed(
            _of_objects(params), sensors.reshape(*is_first.shape, -1)
        )
        scene = super().embed(params, scene)
        parts = enumerate(jnp.split(objects, self.views, -1))
        views = [own + scene * (i == sight.scene_block) for i, own in parts]
        if self.views > ASIDE:
            views[1] += sum(views[2:]) @ params["peek"][0] @ params["peek"][1]
        return jnp.concatenate(views, -1), memory

    def decode(self, params: Params, features: jax.Array) -> jax.Array:
        scene = super().decode(params, self._of_scene(params, features))
        return _sight(params).join(self._rebuilt(params, features)[..., :READINGS], scene)

    def losses(self, forward: Forward) -> Losses:
        params, features, steps = forward.params, forward.features, forward.batch.steps
        sight, image, config = _sight(params), steps.observation["image"], self.spec.config
        readings, scene = forward.prepared[self.key]
        sensors, known, _ = _with_speeds(sight, readings, self._no_memory(image), steps.is_first)
        sensors, known = sensors[..., :_REBUILT], known[..., :_REBUILT]
        missed = jnp.square(self._rebuilt(params, features) - sensors) * known
        if (is_unseen := forward.batch.is_unseen) is not None:  # a copied frame shows no speed
            missed *= ~is_unseen[..., None, None]

        own = self._of_scene(params, features)
        error = image_error(self.decoder, params, "decoder", own, scene)
        is_aside = sight.scene_block == ASIDE
        share = jnp.where(is_aside, _ASIDE_SHARE, jnp.maximum(sight.scene_share, _LEAST_SHARE))
        terms = {
            "image": Term(error / 2, share * image_weight(config, params, image[::8])),
            "objects": Term(missed.sum((-2, -1)).mean() / 2, config.object_weight),
        }
        counts = {
            f"gate/objects_of_block_{i + 1}": jnp.sum(sight.blocks == i, dtype=float)
            for i in range(self.views)
        }
        return Losses(terms, counts | {"gate/scene_aside": is_aside.astype(float)})

    def review(self, params: Params, steps: Transition) -> Params:
        # Beside a vector an object may matter only together with it, as a goal does. Without
        # outcomes, none is set aside.
        is_alone = "vector" not in self.spec.env.observation
        outcomes = np.stack([steps.reward, steps.is_terminal], 1) * is_alone
        log = Log(steps.observation["image"], steps.action, outcomes, steps.is_first)
        sight = reviewed(jax.device_get(_sight(params)), log, separates=self.views > ASIDE)
        return {STATISTICS: {"sight": sight}}

    def evidence(self, params: Params) -> Evidence:
        sight = jax.device_get(_sight(params))
        blocks = [str(x + 1) for x in sorted(sight.blocks.tolist()) if x != EMPTY]
        if not blocks:
            caveat = f"No object was found: none stands out, or it had under {MIN_FRAMES} frames."
            return Evidence("Block 1 sees the whole frame.", caveat)
        scene = "set aside in block 4" if sight.scene_block == ASIDE else "in block 1"
        summary = f"The objects' blocks are {', '.join(blocks)}, and the scene is {scene}."
        if lagging := sum(x.lags.sum() for x in sight.cameras):
            summary += (
                f" Block 2 sees the shape of {lagging} of them, which actions move only later."
            )
        return Evidence(summary)

    def owners(self, params: Params, x: jax.Array) -> jax.Array:
        return _sight(params).owners(x)

    def _no_memory(self, x: Array) -> jax.Array:
        return jnp.zeros((x.shape[1], self.memory_size))

    def _of_scene(self, params: Params, features: jax.Array) -> jax.Array:
        """Features [..., F], which are 0 outside the scene's block."""
        blocks = np.searchsorted(self.spec.block_ends, np.arange(features.shape[-1]), "right")
        return features * (blocks == _sight(params).scene_block)

    def _rebuilt(self, params: Params, features: jax.Array) -> jax.Array:
        """[..., slots, READINGS + CENTRE]."""
        sensors = _Sensors(self.spec, _REBUILT).decode(_of_objects(params), features)
        return sensors.reshape(*features.shape[:-1], -1, _REBUILT)


def _with_speeds(
    sight: Sight, readings: jax.Array, memory: jax.Array, is_first: Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Readings [T, B, slots, READINGS] beside their speeds, which of those are known, and memories.

    A speed is 0 where there was no step before.
    """
    flat = readings.reshape(*readings.shape[:2], -1)
    memories = jnp.concatenate([flat, jnp.ones_like(flat[..., :1])], -1)
    before = jnp.concatenate([memory[None], memories[:-1]])
    follows = jnp.broadcast_to((before[..., -1] * ~is_first)[..., None, None], readings.shape)
    units = jnp.concatenate([x.speed_units for x in sight.cameras])
    speeds = (readings - before[..., :-1].reshape(readings.shape)) / units * follows
    speeds = jnp.clip(speeds, -_FASTEST, _FASTEST)
    known = jnp.concatenate([jnp.ones_like(follows), follows], -1)
    return jnp.concatenate([readings, speeds], -1), known, memories


def _of_objects(params: Params) -> Params:
    return params["objects"] | {STATISTICS: params[STATISTICS]}


def _sight(params: Params) -> Sight:
    return params[STATISTICS]["sight"]
