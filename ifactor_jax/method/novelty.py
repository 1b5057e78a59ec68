"""A part of step 7: a bonus for imagined states that are unlike the replayed ones.

It reads block 1 alone, so nothing that the gates set aside can earn it.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp

from ..common.action_units import ActionUnits
from ..config import PolicyConfig
from ..records import EnvSpec, Transition

_REACH = 0.1  # of the kernel, as a share of the replayed states' variance
_LIMIT = 3.0  # standard deviations
_FADED = 7.0  # factors of e. A thousandth of the bonus is not worth computing.
_LEAST_FOUND = 0.05  # in each update after the first reward, or a rare one would be outbid for good
_GOAL = 20.0  # updates, for a batch with a well-paid ending: one such step is all an episode has


class Search(NamedTuple):
    """How far the search for reward has come. Checkpoints store these fields by name."""

    best: jax.Array  # []: the highest reward so far, and at least 0
    found: jax.Array  # []: in updates, each of which counts by how much reward its batch had

    @classmethod
    def start(cls) -> Self:
        return cls(jnp.zeros((), jnp.float32), jnp.zeros((), jnp.float32))

    def after(self, steps: Transition, env: EnvSpec) -> "Search":
        """That after a batch [T, B, ...], whose rewards may have any unit."""
        peaks = jnp.maximum(steps.reward.max(0), 0)
        best = jnp.maximum(self.best, peaks.max())
        paid = jnp.where(best > 0, jnp.maximum(peaks.mean() / best, _LEAST_FOUND), 0)
        has_goal = (best > 0) & (steps.is_terminal & (steps.reward > best / 2)).any()
        found = jnp.where(has_goal, _GOAL, jnp.maximum(paid, _guidance(steps, env)))
        return Search(best, self.found + found)

    def weight(self, config: PolicyConfig) -> jax.Array:
        """[]: the bonus's weight now."""
        folds = self.found / config.novelty_fade
        return config.novelty * jnp.exp(-folds) * (folds < _FADED)


def novelty(states: jax.Array, replayed: jax.Array) -> jax.Array:
    """How rare states [..., D] are among those of a batch [M, D]: equation 7b, [...].

    Its mean over the last axis is 0. Later imagined steps are rarer than early ones, and with one
    mean for all, every state's future would pay: a reason never to end an episode.
    """
    centre = replayed.mean(0)
    states, replayed = states - centre, replayed - centre
    lengths = jnp.square(replayed).sum(-1)
    distances = jnp.square(states).sum(-1, keepdims=True) + lengths - 2 * states @ replayed.T
    reach = _REACH * lengths.mean() + 1e-6
    # With a Gaussian kernel, the nearest state alone would decide the gradient.
    rarity = -jnp.log(jnp.mean((1 + jnp.maximum(distances, 0) / reach) ** -2, -1))
    mean, std = jax.lax.stop_gradient((rarity.mean(), rarity.std()))
    bonus = _LIMIT * jnp.tanh((rarity - mean) / (_LIMIT * std + 1e-3))
    return bonus - jax.lax.stop_gradient(bonus.mean(-1, keepdims=True))


def _guidance(steps: Transition, env: EnvSpec) -> jax.Array:
    """[]: the share of the costs' variance that is not the price of the actions' size.

    A cost that depends on the state leads the way as a reward does. One on effort says to rest.
    """
    action = steps.action if env.discrete else ActionUnits.of(env).to_own(steps.action)
    cost, effort = jnp.minimum(steps.reward, 0).ravel(), jnp.square(action).sum(-1).ravel()
    is_step = ~steps.is_first.ravel()
    # Differences from one step are exactly 0 where a cost never changes.
    cost, effort = (x - x[is_step.argmax()] for x in (cost, effort))
    (of_cost, shared), (_, of_effort) = jnp.cov(cost, effort, aweights=is_step, bias=True)
    explained = jnp.where(of_effort > 0, shared / of_cost * shared / of_effort, 0)
    return jnp.where(of_cost > 0, 1 - explained, 0)
