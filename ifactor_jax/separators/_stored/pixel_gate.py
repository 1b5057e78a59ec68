"""The pixel gate: what depends on the background is set aside, unless it matters.

scenes.py finds those pixels, and colour_groups.py the ones among them that must be taken back.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from ...common.optimisation import STATISTICS
from ...method import Evidence, Forward, LayeredImage, Layers, Losses
from ...method.infer import Heads
from ...nets.base import mean_frame, to_unit
from ...records import Array, Metrics, Params
from . import colour_groups, scenes
from .colour_groups import STEPS, Correlations, Outcomes

_MEMORY = 1000  # updates that the statistics reach back
_SCENES_FROM = 100  # updates before the counts are trusted
_EVIDENCE_FROM = 500  # the same for the evidence, which needs a trained reward head
_LASTING = 200  # updates in a row in which a group must tell the reward, as chance seldom does

# The gate closes only if what it sets aside has these shares of the image's area and variance.
# Where there is no such background the scenes follow the task's own objects, which would be lost.
# Each pair is the limit for closing and the one for reopening, so that it does not flip to and fro.
_BACKGROUND_AREA, _BACKGROUND_VARIANCE = (0.2, 0.1), (0.8, 0.5)
_ASIDE_MARGIN = (1.0, 1.5)  # see `Correlations.agent_is_aside`
# If less of the area passes, and it does not tell the action, then the policy would be blind.
_LEAST_AREA, _KEPT_MARGIN = (0.02, 0.01), (1.5, 1.0)


class PixelGate(NamedTuple):
    """All that is known of one camera's pixels."""

    counts: scenes.Scenes
    verdicts: scenes.Verdicts
    evidence: Correlations
    tells_action: jax.Array  # [GROUPS] bool
    told_reward: jax.Array  # [GROUPS] int32: for how many updates in a row, up to `_LASTING`
    aside: jax.Array  # [2]: the shares of the area and of the variance that it would set aside
    closed: jax.Array  # [] bool: an open gate lets every pixel pass

    @classmethod
    def open(cls, action_size: int, context_size: int) -> Self:
        """The gate before any batch."""
        counts, none = scenes.Scenes.empty(), jnp.zeros(colour_groups.GROUPS, bool)
        nothing, never = Correlations.empty(action_size, context_size), none.astype(jnp.int32)
        return cls(counts, scenes.judge(counts), nothing, none, never, jnp.zeros(2), none[0])

    @property
    def tells_reward(self) -> jax.Array:
        """[GROUPS] bool. It stays set, since taking a group back ends the error that showed it."""
        return self.told_reward >= _LASTING

    def keeps(self, images: jax.Array) -> jax.Array:
        """uint8 images [..., H, W, 3] -> [..., H, W] bool: what passes if the gate is closed."""
        return self._keeps(images, self.tells_action | self.tells_reward)

    @jax.jit  # so that XLA sees one computation in the encoder's call and in the decoder's
    def passed(self, images: jax.Array) -> jax.Array:
        """uint8 images [..., H, W, 3], black where the gate stops them."""
        groups = self.tells_action | self.tells_reward | ~self.closed
        return images * self._keeps(images, groups)[..., None]

    def metrics(self) -> Metrics:
        """What the logs show of it."""
        return {
            "gate/closed": self.closed.astype(float),
            "gate/background_area": self.aside[0],
            "gate/background_variance": self.aside[1],
            "gate/taken_back_for_action": self.tells_action.sum(dtype=float),
            "gate/taken_back_for_reward": self.tells_reward.sum(dtype=float),
        }

    def update(self, frames: jax.Array, outcomes: Outcomes, updates: Array) -> Self:
        """The gate after the consecutive `frames` [STEPS, B, H, W, 3], and their `outcomes`."""
        # The first batches, which were judged by poor scenes, soon lose their weight.
        rate = jnp.maximum(4 / (updates + 4), 1 / _MEMORY)
        ends = jnp.concatenate([frames[0], frames[-1]])
        counts = scenes.count(self.counts, self.verdicts, ends, rate)
        aside = self.aside + rate * (self._shares_aside(frames[0]) - self.aside)

        unkept = ~scenes.kept(self.verdicts, frames)
        gathered = colour_groups.gather(self.evidence, frames, unkept, outcomes, rate)
        tested = updates >= _EVIDENCE_FROM
        told = jnp.where(gathered.tells_reward() & tested & self.closed, self.told_reward + 1, 0)

        has_background = (
            (aside[0] > self._limit(_BACKGROUND_AREA))
            & (aside[1] > self._limit(_BACKGROUND_VARIANCE))
            & (updates >= _SCENES_FROM)
        )
        passes_little = 1 - aside[0] < self._limit(_LEAST_AREA)
        blinds = passes_little & ~gathered.agent_is_kept(self._limit(_KEPT_MARGIN))
        hides_agent = blinds | gathered.agent_is_aside(self._limit(_ASIDE_MARGIN))
        return type(self)(
            counts=counts,
            verdicts=scenes.judge(counts),
            evidence=gathered,
            tells_action=gathered.tells_action() & tested,
            told_reward=jnp.where(self.tells_reward, _LASTING, told),
            aside=aside,
            closed=has_background & ~(tested & hides_agent),
        )

    def _limit(self, limits: tuple[float, float]) -> jax.Array:
        closing, reopening = limits
        return jnp.where(self.closed, reopening, closing)

    def _keeps(self, images: jax.Array, groups: jax.Array) -> jax.Array:
        """What the scenes keep, and every colour of `groups` [GROUPS] bool."""
        colours = jnp.where(scenes.by_colour(groups), scenes.KEPT, self.verdicts.colours)
        return scenes.kept(self.verdicts._replace(colours=colours), images)

    def _shares_aside(self, frames: jax.Array) -> jax.Array:
        """[2]: those of the area and of the variance, in `frames` [B, H, W, 3]."""
        pixels, dropped = to_unit(frames).reshape(len(frames), -1), ~self.keeps(frames)
        # A CPU sums over a last axis of 3 far more slowly than it adds three arrays.
        squares = jnp.square(pixels - mean_frame(pixels)).reshape(frames.shape)
        squares = squares[..., 0] + squares[..., 1] + squares[..., 2]
        return jnp.stack([dropped.mean(), jnp.sum(squares * dropped) / (squares.sum() + 1e-12)])


