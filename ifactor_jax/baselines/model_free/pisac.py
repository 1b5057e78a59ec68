"""PI-SAC (Lee et al., 2020): features keep what predicts the future, and little else."""

import math
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from ...agents.base import Compute
from ...config import Config
from ...nets import MLP
from ...records import EnvSpec
from .pixel_sac import PixelSAC, Representation, Window, around

_AHEAD = 3  # steps from the present to the future
_COMPRESSION, _LATER = 0.01, 0.6  # the weights of the residual information, and of its later form


def bottleneck_loss(
    sample: jax.Array, forward: jax.Array, backward: jax.Array, later: jax.Array
) -> jax.Array:
    """[B]: equation 17, for a sample and three unit Gaussians' means, [B, Z]."""

    def log_density(mean: jax.Array, z: jax.Array = sample) -> jax.Array:
        return -jnp.square(z - mean).sum(-1) / 2  # every constant cancels

    own = log_density(forward)
    residual = own - log_density(backward) + _LATER * (own - log_density(later))
    contrast = jnp.diagonal(nn.log_softmax(log_density(backward, sample[:, None])))
    return _COMPRESSION * residual - contrast - math.log(len(sample))


class PredictiveInformation(Representation):
    """One network reads the present and the coming actions, another the future and its rewards."""

    hidden: int
    offsets: ClassVar = (_AHEAD, _AHEAD + 1)
    critic_weight: ClassVar = 0.5

    @nn.compact
    def __call__(self, window: Window, key: jax.Array) -> jax.Array:
        size = window.features.shape[-1]
        ahead, behind = (self._network(size, name) for name in ("forward", "backward"))
        forward = ahead(jnp.concatenate([window.features, *window.actions[:_AHEAD]], -1))
        backward, later = (
            behind(jnp.concatenate([window.targets[x], window.rewards[x - _AHEAD : x].T], -1))
            for x in self.offsets
        )
        sample = forward + jax.random.normal(key, forward.shape)
        return jnp.mean(window.valid * bottleneck_loss(sample, forward, backward, later))

    @nn.nowrap
    def _network(self, size: int, name: str) -> nn.Module:
        """It ends in a batch norm, which needs no running statistics since it never acts."""
        dense = MLP((self.hidden,) * 2, size, activation=nn.relu, norm=False, name=name)
        return nn.Sequential([dense, nn.LayerNorm(reduction_axes=0, name=f"{name}_norm")])


def make(config: Config, env: EnvSpec, compute: Compute) -> PixelSAC:
    """SAC from pixels, with that loss."""
    return around(PredictiveInformation(config.model_free.hidden), config, env, compute)
