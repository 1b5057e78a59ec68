"""TIA (Fu et al., 2021): a task model and a distractor model that reconstruct one image.

The two share no parameter, so one sum of their losses gives each its own gradient. That sum is
equation 10.
"""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp

from ..config import Config
from ..method import Compute, EnvSpec, ModelSpec, Objective, WholeImage, WorldModel, WorldModelAgent
from ..method.observe import at_full_size, image_decoder, image_error, image_weight
from ..method.parts import Auxiliary, Forward, Losses, Regulariser, Term, apply
from ..nets.graph import TIA_GRAPH
from ..nets.layered_images import MaskedDecoder
from ..records import Metrics, Params

_DISTRACTOR = 1  # the index of its block
_DISTRACTOR_PARAMETERS = rf"^solo/|/back/|^rssm/.*_{_DISTRACTOR}_(kernel|bias)$"


class SharedMask(WholeImage):
    """Each model draws an image and a logit, and the logits' sum is the mask between the images."""

    @property
    def decoder(self) -> nn.Module:
        front, back = (image_decoder(self.spec, more_channels=1) for _ in range(2))
        return at_full_size(self.spec, MaskedDecoder(front, back, self.spec.policy_size))


@dataclasses.dataclass(frozen=True)
class SoloReconstruction(Regulariser):
    """The distractor model reconstructs the whole image alone, so it takes in all that it may."""

    spec: ModelSpec
    weight: float  # beside that of the joint reconstruction

    @property
    def decoder(self) -> nn.Module:
        return at_full_size(self.spec, image_decoder(self.spec))

    def init(self, key: jax.Array, forward: Forward) -> Params:
        return {"solo": self.decoder.init(key, forward.latent.block(_DISTRACTOR))}

    def losses(self, forward: Forward) -> Losses:
        params, image = forward.params, forward.batch.steps.observation["image"]
        error = image_error(self.decoder, params, "solo", forward.latent.block(_DISTRACTOR), image)
        weight = self.weight * image_weight(self.spec.config, params, image)
        return Losses({"solo_image": Term(error / 2, weight)})


@dataclasses.dataclass(frozen=True)
class RewardAdversary(Auxiliary):
    """A head predicts the reward from the distractor's state, and the model raises its error."""

    head: nn.Module
    weight: float
    steps: int = 1

    def init(self, key: jax.Array, forward: Forward) -> Params:
        return self.head.init(key, forward.latent.block(_DISTRACTOR))

    def losses(self, forward: Forward) -> Losses:
        inputs = (forward.latent.block(_DISTRACTOR), forward.batch.steps.reward)
        error, _ = self.auxiliary_loss(forward.auxiliary_params, inputs)
        return Losses({"adversary": Term(error, -self.weight)}, auxiliary_inputs=inputs)

    def auxiliary_loss(
        self, params: Params, inputs: tuple[jax.Array, jax.Array]
    ) -> tuple[jax.Array, Metrics]:
        features, reward = inputs
        return jnp.square(apply(self.head, params, features) - reward).mean() / 2, {}


def separate_free_nats(spec: ModelSpec, kl: jax.Array) -> jax.Array:
    """KLs [2, T, B] -> their term []. Each model has its own free nats, on its mean KL."""
    return jnp.asarray(spec.config.betas) @ jnp.maximum(kl.mean((1, 2)), spec.config.free_nats)


def make(config: Config, env: EnvSpec, compute: Compute) -> WorldModelAgent:
    """The policy sees only the task model."""
    spec, tia = ModelSpec(config.model, config.net, env, TIA_GRAPH, compute), config.tia
    world = WorldModel.of(spec, image=SharedMask)
    adversary = RewardAdversary(world.heads.net, tia.adversary_weight, tia.adversary_steps)
    objective = Objective.of(config, world, adversary, SoloReconstruction(spec, tia.solo_weight))
    # Under one clip, the adversary's large gradient would scale the task model's down.
    optimizer = objective.optimizer._replace(apart=_DISTRACTOR_PARAMETERS)
    objective = dataclasses.replace(objective, optimizer=optimizer, kl_term=separate_free_nats)
    return WorldModelAgent.of(config, objective)
