"""Flax modules that give each action a matrix. Calling one returns them all, [actions, d, d]."""

import itertools
from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp


class FreeMatrices(nn.Module):
    """Any matrices of side `size`."""

    actions: int
    size: int

    @nn.compact
    def __call__(self) -> jax.Array:
        start = nn.initializers.normal(self.size**-0.5)
        return self.param("entries", start, (self.actions, self.size, self.size))


class MaskedMatrices(nn.Module):
    """Matrices that are the identity outside their factor's block, and the blocks are learned.

    Attributes:
        factors: each action's factor, from 0. Factor k always keeps dimension k.
        size: of the code, at least the number of factors.
    """

    factors: Sequence[int]
    size: int

    def setup(self) -> None:
        count = max(self.factors) + 1
        if self.size < count:
            raise ValueError(f"{count} factors need a size of at least {count}, not {self.size}")
        self.free = FreeMatrices(len(self.factors), self.size)
        self.logits = self.param("logits", nn.initializers.normal(0.01), (count, self.size - count))

    def __call__(self) -> jax.Array:
        # Without the tanh, large entries would make up for a mask that stays soft.
        share, identity = self.shares()[jnp.asarray(self.factors)], jnp.eye(self.size)
        return identity + share[:, :, None] * share[:, None] * (jnp.tanh(self.free()) - identity)

    def shares(self) -> jax.Array:
        """[factors, size]: how far each dimension belongs to each factor."""
        return jnp.hstack([jnp.eye(len(self.logits)), nn.softmax(self.logits, 0)])

    def entropies(self) -> jax.Array:
        """Of the shares of each dimension that is free to choose, in nats."""
        return -(nn.softmax(self.logits, 0) * nn.log_softmax(self.logits, 0)).sum(0)


class PlaneRotations(nn.Module):
    """Products of one rotation in each plane of two coordinates."""

    actions: int
    size: int

    def setup(self) -> None:
        shape = (self.actions, self.size * (self.size - 1) // 2)
        self.angles = self.param("angles", nn.initializers.normal(0.1), shape)

    def __call__(self) -> jax.Array:
        identity = jnp.eye(self.size)
        first, second = identity[jnp.array(list(itertools.combinations(range(self.size), 2))).T]
        plane = first[:, :, None] * first[:, None] + second[:, :, None] * second[:, None]
        turn = second[:, :, None] * first[:, None] - first[:, :, None] * second[:, None]
        angles = self.angles.T[..., None, None]
        factors = (
            identity + (jnp.cos(angles) - 1) * plane[:, None] + jnp.sin(angles) * turn[:, None]
        )
        while len(factors) > 1:  # neighbours in pairs, since a long chain is slow to compile
            even = len(factors) // 2 * 2
            factors = jnp.concatenate([factors[:even:2] @ factors[1:even:2], factors[even:]])
        return factors[0]

    def entanglement(self) -> jax.Array:
        """The mean squared angle, without each action's largest."""
        squares = jnp.square(self.angles)
        return (squares.sum(1) - squares.max(1)).mean() / squares.shape[1]


class GivenMatrices(nn.Module):
    """Matrices that are not learned. They are nested tuples, so that the module can be hashed."""

    values: Sequence[Sequence[Sequence[float]]]

    @property
    def size(self) -> int:
        return len(self.values[0])

    def __call__(self) -> jax.Array:
        return jnp.asarray(self.values, jnp.float32)
