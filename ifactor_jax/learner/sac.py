"""Soft actor-critic's losses, on windows of two steps whose observations are vectors."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from ..models.base import Metrics, Params
from ..nets.actor import TanhNormal
from ..records import Batch
from .agent import Agent
from .state import TrainState


class Moves(NamedTuple):
    before: jax.Array  # [B, F]
    action: jax.Array  # [B, A]
    reward: jax.Array  # [B]
    after: jax.Array  # [B, F]
    goes_on: jax.Array  # [B] bool: a time limit is no end
    real: jax.Array  # [B] bool: no reset lies between the two steps

    @classmethod
    def of(cls, batch: Batch) -> "Moves":
        seen, second = batch.steps.observation["vector"], jax.tree.map(lambda x: x[1], batch.steps)
        return cls(
            seen[0], second.action, second.reward, seen[1], ~second.is_terminal, ~second.is_first
        )


def q_loss(
    value: Params, agent: Agent, state: TrainState, moves: Moves, key: jax.Array
) -> jax.Array:
    """The two Q functions' squared errors to r + discount (the slow copies' soft value)."""
    soft, _ = _soft_value(agent, state, state.actor.params, state.slow_value, moves.after, key)
    target = moves.reward + agent.config.policy.discount * moves.goes_on * soft
    errors = agent.values(value, jnp.concatenate([moves.before, moves.action], -1)) - target
    return jnp.mean(moves.real * jnp.square(errors).sum(0))


def soft_actor_loss(
    actor: Params, agent: Agent, state: TrainState, moves: Moves, key: jax.Array
) -> tuple[jax.Array, Metrics]:
    soft, log_prob = _soft_value(agent, state, actor, state.value.params, moves.before, key)
    return -soft.mean(), {"policy/return": soft.mean(), "policy/entropy": -log_prob.mean()}


def _soft_value(
    agent: Agent, state: TrainState, actor: Params, value: Params, seen: jax.Array, key: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """min Q - temperature x log-probability for one sampled action, and that log-probability."""
    policy = agent.policy(actor, seen)
    assert isinstance(policy, TanhNormal)
    noise = jax.random.normal(key, policy.mean.shape)
    q = agent.values(value, jnp.concatenate([seen, policy.sample(noise)], -1)).min(0)
    log_prob = policy.log_prob(noise)
    return q - jnp.exp(state.side.params["log_temperature"]) * log_prob, log_prob
