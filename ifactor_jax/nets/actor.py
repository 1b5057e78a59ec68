"""The actor, and its distributions: three over actions in [-1, 1], and one over one-hot actions."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import distrax
import flax.linen as nn
import jax
import jax.numpy as jnp

from .base import Net
from .mlp import dense_stack


class TanhNormal(NamedTuple):
    """tanh(u), u ~ N(mean, std). Densities are computed from u, since tanh saturates."""

    mean: jax.Array  # [..., A]
    std: jax.Array  # [..., A]

    def sample(self, noise: jax.Array) -> jax.Array:
        """The action for standard normal `noise` [..., A]; differentiable."""
        return jnp.tanh(self.mean + self.std * noise)

    def log_prob(self, noise: jax.Array) -> jax.Array:
        """[...]: the log-density of `sample(noise)`."""
        u = self.mean + self.std * noise
        squash = distrax.Tanh().forward_log_det_jacobian(u)
        return (distrax.Normal(self.mean, self.std).log_prob(u) - squash).sum(-1)

    def entropy(self, noise: jax.Array) -> jax.Array:
        """[...]: a one-sample estimate."""
        return -self.log_prob(noise)

    def best(self, key: jax.Array) -> jax.Array:
        """[..., A]: the likeliest of 100 samples, since the mode has no closed form."""
        noise = jax.random.normal(key, (100, *self.mean.shape), jnp.float32)
        likeliest = self.log_prob(noise).argmax(0)[None, ..., None]
        return self.sample(jnp.take_along_axis(noise, likeliest, 0)[0])


class ClippedNormal(NamedTuple):
    """clip(u, -1, 1), u ~ N(mean, std)."""

    mean: jax.Array  # [..., A]
    std: jax.Array  # [..., A]

    def sample(self, noise: jax.Array) -> jax.Array:
        """The action for standard normal `noise` [..., A]; differentiable."""
        u = self.mean + self.std * noise
        # The gradient ignores the clip, so that a saturated action can still be moved.
        return jax.lax.stop_gradient(jnp.clip(u, -1, 1)) + (u - jax.lax.stop_gradient(u))

    def entropy(self, noise: jax.Array) -> jax.Array:
        """[...]: that of u, which needs no sample."""
        return distrax.Normal(self.mean, self.std).entropy().sum(-1)

    def best(self, key: jax.Array) -> jax.Array:
        """The mode [..., A]."""
        return self.mean


class CensoredNormal(ClippedNormal):
    """The same distribution, whose std gets its true gradient.

    Noise can only pull a saturated action back from its limit. A gradient that ignores the clip
    misses that cost, so the std stays large, and the mode acts as no training episode did.
    """

    def sample(self, noise: jax.Array) -> jax.Array:
        """The action for standard normal `noise` [..., A]; differentiable."""
        u = self.mean + self.std * noise
        moved = self.mean + self.std * noise * (jnp.abs(u) < 1)
        return jax.lax.stop_gradient(jnp.clip(u, -1, 1)) + (moved - jax.lax.stop_gradient(moved))


class Categorical(NamedTuple):
    """One-hot actions. It takes the same standard normal noise as the other two."""

    logits: jax.Array  # [..., A]

    def sample(self, noise: jax.Array) -> jax.Array:
        """The action for standard normal `noise` [..., A]. It has no gradient."""
        gumbel = -jnp.log(-jax.scipy.special.log_ndtr(noise))
        return jax.nn.one_hot(jnp.argmax(self.logits + gumbel, -1), self.logits.shape[-1])

    def log_prob(self, noise: jax.Array) -> jax.Array:
        """[...]: the log-probability of `sample(noise)`."""
        return jnp.sum(self.sample(noise) * nn.log_softmax(self.logits), -1)

    def entropy(self, noise: jax.Array) -> jax.Array:
        """[...]: exact."""
        return distrax.Categorical(self.logits).entropy()

    def best(self, key: jax.Array) -> jax.Array:
        """The mode [..., A]."""
        return jax.nn.one_hot(self.logits.argmax(-1), self.logits.shape[-1])


Distribution = TanhNormal | ClippedNormal | Categorical
_CLIPPED = {"clipped_normal": ClippedNormal, "censored_normal": CensoredNormal}


class Actor(Net):
    """Features [..., F] -> a distribution over actions [..., A].

    Attributes:
        hidden: widths of the hidden layers.
        action_size: A.
        distribution: "clipped_normal", with a mean in (-1, 1) and a std in (min_std, 1);
            "censored_normal", the same with the true gradient for the std;
            the paper's "tanh_normal", with a mean in (-5, 5) and a std that starts near 5; or
            "categorical".
        min_std: the floor of the standard deviation.
        output_gain: multiplies the last layer's starting variance.
    """

    hidden: Sequence[int]
    action_size: int
    distribution: str = "clipped_normal"
    min_std: float = 0.1
    output_gain: float = 1.0

    @nn.compact
    def __call__(self, features: jax.Array) -> Distribution:
        if self.distribution == "categorical":
            return Categorical(
                dense_stack(self, features, self.hidden, self.action_size, self.output_gain)
            )
        output = dense_stack(self, features, self.hidden, 2 * self.action_size, self.output_gain)
        mean, std = jnp.split(output, 2, -1)
        if self.distribution == "tanh_normal":
            std = nn.softplus(std + math.log(math.expm1(5))) + self.min_std
            return TanhNormal(5 * jnp.tanh(mean / 5), std)
        if self.distribution in _CLIPPED:
            std = self.min_std + (1 - self.min_std) * nn.sigmoid(std + 2)
            return _CLIPPED[self.distribution](jnp.tanh(mean), std)
        raise ValueError(
            "distribution is tanh_normal, clipped_normal, censored_normal or categorical: "
            f"{self.distribution!r}"
        )
