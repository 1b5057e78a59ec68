"""Acting, stepping, storing and updating, in one compiled scan."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from ...agents import Agent, Carry, TrainState
from ...common.sharding import AXIS, across, for_each_seed
from ...config import Config
from ...data.replay_buffer import ReplayBuffer, Sampler, append, layout, with_prepared
from ...devices.arithmetic import true_float32
from ...devices.placement import Placement
from ...devices.train_step import scan_updates
from ...envs.device.base import DeviceEnv
from ...records import Array, Metrics, Transition
from ..run import StepStats
from ..schedule import acts_randomly, updates_owed
from .device_collector import EnvState, vector_step

_MAX_STEPS = 64  # vector steps that wait to be stored


class Collection(NamedTuple):
    """Everything that one seed's vector steps change."""

    buffer: ReplayBuffer
    carry: Carry
    env_state: EnvState
    env_steps: Array  # [] int32: of the whole run
    stats: StepStats  # of this scan

    @classmethod
    def of(cls, buffer: ReplayBuffer, carry: Carry, env_state: EnvState, env_steps: int) -> Self:
        """That at the start of a scan."""
        none = (np.float32(x) if isinstance(x, float) else np.int32(x) for x in StepStats())
        return cls(buffer, carry, env_state, np.int32(env_steps), StepStats(*none))


class Learned(NamedTuple):
    """What each turn of the scan learned."""

    made_updates: Array  # [turns] bool
    metrics: Sequence[Metrics]  # [turns, updates] for each seed; 0 in a turn without updates


@dataclasses.dataclass(frozen=True)
class FusedStep:
    """Each turn takes some vector steps, and then makes a scan of updates if one is owed.

    A seed that owes updates takes no steps, which is the order of the host's driver.
    """

    agent: Agent
    env: DeviceEnv
    config: Config
    placement: Placement

    def __call__(
        self, states: Sequence[TrainState], collections: Sequence[Collection], until: Array
    ) -> tuple[Sequence[TrainState], Sequence[Collection], Learned]:
        """A seed takes no more steps once it has `until` [seeds] env steps."""

        def turn(before: Any, _: None) -> tuple[Any, Learned]:
            states, collections = before
            with jax.named_scope("collect"):
                collections = self._collect(states, collections, until)
            collections = list(map(self._prepared, states, collections))
            states, learned = self._learn(states, collections)
            return (states, collections), learned

        turns = self.placement.turns
        with across(self.placement.mesh), true_float32(self.placement.exact):
            after, learned = jax.lax.scan(turn, (list(states), list(collections)), length=turns)
        return after[0], after[1], learned

    def layout(self) -> Any:
        """The shardings of a `Collection`: each device has its share of the environments."""
        mesh = self.placement.mesh
        whole, split = (NamedSharding(mesh, x) for x in (PartitionSpec(), PartitionSpec(AXIS)))
        return Collection(layout(split, whole), split, split, whole, whole)  # type: ignore[arg-type]

    def _owes(self, state: TrainState, now: Collection) -> jax.Array:
        return updates_owed(self.config, now.env_steps, now.buffer.written, state.updates) > 0

    def _collect(
        self, states: Sequence[TrainState], collections: Sequence[Collection], until: Array
    ) -> list[Collection]:
        """The seeds step together. Their buffers stay out of that, or they would be copied."""
        config, capacity = self.config, collections[0].buffer.capacity
        per_round = math.ceil(config.train.round_steps / (config.envs * config.env.repeat))
        limit = min(per_round + 1, _MAX_STEPS, capacity)  # one more, for a reset
        nothing: Any = None
        heavy = {"steps": nothing, "prepared": nothing}
        light = [x._replace(buffer=x.buffer._replace(**heavy)) for x in collections]
        taken = for_each_seed(functools.partial(self._steps, limit), states, light, list(until))
        return [
            now._replace(buffer=append(old.buffer, steps, now.buffer.written - old.buffer.written))
            for old, (now, steps) in zip(collections, taken, strict=True)
        ]

    def _steps(
        self, limit: int, state: TrainState, start: Collection, until: Array
    ) -> tuple[Collection, Transition]:
        """Takes up to `limit` vector steps, which come first in the steps [S, limit, ...]."""
        params, rows = self.agent.policy_params(state.agent), range(self.config.envs)

        def goes_on(before: tuple[Collection, Transition]) -> jax.Array:
            now = before[0]
            has_room = now.buffer.written - start.buffer.written < limit
            return has_room & (now.env_steps < until) & ~self._owes(state, now)

        def step(before: tuple[Collection, Transition]) -> tuple[Collection, Transition]:
            now, steps = before
            index = now.buffer.written
            randomly = acts_randomly(self.config, now.env_steps, state.inherited)
            inputs = (params, now.carry, now.env_state, state.seed, index, randomly)
            carry, env_state, stats = vector_step(self.agent, self.env, rows, *inputs)
            slot = index - start.buffer.written
            steps = jax.tree.map(lambda xs, x: xs.at[:, slot].set(x), steps, env_state.latest)
            buffer = now.buffer._replace(written=index + 1)
            totals = jax.tree.map(jnp.add, now.stats, stats)
            env_steps = now.env_steps + stats.env_steps
            return Collection(buffer, carry, env_state, env_steps, totals), steps

        blank = jax.tree.map(
            lambda x: jnp.zeros((len(x), limit, *x.shape[1:]), x.dtype), start.env_state.latest
        )
        return jax.lax.while_loop(goes_on, step, (start, blank))

    def _prepared(self, state: TrainState, now: Collection) -> Collection:
        params = self.agent.policy_params(state.agent)
        return now._replace(buffer=with_prepared(now.buffer, self.agent.prepare, params))

    def _learn(
        self, states: list[TrainState], collections: Sequence[Collection]
    ) -> tuple[list[TrainState], Learned]:
        sampler, buffers = Sampler.of(self.config), [x.buffer for x in collections]
        updates = functools.partial(scan_updates, self.agent, sampler, self.placement.scan_length)
        learn = jax.jit(updates)  # so that it is traced once
        blank = jax.tree.map(jnp.zeros_like, learn.eval_shape(states, buffers)[0][1])
        owed = jnp.array(list(map(self._owes, states, collections))).all()
        results = jax.lax.cond(
            owed, learn, lambda states, _: [(state, blank) for state in states], states, buffers
        )
        states, metrics = map(list, zip(*results, strict=True))
        return states, Learned(owed, metrics)


@functools.lru_cache(maxsize=8)
def compiled(step: FusedStep, seeds: int) -> jax.stages.Wrapped:
    """The step for that many seeds. It consumes the states and the collections."""
    whole = NamedSharding(step.placement.mesh, PartitionSpec())
    return jax.jit(
        step.__call__,
        donate_argnums=(0, 1),
        out_shardings=(whole, [step.layout()] * seeds, whole),
        compiler_options=step.placement.compiler_options(),
    )
