"""Step 8, the update: one gradient step for each network, on a batch of sequences."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from ..common.optimisation import STATISTICS, Learner, merged
from ..records import Array, Batch, Metrics
from .actor_critic import ActorCritic, ActorCriticState, actor_loss, value_loss
from .imagine import choose_starts
from .losses import Objective

_AVERAGED_SHARE = 0.05  # of the updates so far, at most: early weights are soon out of date


def update(
    objective: Objective,
    nets: ActorCritic | None,
    state: ActorCriticState,
    batch: Batch,
    key: jax.Array,
    updates: Array,
) -> tuple[ActorCriticState, Metrics]:
    """Learns from a batch [T, B, ...]. Without `nets` only the world model does."""
    model_key, starts_key, imagine_key = jax.random.split(key, 3)

    # Observe: the running scales take in the batch.
    params = objective.world.update_stats(state.world.params, batch.steps, updates)

    # Separate, infer, and lower the losses. The critics are fixed, and the separators learn too.
    inputs = (state.side.params, batch, model_key, updates)
    model, (latent, losses), metrics = objective.optimizer.minimise(
        objective.loss, state.world.replace(params=params), *inputs
    )
    model = model.replace(params=merged(model.params, {STATISTICS: losses.statistics}))

    # Information: the critics learn, on fixed latents.
    critics, critic_metrics = update_auxiliary(objective, state.side, losses.auxiliary_inputs)
    state = state.replace(world=model, side=critics)
    metrics |= losses.metrics | critic_metrics
    if nets is None:
        return state, metrics

    # Imagine: the actor follows the gradient of its returns back through the new model.
    latent, config = latent.first(objective.world.spec.rewarding), nets.config
    starts = choose_starts(
        latent, batch.steps.is_terminal, config.starts, starts_key, config.burn_in
    )
    if state.search is not None:
        state = state.replace(search=state.search.after(batch.steps, objective.world.spec.env))
    actor, trajectory, actor_metrics = nets.actor_optimizer.minimise(
        actor_loss, state.actor, nets, objective.world, state, starts, imagine_key
    )
    state = state.replace(actor=actor, return_spread=trajectory.return_range)

    # The value regresses on the same returns.
    value, _, value_metrics = nets.value_optimizer.minimise(
        value_loss, state.value, nets, state.slow_value, trajectory
    )
    metrics |= actor_metrics | trajectory.metrics | value_metrics
    return nets.with_value(state, value), metrics


@jax.named_scope("update")
def averaged(state: ActorCriticState, span: int, updates: Array) -> ActorCriticState:
    """`state`, with its weights taken into their average over about `span` updates."""
    if not span:
        return state
    rate = 1 / jnp.clip(_AVERAGED_SHARE * updates, 1, span)
    return state.replace(average=optax.incremental_update(state.weights, state.average, rate))


@jax.named_scope("information")
def update_auxiliary(objective: Objective, learner: Learner, rows: Any) -> tuple[Learner, Metrics]:
    """The steps of the auxiliary networks, if there are any. The metrics are the last step's."""
    if (auxiliary := objective.auxiliary) is None:
        return learner, {}

    def step(learner: Learner, _: None) -> tuple[Learner, Metrics]:
        optimizer = objective.auxiliary_optimizer
        learner, own, metrics = optimizer.minimise(auxiliary.auxiliary_loss, learner, rows)
        return learner, own | metrics

    learner, metrics = jax.lax.scan(step, learner, length=auxiliary.steps)
    return learner, {name: values[-1] for name, values in metrics.items()}
