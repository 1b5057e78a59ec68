"""CURL (Laskin et al., 2020): two shifts of one stack must find each other in the batch."""

from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from ...agents.base import Compute
from ...config import Config
from ...records import EnvSpec
from .pixel_sac import PixelSAC, Representation, Window, around


def contrastive_loss(queries: jax.Array, keys: jax.Array, form: jax.Array) -> jax.Array:
    """Queries and keys [B, F], and a bilinear form [F, F] -> equation 15."""
    return -jnp.diagonal(nn.log_softmax(queries @ form @ keys.T)).mean()


class Contrast(Representation):
    """The keys are the target encoder's."""

    offsets: ClassVar = (0,)

    @nn.compact
    def __call__(self, window: Window, key: jax.Array) -> jax.Array:
        form = self.param("form", nn.initializers.uniform(1.0), window.features.shape[-1:] * 2)
        return contrastive_loss(window.features, window.targets[0], form)


def make(config: Config, env: EnvSpec, compute: Compute) -> PixelSAC:
    """SAC from pixels, with that loss."""
    return around(Contrast(), config, env, compute)
