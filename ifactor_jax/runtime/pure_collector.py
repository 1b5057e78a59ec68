"""Acting in pure environments, whose whole state is arrays."""

import dataclasses
import functools
import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..envs.handles import Hurried
from ..envs.pure import PureEnv, State, advance, blank_states
from ..learner.acting import Weights, act, uniform_actions
from ..learner.agent import Agent
from ..learner.state import counter_key
from ..models.base import PolicyLatent
from ..records import Array, Transition
from ..seeds import Purpose
from .collector import Stretch, Tally
from .progress import Episode


class Scenes(NamedTuple):
    """The training environments between two ticks, [S, ...]."""

    states: State
    latest: Transition
    rewards: Array  # of each episode so far

    @classmethod
    def blank(cls, env: PureEnv, count: int) -> "Scenes":
        latest = env.spec.finished(count)
        return cls(jax.device_get(blank_states(env, count)), latest, np.zeros(count, np.float32))


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def take_tick(
    agent: Agent,
    env: PureEnv,
    rows: range,
    weights: Weights,
    before: tuple[PolicyLatent, Scenes],
    seed: Array,
    tick: Array,
    uniform: Array,
) -> tuple[PolicyLatent, Scenes]:
    """One step in each of the environments `rows`. One that has finished spends it on a reset."""
    latent, (states, latest, rewards) = before
    own_seed = jax.random.bits(counter_key(seed, Purpose.ACT, rows.start))  # one for each host
    latent, chosen = act(agent, weights, latent, latest, own_seed, tick, True)
    draws = jax.random.uniform(counter_key(own_seed, Purpose.PREFILL, tick), chosen.shape)
    actions = jnp.where(uniform, uniform_actions(agent.spec, draws), chosen)
    keys = jax.random.split(counter_key(own_seed, Purpose.EPISODE, tick), len(rows))
    states, step = jax.vmap(functools.partial(advance, env))(states, actions, latest.is_last, keys)
    return latent, Scenes(states, step, jnp.where(step.is_first, 0.0, rewards + step.reward))


@dataclasses.dataclass
class PureCollector:
    """A `Collector` for a pure environment. A checkpoint holds its scenes, not its episodes."""

    agent: Agent
    seed: int
    env: PureEnv
    rows: range
    latent: PolicyLatent
    scenes: Scenes

    def episodes_to_save(self) -> list[Episode]:
        return []

    def collect(self, weights: Weights, ticks: range, uniform: bool, hurried: Hurried) -> Stretch:
        steps, tallies, fixed = [], [], (self.agent, self.env, self.rows, weights)
        for tick in itertools.takewhile(lambda _: not hurried(), ticks):
            inputs = ((self.latent, self.scenes), np.uint32(self.seed), tick, uniform)
            self.latent, self.scenes = jax.device_get(take_tick(*fixed, *inputs))
            _, step, rewards = self.scenes
            taken = int((~step.is_first).sum())
            steps.append(step)
            tallies.append(Tally(taken, taken, 0, rewards[step.is_last].tolist()))
        return Stretch(steps, tallies)
