"""TIA (Fu et al., 2021): a task model and a distractor model that reconstruct one image.

The two share no parameter, so one sum of their losses gives each its own gradient. That sum is
equation 10 of docs/method.md.
"""

import dataclasses
import functools

import flax.linen as nn
import jax
import jax.numpy as jnp

from ..config import Config
from ..config.learning import ModelConfig
from ..models import (
    Auxiliary,
    Forward,
    Heads,
    Losses,
    ModelSpec,
    Regulariser,
    Term,
    WorldModel,
    apply,
    make_rssm,
    observation_model,
)
from ..models.observation import masked
from ..models.observation.image import image_weight, squared_error
from ..models.observation.networks import at_full_size, image_decoder
from ..nets.graph import TIA_GRAPH
from ..records import EnvSpec, Metrics, Params
from .base import Compute
from .dreamer import Dreamer, model_spec

_DISTRACTOR = 1  # the index of its block
_DISTRACTOR_PARAMETERS = rf"^solo/|/back/|^rssm/.*_{_DISTRACTOR}_(kernel|bias)$"


@dataclasses.dataclass(frozen=True)
class SoloReconstruction(Regulariser):
    """The distractor model reconstructs the whole image alone, so it takes in all that it may."""

    decoder: nn.Module
    weight: float  # beside that of the joint reconstruction
    config: ModelConfig

    def init(self, key: jax.Array, forward: Forward) -> Params:
        return {"solo": self.decoder.init(key, forward.latent.block(_DISTRACTOR))}

    def losses(self, forward: Forward) -> Losses:
        features, image = (
            forward.latent.block(_DISTRACTOR),
            forward.batch.steps.observation["image"],
        )
        error = squared_error(self.decoder, forward.params, "solo", features, image)
        weight = self.weight * image_weight(self.config, forward.params, image)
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


def make(config: Config, env: EnvSpec, compute: Compute) -> Dreamer:
    """The policy sees only the task model."""
    spec, tia = model_spec(config, env, TIA_GRAPH, compute), config.tia
    solo = at_full_size(spec, image_decoder(spec))
    world = WorldModel(
        spec,
        rssm=make_rssm(spec, compute.merged),
        observation=observation_model(spec, functools.partial(masked.make, shared_mask=True)),
        heads=Heads(spec),
        kl_term=separate_free_nats,
        regularisers=(SoloReconstruction(solo, tia.solo_weight, config.model),),
        auxiliary=RewardAdversary(Heads(spec).net, tia.adversary_weight, tia.adversary_steps),
    )
    agent = Dreamer.around(world, config)
    # Under one clip, the adversary's large gradient would scale the task model's down.
    optimizer = agent.world_optimizer._replace(apart=_DISTRACTOR_PARAMETERS)
    return dataclasses.replace(agent, world_optimizer=optimizer)
