"""The train step: one compiled scan of "sample a batch, then update"."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ..agents import Agent, TrainState, update
from ..common.sharding import across, stack, take
from ..data.replay_buffer import ReplayBuffer, Sampler
from ..records import Batch, Metrics
from .arithmetic import true_float32

Source = ReplayBuffer | Batch  # a buffer to sample, or the scan's batches [updates, T, B, ...]


def scan_updates(
    agent: Agent,
    sampler: Sampler,
    updates: int,
    states: Sequence[TrainState],
    sources: Sequence[Source],
) -> list[tuple[TrainState, Metrics]]:
    """Each seed's state after `updates` updates from its own source, and metrics [updates]."""
    learn = functools.partial(update, agent)

    def draw(source: Source, before: TrainState, index: jax.Array) -> Batch:
        if isinstance(source, ReplayBuffer):
            return sampler.draw(source, before.seed, before.updates + index)
        return jax.tree.map(lambda x: x[index], source)

    def body(state: TrainState, index: jax.Array) -> tuple[TrainState, Metrics]:
        batches = [draw(*seed, index) for seed in zip(sources, states, strict=True)]
        return learn(state, *batches) if alone else jax.vmap(learn)(state, stack(batches))

    alone = len(states) == 1
    state, metrics = jax.lax.scan(body, states[0] if alone else stack(states), jnp.arange(updates))
    if alone:
        return [(state, metrics)]
    return [(take(state, seed, 0), take(metrics, seed, 1)) for seed in range(len(states))]


@functools.lru_cache(maxsize=8)  # JAX traces a function anew unless it is the same object
def make_train_step(
    agent: Agent,
    sampler: Sampler,
    updates: int,
    mesh: Mesh | None = None,
    exact: bool = False,
    **compiler_options: Any,
) -> jax.stages.Wrapped:
    """`scan_updates`, compiled. It consumes the states, and only reads the sources.

    With a `mesh`, every device holds the whole state and works on its part of each batch.
    `exact` asks an accelerator for true float32.
    """

    def train_step(states: Sequence[TrainState], sources: Sequence[Source]) -> Any:
        with across(mesh), true_float32(exact):
            return scan_updates(agent, sampler, updates, states, sources)

    whole = mesh and NamedSharding(mesh, PartitionSpec())
    return jax.jit(
        train_step, donate_argnums=0, out_shardings=whole, compiler_options=compiler_options
    )
