"""Soft actor-critic (Haarnoja et al., 2018), on vector observations."""

import dataclasses
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp

from ..agents.base import Agent, Compute
from ..common.optimisation import Adam
from ..config import Config
from ..errors import InputError
from ..method.actor_critic import ActorCritic, ActorCriticState
from ..nets.mlp import TwinHeads
from ..records import Batch, EnvSpec, Metrics, Params, Transition


class Transitions(NamedTuple):
    """B single transitions (s, a, r, s')."""

    observation: jax.Array  # [B, D]
    action: jax.Array  # [B, A]
    reward: jax.Array  # [B]
    next_observation: jax.Array  # [B, D]
    continues: jax.Array  # [B] bool: true at a time limit too
    valid: jax.Array  # [B] bool: no reset lies between the two steps

    @classmethod
    def of(cls, batch: Batch) -> Self:
        """From sequences [2, B, ...]."""
        vectors = batch.steps.observation["vector"]
        last = jax.tree.map(lambda x: x[1], batch.steps)
        return cls(
            vectors[0], last.action, last.reward, vectors[1], ~last.is_terminal, ~last.is_first
        )


@dataclasses.dataclass(frozen=True)
class SAC(Agent):
    """An `Agent` with twin Q functions and a learned temperature. Its carry is the observation."""

    nets: ActorCritic
    temperature_optimizer: Adam
    observation_size: int
    temperature: float = 1.0  # at the start
    entropy: float = 1.0  # the policy's is steered to minus this, for each coordinate of an action

    def init(self, key: jax.Array) -> ActorCriticState:
        start = jnp.log(jnp.float32(self.temperature))
        no_model = self.temperature_optimizer.init(None)
        temperature = self.temperature_optimizer.init({"log_temperature": start})
        sizes = (self.observation_size, self.observation_size + self.nets.actor.action_size)
        return self.nets.init(jax.random.split(key, 3)[1:], no_model, temperature, *sizes)

    def update(
        self, state: ActorCriticState, batch: Batch, key: jax.Array, updates: jax.Array
    ) -> tuple[ActorCriticState, Metrics]:
        """One step each for the Q functions, the actor and the temperature."""
        transitions = Transitions.of(batch)
        q_key, actor_key = jax.random.split(key)
        value, _, metrics = self.nets.value_optimizer.minimise(
            self.q_loss, state.value, state, transitions, q_key
        )
        state = self.nets.with_value(state, value)
        state, policy_metrics = self.update_policy(state, transitions, actor_key)
        return state, metrics | policy_metrics

    def update_policy(
        self, state: ActorCriticState, transitions: Transitions, key: jax.Array
    ) -> tuple[ActorCriticState, Metrics]:
        """One step each for the actor and the temperature."""
        actor, policy, actor_metrics = self.nets.actor_optimizer.minimise(
            self.actor_loss, state.actor, state, transitions, key
        )
        temperature, own, temperature_metrics = self.temperature_optimizer.minimise(
            self.temperature_loss, state.side, policy["policy/entropy"]
        )
        metrics = policy | actor_metrics | own | temperature_metrics
        return state.replace(actor=actor, side=temperature), metrics

    def q_loss(
        self, value: Params, state: ActorCriticState, batch: Transitions, key: jax.Array
    ) -> tuple[jax.Array, None]:
        """Each Q function's squared error to r + gamma V(s'): equation 11."""
        params = (state.actor.params, state.slow_value, state.side.params)
        soft_value, _ = self._soft_value(params, batch.next_observation, key)
        target = batch.reward + self.nets.config.discount * batch.continues * soft_value
        q = self.nets.values(value, jnp.concatenate([batch.observation, batch.action], -1))
        return jnp.mean(batch.valid * jnp.square(q - target).sum(0)), None

    def actor_loss(
        self, actor: Params, state: ActorCriticState, batch: Transitions, key: jax.Array
    ) -> tuple[jax.Array, Metrics]:
        """Minus the soft value V(s): equation 12."""
        params = (actor, state.value.params, state.side.params)
        soft_value, log_prob = self._soft_value(params, batch.observation, key)
        metrics = {"policy/return": soft_value.mean(), "policy/entropy": -log_prob.mean()}
        return -soft_value.mean(), metrics

    def temperature_loss(self, params: Params, entropy: jax.Array) -> tuple[jax.Array, Metrics]:
        """Steers the policy's entropy [] to its target: equation 13."""
        log_temperature = params["log_temperature"]
        loss = log_temperature * (entropy + self.entropy * self.nets.actor.action_size)
        return loss, {"policy/temperature": jnp.exp(log_temperature)}

    def policy_params(self, state: ActorCriticState) -> Params:
        return state.actor.params

    def init_carry(self, batch_size: int) -> jax.Array:
        return jnp.zeros((batch_size, self.observation_size))

    def act(
        self, params: Params, carry: jax.Array, step: Transition, key: jax.Array, explore: bool
    ) -> tuple[jax.Array, jax.Array]:
        vector = step.observation["vector"]
        return vector, self.nets.act(params, vector, jax.random.split(key)[1], explore)

    def _soft_value(
        self, params: tuple[Params, ...], observation: jax.Array, key: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """min Q(s, a) - temperature x log pi(a | s) for one sampled action, and that log pi."""
        actor, value, temperature = params
        policy: Any = self.nets.policy(actor, observation)
        noise = jax.random.normal(key, policy.mean.shape)
        inputs = jnp.concatenate([observation, policy.sample(noise)], -1)
        q = self.nets.values(value, inputs).min(0)
        log_prob = policy.log_prob(noise)
        return q - jnp.exp(temperature["log_temperature"]) * log_prob, log_prob


def make(config: Config, env: EnvSpec, compute: Compute) -> SAC:
    """On the environment's vector."""
    return on_features(config, env, compute, *env.observation["vector"].shape)


def on_features(config: Config, env: EnvSpec, compute: Compute, size: int) -> SAC:
    """The temperature has the Q functions' learning rate."""
    if not config.policy.slow_value or config.policy.distribution != "tanh_normal":
        raise InputError("SAC needs a policy.slow_value above 0, and the tanh_normal distribution.")
    nets = ActorCritic.of(config, env, compute, value=TwinHeads)
    return SAC(nets, nets.value_optimizer._replace(name="side"), size)
