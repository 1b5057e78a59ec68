"""The options that every network shares."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from .ops import Ops


class Net(nn.Module, kw_only=True):
    """Base of the networks. Parameters are float32 whatever `dtype` is.

    Attributes:
        activation: of hidden dense layers.
        norm: RMS-normalise hidden dense layers before their activation.
        init_scale: weights start uniform, with variance `init_scale / fan_in`.
        dtype: of the matmuls.
        ops: how its costly operations are computed.
    """

    activation: Callable[[jax.Array], jax.Array] = nn.silu
    norm: bool = True
    init_scale: float = 1.0
    dtype: Any = jnp.float32
    ops: Ops = Ops()

    @nn.nowrap
    def initializer(self, gain: float = 1.0) -> nn.initializers.Initializer:
        return nn.initializers.variance_scaling(gain * self.init_scale, "fan_in", "uniform")

    @nn.nowrap
    def dense(self, width: int, name: str, gain: float = 1.0, dtype: Any = None) -> nn.Dense:
        """A layer with float32 output. Only its matmul is in `dtype`, or else in the net's.

        A bias added in bfloat16 would have its gradient summed in bfloat16, which saturates.
        """
        dtype = dtype or self.dtype

        def matmul(x: jax.Array, kernel: jax.Array, *args: Any, **kwargs: Any) -> jax.Array:
            y = jax.lax.dot_general(x.astype(dtype), kernel.astype(dtype), *args, **kwargs)
            return y.astype(jnp.float32)

        return nn.Dense(width, kernel_init=self.initializer(gain), dot_general=matmul, name=name)

    @nn.nowrap
    def activate(self, x: jax.Array) -> jax.Array:
        """What follows a hidden dense layer."""
        return self.activation(self.normalise(x))

    @nn.nowrap
    def normalise(self, x: jax.Array) -> jax.Array:
        """The norm has no gain: the next layer supplies one."""
        if not self.norm:
            return x
        return x * rms_scale(jnp.mean(jnp.square(x), -1, keepdims=True))


@jax.custom_jvp
def elu(x: jax.Array) -> jax.Array:
    """`jax.nn.elu`, whose slope is read from its output in place of a second exponential."""
    return jnp.where(x > 0, x, jnp.exp(jnp.minimum(x, 0)) - 1)


elu.defjvps(lambda tangent, y, _: tangent * jnp.minimum(y + 1, 1))

ACTIVATIONS = {"relu": nn.relu, "elu": elu, "silu": nn.silu}


def rms_scale(mean_square: jax.Array) -> jax.Array:
    """The factor of the RMS norm."""
    return jax.lax.rsqrt(mean_square + 1e-4)


def cut(x: jax.Array, sizes: Sequence[int], axis: int = -1) -> tuple[jax.Array, ...]:
    """Splits an axis of `x` into parts of those sizes."""
    return tuple(jnp.split(x, list(itertools.accumulate(sizes))[:-1], axis))


def cpu_barrier(x: jax.Array) -> jax.Array:
    """`x`, which a CPU must compute apart: fused with what follows, it goes a number at a time."""
    return jax.lax.platform_dependent(x, cpu=jax.lax.optimization_barrier, default=lambda x: x)


def mean_frame(frames: jax.Array) -> jax.Array:
    """`frames.mean(0)`, which as a reduction takes a CPU ten times as long."""
    shares = jnp.full(len(frames), 1 / len(frames))
    return jnp.tensordot(shares, frames, 1, precision="highest")


def to_unit(image: jax.Array) -> jax.Array:
    """uint8 pixels as float32 in [-0.5, 0.5]. Float pixels are taken to be there already."""
    if jnp.issubdtype(image.dtype, jnp.floating):
        return image.astype(jnp.float32)
    return levels_to_unit(image.astype(jnp.float32))


def levels_to_unit(levels: jax.Array) -> jax.Array:
    """Floats in [0, 255] as floats in [-0.5, 0.5]."""
    return levels * (1 / 255) - 0.5


def frame_weights(weight: jax.Array | None, leading: Sequence[int]) -> jax.Array:
    """[N]: the weights of frames with those leading axes. By default they give the mean."""
    return jnp.broadcast_to(1 / math.prod(leading) if weight is None else weight, leading).ravel()


def to_pixels(image: jax.Array) -> jax.Array:
    """The inverse of `to_unit`."""
    return jnp.round(255 * jnp.clip(image + 0.5, 0, 1)).astype(jnp.uint8)
