"""The fused train step: one compiled scan of "sample, then update"."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ..models.base import Metrics
from ..records import Array, Batch
from ..replay.ring import Ring, sample
from ..seeds import Purpose
from ..settings.schema import Config
from .agent import Agent
from .state import TrainState, counter_key
from .update import update

Source = Ring | Batch  # a replay to sample, or the scan's batches [updates, T, B, ...]


def batch_of_update(config: Config, ring: Ring, seed: Array, number: Array) -> Batch:
    """The batch depends on the update's number, not on the scan or the device that draws it."""
    key = counter_key(seed, Purpose.SAMPLE, number)
    return sample(ring, key, config.train.batch, config.train.length, config.mi.discount)


def scan_updates(
    agent: Agent, updates: int, states: Sequence[TrainState], sources: Sequence[Source]
) -> list[tuple[TrainState, Metrics]]:
    """Each seed's state after `updates` updates from its own source, and metrics [updates]."""
    learn = functools.partial(update, agent)

    def draw(source: Source, before: TrainState, index: jax.Array) -> Batch:
        if isinstance(source, Ring):
            return batch_of_update(agent.config, source, before.seed, before.updates + index)
        return jax.tree.map(lambda x: x[index], source)

    def body(state: TrainState, index: jax.Array) -> tuple[TrainState, Metrics]:
        batches = [draw(*seed, index) for seed in zip(sources, states, strict=True)]
        return learn(state, *batches) if alone else jax.vmap(learn)(state, _stack(batches))

    alone = len(states) == 1
    state, metrics = jax.lax.scan(body, states[0] if alone else _stack(states), jnp.arange(updates))
    if alone:
        return [(state, metrics)]
    return [(_take(state, seed, 0), _take(metrics, seed, 1)) for seed in range(len(states))]


def make_train_step(
    agent: Agent,
    updates: int,
    mesh: Mesh | None = None,
    compiler_options: dict[str, Any] | None = None,
) -> jax.stages.Wrapped:
    """`scan_updates`, compiled. It consumes the states, and only reads the sources.

    With a `mesh`, every device holds the whole state and works on its part of each batch.
    """
    whole = None if mesh is None else NamedSharding(mesh, PartitionSpec())
    return jax.jit(
        _bind(agent, updates, mesh),
        donate_argnums=0,
        out_shardings=whole,
        compiler_options=compiler_options,
    )


@functools.lru_cache(maxsize=8)  # JAX traces a function anew unless it is the same object
def _bind(agent: Agent, updates: int, mesh: Mesh | None) -> Callable[..., Any]:
    def train_step(states: Sequence[TrainState], sources: Sequence[Source]) -> Any:
        if mesh is None or mesh.size == 1:
            return scan_updates(agent, updates, states, sources)
        with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):
            return scan_updates(agent, updates, states, sources)

    return train_step


def _stack(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *xs: jnp.stack(xs), *trees)


def _take(tree: Any, index: int, axis: int) -> Any:
    return jax.tree.map(lambda x: jax.lax.index_in_dim(x, index, axis, keepdims=False), tree)
