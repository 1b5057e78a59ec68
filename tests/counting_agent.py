"""An agent that compiles in a moment, for testing the loop. It learns nothing.

Its state depends on every batch and key, and its actions on its state, carry and key, so a run
that resumes wrongly ends differently.
"""

import dataclasses

import flax.struct
import jax
import jax.numpy as jnp

from ifactor_jax.agents import Agent
from ifactor_jax.common.sharding import over_devices


class Counts(flax.struct.PyTreeNode):
    mean: jax.Array  # []
    ballast: jax.Array  # as large as a small network


@dataclasses.dataclass(frozen=True)
class CountingAgent(Agent):
    action_size: int
    discrete: bool = False

    def init(self, key):
        ballast = jax.random.uniform(key, (40_000,))
        return Counts(ballast[0], ballast)

    def update(self, state, batch, key, updates):
        image = batch.steps.observation["image"]
        pixels = over_devices(lambda unit, x: (x / unit).sum(), 255.0, image, summed=True)
        metrics = {
            "loss/image": pixels / image.size,
            "loss/reward": batch.steps.reward.mean() + batch.returns.mean() / 10,
        }
        seen = sum(metrics.values()) + batch.steps.action.mean() + jax.random.uniform(key)
        return state.replace(mean=state.mean + (seen - state.mean) / (updates + 2)), metrics

    def policy_params(self, state):
        return state.mean

    def init_carry(self, batch_size):
        return jnp.zeros(batch_size)

    def act(self, params, carry, step, key, explore):
        carry = ~step.is_first * carry + step.observation["image"][:, 0, 0, 0] / 255
        noise = jax.random.uniform(key, (len(carry), self.action_size), maxval=6)
        action = jnp.sin(params + carry[:, None] + noise)
        return carry, jax.nn.one_hot(
            action.argmax(1), self.action_size
        ) if self.discrete else action


def make(config, spec, compute):
    return CountingAgent(spec.action_size, spec.discrete)
