"""IFactor's four mutual informations, each estimated by its own critic.

    I1 = I(R_t ; z_t of rewarding blocks,    a_{t-1}, a_t, rewarding state at t-1)
    I2 = I(R_t ; z_t of the other blocks,    a_{t-1}, a_t, rewarding state at t-1)
    I3 = I(a_{t-1} ; z_t of controllable blocks,  whole state at t-1)
    I4 = I(a_{t-1} ; z_t of the other blocks,     whole state at t-1)

At step t a critic sees z alone: a controllable block's h is a function of the action by
construction, which would make I3 large without any learning.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp

from ..nets import IFACTOR_GRAPH, Block, Latent
from ..nets.graph import rewarding_count
from ..records import Batch, Transition
from .information import MICritic, Pairs, standardise

MI_NAMES = ("reward_relevant", "reward_irrelevant", "action_controllable", "action_uncontrollable")


class Question(NamedTuple):
    """The rows of one term: what does the evidence tell of the target, beside the context?"""

    target: jax.Array  # [N, X], of a size near 1
    evidence: jax.Array  # [N, Y]
    context: jax.Array  # [N, C]
    valid: jax.Array  # [N] bool


def mi_questions(graph: Sequence[Block], latent: Latent, batch: Batch) -> tuple[Question, ...]:
    """Those of I1 .. I4, with a row for each step of a batch [T, B, ...] but the first."""

    def rows(x: jax.Array) -> jax.Array:
        return x.reshape(-1, *x.shape[2:])

    def z_of(chosen: Callable[[Block], bool]) -> jax.Array:
        zs = [rows(z[1:]) for z, block in zip(latent.z, graph, strict=True) if chosen(block)]
        return jnp.concatenate([action[:, :0], *zs], -1)  # a graph may have no such block

    steps = batch.steps
    # The earlier state is a condition: the model may not gain by changing it.
    before = jax.lax.stop_gradient(jax.tree.map(lambda x: rows(x[:-1]), latent))
    action = rows(steps.action[1:])
    next_action = jnp.concatenate([steps.action[2:], jnp.zeros_like(steps.action[:1])])
    next_action = rows(jnp.where(steps.is_last[1:, :, None], 0.0, next_action))
    same_episode = ~rows(steps.is_first[1:])
    if batch.is_unseen is not None:
        same_episode &= ~rows(batch.is_unseen[1:])
    return_known = same_episode & rows(batch.returns_known[1:])
    returns = standardise(rows(batch.returns[1:]), return_known)[:, None]
    rewarding_before = before.first(rewarding_count(graph)).features()
    context = jnp.concatenate([action, next_action, rewarding_before], -1)
    state = before.features()
    return (
        Question(returns, z_of(lambda block: block.rewarding), context, return_known),
        Question(returns, z_of(lambda block: not block.rewarding), context, return_known),
        Question(action, z_of(lambda block: block.controllable), state, same_episode),
        Question(action, z_of(lambda block: not block.controllable), state, same_episode),
    )


def mi_pairs(
    graph: Sequence[Block], latent: Latent, batch: Batch, key: jax.Array
) -> tuple[Pairs, ...]:
    """The rows of I1 .. I4, each beside a partner that `key` draws."""
    asked = mi_questions(graph, latent, batch)
    order = jax.random.permutation(key, len(asked[0].target))
    return tuple(
        Pairs.of(x.target, jnp.hstack([x.evidence, x.context]), x.valid, order) for x in asked
    )


class MICritics(nn.Module):
    """Pairs of I1 .. I4 -> their four lower bounds [4], in nats. Always float32."""

    hidden: Sequence[int]

    @nn.compact
    def __call__(self, all_pairs: Sequence[Pairs]) -> jax.Array:
        named = zip(MI_NAMES, all_pairs, strict=True)
        return jnp.stack([MICritic(self.hidden, name=name)(pairs) for name, pairs in named])


class MITerms(nn.Module):
    """A batch of sequences -> lower bounds [4] on I1 .. I4, in nats.

    Train its parameters to raise all four, and the world model to raise `mi_gain` of them.

    Attributes:
        hidden: widths of each critic's hidden layers.
        graph: that of the RSSM.
    """

    hidden: Sequence[int] = (128, 128, 128)
    graph: Sequence[Block] = IFACTOR_GRAPH

    @nn.compact
    def __call__(
        self,
        latent: Latent,
        action: jax.Array,
        returns: jax.Array,
        is_first: jax.Array,
        key: jax.Array,
    ) -> jax.Array:
        """The gradient reaches `latent` through z alone.

        Args:
            latent: [T, B, ...], of all blocks.
            action: [T, B, A], the action that led to each step.
            returns: [T, B], of the rewards from each step on.
            is_first: [T, B] bool; no pair reaches across it.
            key: shuffles the pairs.
        """
        chex.assert_equal_shape_prefix([action, returns, is_first, *latent.z], 2)
        is_last = jnp.roll(is_first, -1, 0)
        steps = Transition({}, action, returns, is_first, is_last, is_last)
        batch = Batch(steps, returns, jnp.ones_like(is_first))
        return MICritics(self.hidden, name="critics")(mi_pairs(self.graph, latent, batch, key))


def mi_gain(bounds: jax.Array, lambdas: Sequence[float]) -> jax.Array:
    """lambda_1 (I1 - I2) + lambda_2 (I3 - I4), which the world model maximises.

    This is minus equation 5 of docs/method.md, for `bounds` [4]. They are clamped at 0, so that the
    model gains nothing by driving I2 or I4 negative.
    """
    i1, i2, i3, i4 = nn.relu(bounds)
    return lambdas[0] * (i1 - i2) + lambdas[1] * (i3 - i4)
