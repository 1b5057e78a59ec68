"""Any agent's state with the counters that the loop keeps, and one guarded update of it."""

from typing import Any

import flax.struct
import jax
import jax.numpy as jnp

from ..common.seeds import Purpose
from ..records import Array, Batch, EnvSpec, Metrics
from .base import Agent, State


class TrainState(flax.struct.PyTreeNode):
    """Everything that learning changes."""

    agent: State
    seed: jax.Array  # [] uint32
    updates: jax.Array  # [] int32, skipped ones included
    inherited: jax.Array  # [] int32: updates that the weights had before this run
    skipped: jax.Array  # [] int32: updates dropped as non-finite
    skipped_in_a_row: jax.Array  # [] int32


def counter_key(seed: Array, purpose: Purpose, counter: Array = 0) -> jax.Array:
    """The key for use number `counter` of a purpose."""
    return jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), int(purpose)), counter)


def init_state(agent: Agent, seed: int) -> TrainState:
    """The state before any update."""
    return _compiled_init(agent, jnp.uint32(seed))


def state_shapes(agent: Agent) -> TrainState:
    """The shapes and types of `init_state`, without computing it."""
    return _compiled_init.eval_shape(agent, jnp.uint32(0))


def prepared_shapes(agent: Agent, spec: EnvSpec) -> Any:
    """The shapes and types of what `agent.prepare` gives for one step, [1, 1, ...]."""
    params = jax.eval_shape(agent.policy_params, state_shapes(agent).agent)
    return jax.eval_shape(agent.prepare, params, spec.zeros(1, 1).observation)


def update(agent: Agent, state: TrainState, batch: Batch) -> tuple[TrainState, Metrics]:
    """Learns from a batch [T, B, ...]. If any metric is not finite, only the counters change."""
    key = counter_key(state.seed, Purpose.UPDATE, state.updates)
    new, metrics = agent.update(state.agent, batch, key, state.updates + state.inherited)
    finite = jnp.isfinite(jnp.stack(list(metrics.values()))).all()
    with jax.named_scope("update"):
        kept = jax.tree.map(lambda after, old: jnp.where(finite, after, old), new, state.agent)
    return state.replace(
        agent=kept,
        updates=state.updates + 1,
        skipped=state.skipped + ~finite,
        skipped_in_a_row=jnp.where(finite, 0, state.skipped_in_a_row + 1),
    ), metrics


def _init(agent: Agent, seed: jax.Array) -> TrainState:
    zero = jnp.zeros((), jnp.int32)
    return TrainState(agent.init(counter_key(seed, Purpose.INIT)), seed, zero, zero, zero, zero)


# It runs once, so optimising it would cost far more time than it saves.
_compiled_init = jax.jit(
    _init, static_argnums=0, compiler_options={"xla_backend_optimization_level": 0}
)
