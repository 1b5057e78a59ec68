"""The method as an `Agent`. Dreamer, Denoised MDP and TIA are the same around other objectives."""

import dataclasses
import functools
from typing import Any, Self

import jax
import jax.numpy as jnp

from ..agents import Agent, Compute, counter_key, make_agent
from ..common.optimisation import merged
from ..common.seeds import Purpose
from ..config import Config
from ..errors import InputError
from ..nets.graph import GRAPHS
from ..records import Array, Batch, EnvSpec, Metrics, Params, Transition, tile_cameras
from .actor_critic import ActorCritic, ActorCriticState, PolicyParams
from .infer import WorldModel
from .information import ESTIMATORS
from .losses import Objective
from .novelty import Search
from .parts import ModelSpec, Observation, State
from .update import averaged, update

_REPORT_CONTEXT = 5  # steps that the model observes before it predicts
_REPORT_LENGTH = 20


@dataclasses.dataclass(frozen=True)
class WorldModelAgent(Agent):
    """An `Agent` whose carry is the `State` [B, ...] of its first `carried` blocks."""

    objective: Objective
    nets: ActorCritic
    carried: int
    average: int  # as in `train`
    learns_policy: bool  # by default an offline run trains only the world model

    @classmethod
    def of(cls, config: Config, objective: Objective, carried: int = 0) -> Self:
        """By default acting needs the reward-relevant blocks alone."""
        spec = objective.world.spec
        nets = ActorCritic.of(config, spec.env, spec.compute)
        learns_policy = config.is_online or config.offline.learn_policy
        return cls(objective, nets, carried or spec.rewarding, config.train.average, learns_policy)

    @property
    def world(self) -> WorldModel:
        return self.objective.world

    def init(self, key: jax.Array) -> ActorCriticState:
        keys, size = jax.random.split(key, 3), self.world.spec.policy_size
        params, auxiliary_params = self.objective.init(keys[0])
        model = self.objective.optimizer.init(params)
        auxiliary = self.objective.auxiliary_optimizer.init(auxiliary_params)
        state = self.nets.init(keys[1:], model, auxiliary, size, size)
        search = Search.start() if self.nets.config.novelty else None
        return state.replace(search=search, average=state.weights if self.average else None)

    def update(
        self, state: ActorCriticState, batch: Batch, key: jax.Array, updates: jax.Array
    ) -> tuple[ActorCriticState, Metrics]:
        nets = self.nets if self.learns_policy else None
        state, metrics = update(self.objective, nets, state, batch, key, updates)
        return averaged(state, self.average, updates), metrics

    def policy_params(self, state: ActorCriticState) -> PolicyParams:
        return state.in_use

    def init_carry(self, batch_size: int) -> State:
        return self.world.initial(batch_size).first(self.carried)

    def act(
        self, params: PolicyParams, carry: State, step: Transition, key: jax.Array, explore: bool
    ) -> tuple[State, jax.Array]:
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

    @property
    def reviewed(self) -> tuple[str, ...]:
        return tuple(x.key for x in self.world.separators if x.reviews)

    def review(self, state: ActorCriticState, steps: Transition) -> ActorCriticState:
        params, average = state.world.params, state.average
        for separator in self.world.separators:
            params = merged(params, found := separator.review(params, steps))
            if average:  # what a review finds holds at once
                newest = {name: found.get(name, x) for name, x in average.world.items()}
                average = average._replace(world=newest)
        return state.replace(world=state.world.replace(params=params), average=average)

    def prepare(self, params: PolicyParams, observation: Observation) -> dict[str, Any]:
        moving = ["vector"] if "scales" in params.world else []  # its scales change at every update
        kept = (x for x in self.world.separators if x.is_kept and x.key not in moving)
        return {x.key: x.prepare(params.world, observation[x.key]) for x in kept}

    def warm_start(self, state: ActorCriticState, source: ActorCriticState) -> ActorCriticState:
        """The source's weights, return normaliser and search, with new optimisers."""
        params = source.in_use._asdict() | {
            "side": source.side.params,
            "value": source.value.params,
        }
        learners = {name: getattr(state, name).replace(params=x) for name, x in params.items()}
        target = state.slow_value and source.value.params
        search = state.search and (source.search or state.search)
        state = source.replace(**learners, slow_value=target, search=search)
        return state.replace(average=state.weights if self.average else None)


def make_ifactor(config: Config, env: EnvSpec, compute: Compute) -> WorldModelAgent:
    """IFactor (Liu et al., 2023): Dreamer with four blocks and the mutual-information terms."""
    spec = ModelSpec(config.model, config.net, env, GRAPHS[config.model.graph], compute)
    world = WorldModel.of(spec)
    information = ESTIMATORS[config.mi.estimator](config.mi, world.rssm)
    return WorldModelAgent.of(config, Objective.of(config, world, information))


def agent_with_model(config: Config, env: EnvSpec) -> WorldModelAgent:
    """`make_agent`, for a caller that needs the world model."""
    agent = make_agent(config, env)
    if not isinstance(agent, WorldModelAgent):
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
