"""The fused train step: one compiled scan of "sample, then update"."""

from typing import Any

import jax

from ..models.base import Metrics
from ..records import Batch
from ..replay.ring import Ring, sample
from ..seeds import Purpose
from .agent import Agent
from .state import TrainState, counter_key
from .update import update


def next_batch(agent: Agent, state: TrainState, ring: Ring) -> Batch:
    """The batch of the state's next update, whatever the scan's length."""
    train = agent.config.train
    key = counter_key(state.seed, Purpose.SAMPLE, state.updates)
    return sample(ring, key, train.batch, train.length, agent.config.mi.discount)


def make_train_step(
    agent: Agent, updates: int, compiler_options: dict[str, Any] | None = None
) -> jax.stages.Wrapped:
    """(state, ring) -> (state, metrics [updates]). Consumes the state; only reads the ring."""

    def train_step(state: TrainState, ring: Ring) -> tuple[TrainState, Metrics]:
        def body(state: TrainState, _: None) -> tuple[TrainState, Metrics]:
            return update(agent, state, next_batch(agent, state, ring))

        return jax.lax.scan(body, state, length=updates)

    return jax.jit(train_step, donate_argnums=0, compiler_options=compiler_options)
