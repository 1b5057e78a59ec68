"""DBC (Zhang et al., 2021): features lie as far apart as their rewards and their futures do."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from ...agents.base import Compute
from ...config import Config
from ...records import EnvSpec
from .pixel_sac import PixelSAC, Representation, Window, around

_BISIMULATION_WEIGHT = 0.5
_STD_RANGE = (1e-4, 10.0)


def bisimulation_error(
    features: jax.Array,
    reward: jax.Array,
    mean: jax.Array,
    std: jax.Array,
    other: jax.Array,
    discount: float,
) -> jax.Array:
    """[B]: the first term of equation 16, between each row and row `other`.

    `mean` and `std` [B, F] are those of the predicted next features, and get no gradient.
    """
    futures = jnp.hypot(*(jax.lax.stop_gradient(x - x[other]) for x in (mean, std)))
    wanted = optax.huber_loss(reward, reward[other])[:, None] + discount * futures
    return jnp.square(optax.huber_loss(features, features[other]) - wanted).mean(-1)


def prediction_error(mean: jax.Array, std: jax.Array, following: jax.Array) -> jax.Array:
    """[B]: -log p of the next features [B, F] per coordinate, without its constant."""
    return jnp.mean(jnp.square((mean - following) / std) / 2 + jnp.log(std), -1)


class Bisimulation(Representation):
    """With a model of the next features, and of the reward given those."""

    hidden: int
    discount: float

    @nn.compact
    def __call__(self, window: Window, key: jax.Array) -> jax.Array:
        features, reward, valid = window.features, window.rewards[0], window.valid
        noise_key, pair_key = jax.random.split(key)
        inputs = jnp.concatenate([features, window.actions[0]], -1)
        mean, std = jnp.split(self._network(inputs, 2 * features.shape[-1], "dynamics"), 2, -1)
        std = _STD_RANGE[0] + (_STD_RANGE[1] - _STD_RANGE[0]) * nn.sigmoid(std)
        sample = mean + std * jax.random.normal(noise_key, mean.shape)
        errors = prediction_error(mean, std, window.targets[1])
        errors += jnp.square(self._network(sample, 1, "reward")[:, 0] - reward)

        other = jax.random.permutation(pair_key, len(features))
        apart = bisimulation_error(features, reward, mean, std, other, self.discount)
        return jnp.mean(valid * (errors + _BISIMULATION_WEIGHT * valid[other] * apart))

    @nn.nowrap
    def _network(self, x: jax.Array, outputs: int, name: str) -> jax.Array:
        x = nn.LayerNorm(name=f"{name}_norm")(nn.Dense(self.hidden, name=f"{name}_hidden")(x))
        return nn.Dense(outputs, name=f"{name}_output")(nn.relu(x))


def make(config: Config, env: EnvSpec, compute: Compute) -> PixelSAC:
    """SAC from pixels, with that loss."""
    loss = Bisimulation(config.model_free.hidden, config.policy.discount)
    return around(loss, config, env, compute)
