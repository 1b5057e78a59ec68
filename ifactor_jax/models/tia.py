"""Task Informed Abstractions: a task model and a distractor model that draw one image."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from ..nets import Block, Latent
from ..nets.graph import TIA_GRAPH
from ..nets.rssm import Blocks
from ..records import Array, Batch, Transition
from .base import Metrics, Params, apply
from .blocks import BlockModel, SideTerms, block_features
from .observations import plain_decoder

_DISTRACTOR = 1  # the index of its block


class TIA(BlockModel):
    """Its side learner is an adversary, which predicts the reward from the distractor's state.

    The two models share no parameter, so one sum of their losses gives each its own gradient.
    """

    shared_mask = True

    @property
    def graph(self) -> Sequence[Block]:
        return TIA_GRAPH

    @property
    def side_steps(self) -> int:  # type: ignore[override]
        return self.config.tia.adversary_steps

    @property
    def solo(self) -> nn.Module:
        """Draws the whole image from the distractor, so that it takes in all that it may."""
        return plain_decoder(self.config.model, self.spec, self.options)

    def init_more(self, key: jax.Array, latent: Latent) -> Params:
        return {"solo": self.solo.init(key, block_features(latent, _DISTRACTOR))}

    def init_side(self, key: jax.Array, latent: Latent, batch: Batch) -> Params:
        return self.head.init(key, block_features(latent, _DISTRACTOR))

    def prediction_losses(
        self, params: Params, latent: Latent, steps: Transition, weight: jax.Array, updates: Array
    ) -> Metrics:
        inputs = (block_features(latent, _DISTRACTOR), *self.senses.target(params, steps), weight)
        error = apply(self.solo, params["solo"], *inputs, method="squared_error")
        terms = super().prediction_losses(params, latent, steps, weight, updates)
        return terms | {"solo_image": error / 2}

    def kl_term(self, kl: Blocks) -> jax.Array:
        """Each model has its own free nats, on its mean KL."""
        floored = jnp.maximum(jnp.stack(kl).mean((1, 2)), self.config.model.free_nats)
        return jnp.asarray(self.config.model.betas) @ floored

    def side_terms(
        self, side: Params, latent: Latent, batch: Batch, key: jax.Array, updates: jax.Array
    ) -> SideTerms:
        tia, inputs = self.config.tia, (block_features(latent, _DISTRACTOR), batch.steps.reward)
        weights = {"adversary": -tia.adversary_weight, "solo_image": tia.solo_weight}
        return SideTerms({"adversary": self.side_loss(side, inputs)[0]}, weights, inputs)

    def side_loss(self, side: Params, inputs: Any) -> tuple[jax.Array, Metrics]:
        features, reward = inputs
        return jnp.square(apply(self.head, side, features) - reward).mean() / 2, {}
