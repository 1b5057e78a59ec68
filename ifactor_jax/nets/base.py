"""The options that every network shares."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp


class Net(nn.Module, kw_only=True):
    """Base of the networks. Parameters are float32 whatever `dtype` is.

    Attributes:
        activation: of hidden dense layers.
        norm: RMS-normalise hidden dense layers before their activation.
        init_scale: weights start uniform, with variance `init_scale / fan_in`.
        dtype: of the matrix products.
    """

    activation: Callable[[jax.Array], jax.Array] = nn.silu
    norm: bool = True
    init_scale: float = 1.0
    dtype: Any = jnp.float32

    @nn.nowrap
    def initializer(self, gain: float = 1.0) -> nn.initializers.Initializer:
        return nn.initializers.variance_scaling(gain * self.init_scale, "fan_in", "uniform")

    @nn.nowrap
    def dense(self, width: int, name: str, gain: float = 1.0) -> nn.Dense:
        return nn.Dense(width, dtype=self.dtype, kernel_init=self.initializer(gain), name=name)

    @nn.nowrap
    def activate(self, x: jax.Array) -> jax.Array:
        """What follows a hidden dense layer. The norm has no gain: the next layer supplies one."""
        if self.norm:
            power = jnp.mean(jnp.square(x.astype(jnp.float32)), -1, keepdims=True)
            x = x * jax.lax.rsqrt(power + 1e-4).astype(x.dtype)
        return self.activation(x)


def to_unit(image: jax.Array, dtype: Any = jnp.float32) -> jax.Array:
    """uint8 pixels as floats in [-0.5, 0.5]. Float pixels are taken to be there already."""
    if jnp.issubdtype(image.dtype, jnp.floating):
        return image.astype(dtype)
    return (image.astype(jnp.float32) * (1 / 255) - 0.5).astype(dtype)


def to_pixels(image: jax.Array) -> jax.Array:
    """The inverse of `to_unit`."""
    return jnp.round(255 * jnp.clip(image + 0.5, 0, 1)).astype(jnp.uint8)
