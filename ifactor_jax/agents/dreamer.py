"""Dreamer: learn a world model, and then an actor and a value in its imagination.

IFactor, Denoised MDP and TIA are the same agent around other world models.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp

from ..common.optimisation import STATISTICS, Adam, Learner, merged
from ..common.seeds import Purpose
from ..config import Config
from ..errors import InputError
from ..models import Heads, ModelSpec, WorldModel, make_rssm, observation_model
from ..nets import Block, Latent
from ..nets.graph import DREAMER_GRAPH
from ..records import Array, Batch, EnvSpec, Metrics, Params, Transition, tile_cameras
from .actor_critic import ActorCritic, ActorCriticState, PolicyParams
from .base import Agent, Compute, make_agent
from .imagination import actor_loss, choose_starts, value_loss
from .state import counter_key

_REPORT_CONTEXT = 5  # steps that the model observes before it predicts
_REPORT_LENGTH = 20


@dataclasses.dataclass(frozen=True)
class Dreamer(Agent):
    """An `Agent` whose carry is the latent state [B, ...] of its first `carried` blocks."""

    world: WorldModel
    nets: ActorCritic
    world_optimizer: Adam
    auxiliary_optimizer: Adam
    carried: int
    learns_policy: bool  # by default an offline run trains only the world model

    @classmethod
    def around(cls, world: WorldModel, config: Config, carried: int = 0) -> Self:
        """The agent for a world model. By default acting needs the reward-relevant blocks alone."""
        model, clip = config.model, config.train.clip
        return cls(
            world,
            ActorCritic.of(config, world.spec.env, world.spec.dtype),
            Adam("world", model.learning_rate, clip, model.weight_decay),
            Adam("side", config.mi.learning_rate, clip),
            carried or world.spec.rewarding,
            config.is_online or config.offline.learn_policy,
        )

    def init(self, key: jax.Array) -> ActorCriticState:
        keys = jax.random.split(key, 3)
        params, auxiliary_params = self.world.init(keys[0])
        world = self.world_optimizer.init(params)
        auxiliary = self.auxiliary_optimizer.init(auxiliary_params)
        features = self.world.spec.splits[0]
        return self.nets.init(keys[1:], world, auxiliary, features, features)

    def update(
        self, state: ActorCriticState, batch: Batch, key: jax.Array, updates: jax.Array
    ) -> tuple[ActorCriticState, Metrics]:
        """One step each for the world model, its auxiliary networks, the actor and the value."""
        world_key, starts_key, imagine_key = jax.random.split(key, 3)

        params = self.world.update_stats(state.world.params, batch.steps, updates)
        inputs = (state.side.params, batch, world_key, updates)
        world, outputs, metrics = self.world_optimizer.minimise(
            self.world.loss, state.world.replace(params=params), *inputs
        )
        world = world.replace(params=merged(world.params, {STATISTICS: outputs.statistics}))
        auxiliary, auxiliary_metrics = self.update_auxiliary(state.side, outputs.auxiliary_inputs)
        state = state.replace(world=world, side=auxiliary)
        metrics |= outputs.metrics | auxiliary_metrics
        if not self.learns_policy:
            return state, metrics

        count, burn_in = self.nets.config.starts, self.nets.config.burn_in
        starts = choose_starts(outputs.latent, batch.steps.is_terminal, count, starts_key, burn_in)
        actor, trajectory, actor_metrics = self.nets.actor_optimizer.minimise(
            actor_loss, state.actor, self.nets, self.world, state, starts, imagine_key
        )
        state = state.replace(actor=actor, return_spread=trajectory.return_range)
        state, value_metrics = self.nets.update_value(
            value_loss, state, self.nets, state.slow_value, trajectory
        )
        return state, metrics | actor_metrics | trajectory.metrics | value_metrics

    def update_auxiliary(self, learner: Learner, inputs: Any) -> tuple[Learner, Metrics]:
        """Trains the auxiliary networks on fixed latents. The metrics are their last step's."""
        if (auxiliary := self.world.auxiliary) is None:
            return learner, {}

        def step(learner: Learner, _: None) -> tuple[Learner, Metrics]:
            learner, own, metrics = self.auxiliary_optimizer.minimise(
                auxiliary.auxiliary_loss, learner, inputs
            )
            return learner, own | metrics

        learner, metrics = jax.lax.scan(step, learner, length=auxiliary.steps)
        return learner, {name: values[-1] for name, values in metrics.items()}

    def policy_params(self, state: ActorCriticState) -> PolicyParams:
        return PolicyParams(state.world.params, state.actor.params)

    def init_carry(self, batch_size: int) -> Latent:
        return self.world.rssm.initial(batch_size).first(self.carried)

    def act(
        self, params: PolicyParams, carry: Latent, step: Transition, key: jax.Array, explore: bool
    ) -> tuple[Latent, jax.Array]:
        """The posterior is sampled even without `explore`."""
        posterior_key, action_key = jax.random.split(key)
        latent = self.world.observe_step(params.world, carry, step, posterior_key)
        features = self.world.policy_features(latent)
        return latent, self.nets.act(params.actor, features, action_key, explore)

    def report(self, params: PolicyParams, episode: Transition) -> dict[str, Array]:
        """The middle of the episode, above its reconstruction and its open-loop prediction."""
        start = max(0, (len(episode.reward) - _REPORT_LENGTH) // 2)
        steps = jax.tree.map(lambda x: x[start : start + _REPORT_LENGTH], episode)
        return _prediction_strips(self.world, params.world, steps)

    def warm_start(self, state: ActorCriticState, source: ActorCriticState) -> ActorCriticState:
        """The source's weights and return normaliser, with new optimisers."""
        learners = {
            name: getattr(state, name).replace(params=getattr(source, name).params)
            for name in ("world", "side", "actor", "value")
        }
        target = state.slow_value and source.value.params
        return source.replace(**learners, slow_value=target)


def make(config: Config, env: EnvSpec, compute: Compute) -> Dreamer:
    """Dreamer itself: one block, which reads the action and leads to reward."""
    spec = model_spec(config, env, DREAMER_GRAPH, compute)
    world = WorldModel(spec, make_rssm(spec, compute.merged), observation_model(spec), Heads(spec))
    return Dreamer.around(world, config)


def model_spec(config: Config, env: EnvSpec, graph: Sequence[Block], compute: Compute) -> ModelSpec:
    """What a run's settings say about a world model on `graph`."""
    return ModelSpec(
        config.model, config.net, env, graph, compute.dtype, compute.native_convolutions
    )


def agent_with_model(config: Config, env: EnvSpec) -> Dreamer:
    """`make_agent`, for a caller that needs the world model."""
    agent = make_agent(config, env)
    if not isinstance(agent, Dreamer):
        raise InputError(f"This is a run of {config.method}, which has no world model.")
    return agent


@functools.partial(jax.jit, static_argnums=0)
def _prediction_strips(world: WorldModel, params: Params, steps: Transition) -> dict[str, Array]:
    context = min(_REPORT_CONTEXT, len(steps.reward) - 1)
    reconstructed, predicted = world.predict(params, steps, context, counter_key(0, Purpose.REPORT))
    true = tile_cameras(steps.observation["image"])

    def strip(frames: jax.Array) -> jax.Array:
        return jnp.hstack(jnp.concatenate([true, frames], 2)[:, 0])

    return {"reconstruction": strip(reconstructed), "open_loop": strip(predicted)}
