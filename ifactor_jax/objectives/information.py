"""The Donsker-Varadhan bound on mutual information, over the valid rows of a batch."""

from collections.abc import Sequence
from typing import NamedTuple

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp

from ..nets.base import Net
from ..nets.mlp import dense_stack

_LIMIT = 10.0  # of a score, so that no outlier can dominate the mean of their exponentials


class Pairs(NamedTuple):
    """The rows of one estimate."""

    x: jax.Array  # [2, N, X]: each row's own x, then its partner's
    y: jax.Array  # [N, Y]
    valid: jax.Array  # [N] bool

    @classmethod
    def of(cls, x: jax.Array, y: jax.Array, valid: jax.Array, order: jax.Array) -> "Pairs":
        """Rows x [N, X] and y [N, Y], with the `partners` that a random `order` gives them."""
        return cls(jnp.stack([x, jnp.asarray(x)[partners(order, valid)]]), y, valid)


class MICritic(Net):
    """`Pairs` -> the bound [] that its scores give (MINE). `hidden` are its layers' widths."""

    hidden: Sequence[int]

    @nn.compact
    def __call__(self, pairs: Pairs) -> jax.Array:
        # A row and its partner share y, whose part of the first layer is so computed once.
        joint = self.dense(self.hidden[0], "x")(pairs.x) + self.dense(self.hidden[0], "y")(pairs.y)
        scores = dense_stack(self, self.activate(joint), self.hidden[1:], 1)[..., 0]
        paired, shuffled = _LIMIT * jnp.tanh(scores / _LIMIT)
        return dv_bound(paired, shuffled, pairs.valid)

    @nn.nowrap
    def activate(self, x: jax.Array) -> jax.Array:
        return nn.relu(x)


def dv_bound(paired: jax.Array, shuffled: jax.Array, valid: jax.Array) -> jax.Array:
    """mean(paired) - log mean(exp(shuffled)) in nats, or 0 if no row is valid.

    This is equation 6 of docs/method.md (Belghazi et al., 2018).

    Args:
        paired, shuffled: [N] critic scores of true pairs, and of pairs from different rows.
        valid: [N] bool.
    """
    chex.assert_rank(valid, 1)
    chex.assert_equal_shape([paired, shuffled, valid])
    rows = valid | ~valid.any()  # keeps the unused value, and so the gradient, finite
    log_mean = jax.nn.logsumexp(shuffled.astype(jnp.float32), where=rows) - jnp.log(rows.sum())
    return jnp.where(valid.any(), jnp.mean(paired.astype(jnp.float32), where=rows) - log_mean, 0.0)


class MIEstimator(nn.Module):
    """Rows x [N, X] and y [N, Y] -> a lower bound [] on I(x; y), in nats.

    Train its parameters to raise the bound. `key` shuffles the pairs, and `valid` [N] leaves rows
    out. Each batch is standardised, so any units will do. On rows that it has trained on, the bound
    may exceed the truth: `mutual_information` measures, and this is for losses.

    Attributes:
        hidden: widths of the critic's hidden layers.
    """

    hidden: Sequence[int] = (128, 128, 128)

    @nn.compact
    def __call__(
        self, x: jax.Array, y: jax.Array, key: jax.Array, valid: jax.Array | None = None
    ) -> jax.Array:
        chex.assert_rank([x, y], 2)
        valid = jnp.ones(len(x), bool) if valid is None else valid
        x, y = (jax.vmap(standardise, (1, None, None), 1)(own, valid, 1e-20) for own in (x, y))
        pairs = Pairs.of(x, y, valid, jax.random.permutation(key, len(x)))
        return MICritic(self.hidden, name="critic")(pairs)


def partners(order: jax.Array, valid: jax.Array) -> jax.Array:
    """[N] indices that give each valid row another valid row, and each exactly once.

    Args:
        order: a random permutation of N; a row's partner is the next valid row in it.
    """
    ranked = order[jnp.argsort(~jnp.asarray(valid)[order], stable=True)]
    following = (jnp.arange(len(order)) + 1) % jnp.maximum(valid.sum(), 1)
    return jnp.zeros_like(order).at[ranked].set(ranked[following])


def standardise(x: jax.Array, valid: jax.Array, least: float = 1e-8) -> jax.Array:
    """[N] with mean 0 and variance 1 over the valid rows, and 0 in the others.

    `least` is added to the variance.
    """
    count = jnp.maximum(valid.sum(), 1)
    centred = jnp.where(valid, x - jnp.sum(x, where=valid) / count, 0.0)
    return centred * jax.lax.rsqrt(jnp.square(centred).sum() / count + least)
