"""Acting, stepping, drawing and storing, as one compiled vector step that makes no decision."""

import functools
from collections.abc import Sequence
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from ...agents import Agent, Carry
from ...common.sharding import across, for_each_seed, split_and_whole
from ...data import replay_buffer
from ...data.replay_buffer import ReplayBuffer
from ...envs.device.base import DeviceEnv
from ...records import Array, Params
from ..run import StepStats
from .device_collector import EnvState, vector_step


class Collection(NamedTuple):
    """Everything that one seed's vector steps change."""

    buffer: ReplayBuffer
    carry: Carry
    env_state: EnvState
    stats: StepStats  # since `of`

    @classmethod
    def of(cls, buffer: ReplayBuffer, carry: Carry, env_state: EnvState) -> Self:
        """That before any step is counted."""
        none = (np.float32(x) if isinstance(x, float) else np.int32(x) for x in StepStats())
        return cls(buffer, carry, env_state, StepStats(*none))


class Plan(NamedTuple):
    """How one seed is to act until the host next looks at it."""

    params: Params
    seed: Array  # [] uint32
    randomly: Array  # [] bool
    steps: Array  # [] int32: once it has taken these, it waits for the other seeds


def layout(mesh: Mesh) -> Collection:
    """The shardings of a `Collection`: each device has its share of the environments."""
    split, whole = split_and_whole(mesh)
    return Collection(replay_buffer.layout(split, whole), split, split, whole)  # type: ignore[arg-type]


@functools.lru_cache(maxsize=8)  # JAX traces a function anew unless it is the same object
def make_fused_step(agent: Agent, env: DeviceEnv, mesh: Mesh, seeds: int) -> jax.stages.Wrapped:
    """(plans, collections) -> the collections after a vector step. It consumes the old ones."""

    def step(plan: Plan, index: Array, *before: Carry) -> tuple[Carry, EnvState, StepStats]:
        carry, env_state, stats = before
        rows = range(len(env_state.rewards))
        inputs = (plan.params, carry, env_state, plan.seed, index, plan.randomly)
        *after, new = vector_step(agent, env, rows, *inputs)
        keep = functools.partial(jnp.where, stats.vector_steps < plan.steps)
        return jax.tree.map(keep, (*after, jax.tree.map(jnp.add, stats, new)), before)

    def stored(before: Collection, after: Collection) -> Collection:
        steps = jax.tree.map(lambda x: x[:, None], after.env_state.latest)
        count = after.stats.vector_steps - before.stats.vector_steps
        return after._replace(buffer=replay_buffer.append(before.buffer, steps, count))

    def fused_step(plans: Sequence[Plan], collections: Sequence[Collection]) -> list[Collection]:
        # The seeds step together. Their buffers stay out of that, or they would be copied.
        buffers, *light = zip(*collections, strict=True)
        with across(mesh):
            stepped = for_each_seed(step, plans, [x.written for x in buffers], *light)
        pairs = zip(collections, stepped, strict=True)
        return [stored(before, Collection(before.buffer, *after)) for before, after in pairs]

    return jax.jit(fused_step, donate_argnums=1, out_shardings=[layout(mesh)] * seeds)
