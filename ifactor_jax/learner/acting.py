"""One batched step of the policy."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..models.base import Params, PolicyLatent
from ..records import Array, EnvSpec, Transition
from ..seeds import Purpose
from .agent import Agent
from .state import TrainState, counter_key


class Weights(NamedTuple):
    """The parameters that acting needs."""

    world: Params
    actor: Params

    @classmethod
    def of(cls, state: TrainState) -> "Weights":
        return cls(state.world.params, state.actor.params)


@functools.partial(jax.jit, static_argnames=("agent", "explore"))
def act(
    agent: Agent,
    weights: Weights,
    latent: PolicyLatent,
    step: Transition,
    seed: Array,
    tick: Array,
    explore: bool,
) -> tuple[PolicyLatent, jax.Array]:
    """Takes in `step` [B, ...] and returns the new state and the next actions [B, A].

    `seed` (uint32) and `tick` decide the noise. The posterior is sampled even without `explore`.
    """
    key = counter_key(seed, Purpose.ACT if explore else Purpose.EVAL_ACT, tick)
    filter_key, action_key = jax.random.split(key)
    latent = agent.world.filter(weights.world, latent, step, filter_key)
    policy = agent.policy(weights.actor, agent.world.features(latent))
    if not explore:
        return latent, policy.best(action_key)
    own, added = jax.random.normal(action_key, (2, *step.action.shape))
    if agent.spec.discrete:
        return latent, policy.sample(own)
    return latent, jnp.clip(policy.sample(own) + agent.config.policy.exploration * added, -1, 1)


def uniform_actions(spec: EnvSpec, draws: Array) -> Array:
    """Uniformly random actions, from NumPy's or JAX's draws [..., A] in [0, 1)."""
    if spec.discrete:
        return (draws.argmax(-1)[..., None] == np.arange(spec.action_size)).astype(np.float32)
    return (2 * draws - 1).astype(np.float32)
