"""Dense networks, and the head that predicts reward, continuation or value."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp

from .base import Net


def dense_stack(
    net: Net, x: jax.Array, hidden: Sequence[int], outputs: int, output_gain: float = 1.0
) -> jax.Array:
    """Hidden layers and a linear one, [..., F] -> [..., outputs] float32, in a compact method."""
    leading = x.shape[:-1]
    x = x.reshape(-1, x.shape[-1])
    for index, width in enumerate(hidden):
        x = net.activate(net.dense(width, f"hidden_{index}")(x))
    # bfloat16 would round a value of 150 to a whole number, which is coarser than a reward.
    x = net.dense(outputs, "output", output_gain, jnp.float32)(x)
    return x.reshape(*leading, outputs)


class MLP(Net):
    """[..., F] -> [..., outputs] float32, through hidden layers of the given widths."""

    hidden: Sequence[int]
    outputs: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        return dense_stack(self, x, self.hidden, self.outputs)


class ScalarHead(Net):
    """[..., F] -> [...] float32: a reward, a value, or the logit of continuing.

    Attributes:
        hidden: widths of the hidden layers.
        output_gain: multiplies the last layer's starting variance.
        unit: multiplies the output, so that large targets are in reach of small weights.
    """

    hidden: Sequence[int]
    output_gain: float = 1.0
    unit: float = 1.0

    @nn.compact
    def __call__(self, features: jax.Array) -> jax.Array:
        return self.unit * dense_stack(self, features, self.hidden, 1, self.output_gain)[..., 0]


class TwinHeads(ScalarHead):
    """[..., F] -> [2, ...] float32: two heads with their own weights."""

    @nn.compact
    def __call__(self, features: jax.Array) -> jax.Array:
        options = {
            x: getattr(self, x) for x in ("activation", "norm", "init_scale", "dtype", "ops")
        }
        heads = [ScalarHead(self.hidden, self.output_gain, self.unit, **options) for _ in range(2)]
        return jnp.stack([head(features) for head in heads])
