"""One update of the world model, its side learner, the actor and the value."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from ..models.base import Metrics, Observed
from ..records import Batch
from ..seeds import Purpose
from .agent import Agent
from .imagination import Dream, Starts, actor_loss, choose_starts, value_loss
from .sac import Moves, q_loss, soft_actor_loss
from .state import Learner, TrainState, counter_key


def update(agent: Agent, state: TrainState, batch: Batch) -> tuple[TrainState, Metrics]:
    """Learns from one batch. If any loss or gradient is not finite, only the counters change."""
    key = counter_key(state.seed, Purpose.UPDATE, state.updates)
    new, metrics = (fit_sac if agent.config.is_sac else fit_in_imagination)(
        agent, state, batch, key
    )
    finite = jnp.isfinite(jnp.stack(list(metrics.values()))).all()
    new = jax.tree.map(lambda after, before: jnp.where(finite, after, before), new, state)
    return new.replace(
        updates=state.updates + 1,
        skipped=state.skipped + ~finite,
        skipped_in_a_row=jnp.where(finite, 0, state.skipped_in_a_row + 1),
    ), metrics


def fit_in_imagination(
    agent: Agent, state: TrainState, batch: Batch, key: jax.Array
) -> tuple[TrainState, Metrics]:
    world_key, starts_key, dream_key = jax.random.split(key, 3)
    new, observed, world = fit_world(agent, state, batch, world_key)
    new, side = fit_side(agent, new, observed.side_inputs)
    metrics = world | side
    if agent.config.has_policy:
        count = agent.config.policy.starts
        starts = choose_starts(observed.latent, batch.steps.is_terminal, count, starts_key)
        new, dream, actor = fit_actor(agent, new, starts, dream_key)
        new, value = fit_value(agent, new, dream)
        metrics |= actor | value
    return new, metrics


def fit_sac(
    agent: Agent, state: TrainState, batch: Batch, key: jax.Array
) -> tuple[TrainState, Metrics]:
    moves, (value_key, actor_key) = Moves.of(batch), jax.random.split(key)
    loss, grads = jax.value_and_grad(q_loss)(state.value.params, agent, state, moves, value_key)
    state, value = _step_value(agent, state, loss, grads)
    (loss, metrics), grads = jax.value_and_grad(soft_actor_loss, has_aux=True)(
        state.actor.params, agent, state, moves, actor_key
    )
    state = state.replace(actor=state.actor.step(agent.optimizer("actor"), grads))
    state, side = fit_side(agent, state, metrics["policy/entropy"])
    return state, value | metrics | _summary("actor", loss, grads) | side


def fit_world(
    agent: Agent, state: TrainState, batch: Batch, key: jax.Array
) -> tuple[TrainState, Observed, Metrics]:
    age = state.updates + state.inherited
    world = state.world.replace(params=agent.world.track(state.world.params, batch, age))
    (loss, observed), grads = jax.value_and_grad(agent.world.loss, has_aux=True)(
        world.params, state.side.params, batch, key, age
    )
    state = state.replace(world=world.step(agent.optimizer("world"), grads))
    return state, observed, observed.metrics | _summary("world", loss, grads)


def fit_side(agent: Agent, state: TrainState, inputs: Any) -> tuple[TrainState, Metrics]:
    def step(side: Learner, _: None = None) -> tuple[Learner, Metrics]:
        (loss, metrics), grads = jax.value_and_grad(agent.world.side_loss, has_aux=True)(
            side.params, inputs
        )
        return side.step(agent.optimizer("side"), grads), metrics | _summary("side", loss, grads)

    if not agent.world.side_steps:
        return state, {}
    side, metrics = jax.lax.scan(step, state.side, length=agent.world.side_steps)
    return state.replace(side=side), {name: x[-1] for name, x in metrics.items()}


def fit_actor(
    agent: Agent, state: TrainState, starts: Starts, key: jax.Array
) -> tuple[TrainState, Dream, Metrics]:
    (loss, dream), grads = jax.value_and_grad(actor_loss, has_aux=True)(
        state.actor.params, agent, state, starts, key
    )
    actor = state.actor.step(agent.optimizer("actor"), grads)
    state = state.replace(actor=actor, return_spread=dream.return_spread)
    return state, dream, dream.metrics | _summary("actor", loss, grads)


def fit_value(agent: Agent, state: TrainState, dream: Dream) -> tuple[TrainState, Metrics]:
    loss, grads = jax.value_and_grad(value_loss)(state.value.params, agent, state.slow_value, dream)
    return _step_value(agent, state, loss, grads)


def _step_value(
    agent: Agent, state: TrainState, loss: jax.Array, grads: optax.Updates
) -> tuple[TrainState, Metrics]:
    value, slow = state.value.step(agent.optimizer("value"), grads), state.slow_value
    if slow is not None:
        slow = optax.incremental_update(value.params, slow, agent.config.policy.slow_value)
    return state.replace(value=value, slow_value=slow), _summary("value", loss, grads)


def _summary(learner: str, loss: jax.Array, grads: optax.Updates) -> Metrics:
    return {f"loss/{learner}": loss, f"grad_norm/{learner}": optax.tree.norm(grads)}