class GatedImage(LayeredImage):
    """The front layer is what passes. It adds the statistic `pixel_gates`, one for each camera."""

    def init(self, keys: jax.Array, x: jax.Array, features: jax.Array) -> Params:
        actions = self.spec.env.action_size
        context = actions + sum(self.spec.config.z_sizes[: self.spec.rewarding])
        gates = [PixelGate.open(actions, context) for _ in _cameras(x)]
        return super().init(keys, x, features) | {STATISTICS: {"pixel_gates": gates}}

    @jax.named_scope("separate")
    def cut(self, params: Params, image: jax.Array) -> Layers:
        passed = jnp.concatenate(list(map(PixelGate.passed, _gates(params), _cameras(image))), -1)
        return Layers(passed, image - passed)

    def losses(self, forward: Forward) -> Losses:
        image = forward.batch.steps.observation["image"]
        times = np.maximum(np.arange(len(image) - STEPS, len(image)), 0)
        with jax.named_scope("separate"):
            cameras = zip(_gates(forward.params), _cameras(image[times]), strict=True)
            outcomes = self._outcomes(forward)
            gates = [gate.update(frames, outcomes, forward.updates) for gate, frames in cameras]
        metrics = jax.tree.map(lambda *xs: sum(xs) / len(xs), *(gate.metrics() for gate in gates))
        return Losses(super().losses(forward).terms, metrics, {"pixel_gates": gates})

    def evidence(self, params: Params) -> Evidence:
        verdicts = [
            f"sets aside {gate.aside[0]:.0%} of the area" if gate.closed else "lets all pixels pass"
            for gate in _gates(params)
        ]
        return Evidence(f"The pixel gate {', and for the next camera '.join(verdicts)}.")

    def _outcomes(self, forward: Forward) -> Outcomes:
        steps = forward.batch.steps
        latent = forward.latent.first(self.spec.rewarding)
        error = steps.reward - Heads(self.spec).observed_reward(forward.params, latent)
        context = jnp.concatenate([steps.action, *latent.z], -1)
        context = (context[-1] - context.mean((0, 1))) / (context.std((0, 1)) + 1e-6)
        valid = ~steps.is_first[1 - STEPS :].any(0)
        outcomes = Outcomes(steps.action[-1], error[-1], steps.reward.var(), context, valid)
        return jax.lax.stop_gradient(outcomes)  # the gates' tests are no part of the loss


def _gates(params: Params) -> list[PixelGate]:
    return params[STATISTICS]["pixel_gates"]


def _cameras(image: jax.Array) -> list[jax.Array]:
    return jnp.split(image, image.shape[-1] // 3, -1)
