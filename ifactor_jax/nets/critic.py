"""The critic of a mutual-information estimate (MINE)."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp

from .base import Net
from .mlp import dense_stack


class MICritic(Net):
    """Scores pairs: x [..., N, X] and y [N, Y] -> [..., N] float32.

    Leading axes of x share one y, whose part of the first layer is computed once. Stack the
    paired and the shuffled x there.

    Attributes:
        hidden: widths of the hidden layers.
        limit: scores stay within ±limit, so that no outlier can dominate the mean of their
            exponentials.
    """

    hidden: Sequence[int] = (128, 128, 128)
    limit: float = 10.0

    @nn.compact
    def __call__(self, x: jax.Array, y: jax.Array) -> jax.Array:
        joint = self.dense(self.hidden[0], "x")(x) + self.dense(self.hidden[0], "y")(y)
        score = dense_stack(self, self.activate(joint), self.hidden[1:], 1)[..., 0]
        return self.limit * jnp.tanh(score / self.limit)
