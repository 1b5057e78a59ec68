"""The actor, the value and the state that the Dreamer agents and SAC have in common."""

import dataclasses
from typing import Any, NamedTuple, Self

import flax.struct
import jax
import jax.numpy as jnp
import optax

from ..common.optimisation import Adam, Learner, Loss
from ..config import Config, PolicyConfig
from ..models import apply, net_options
from ..nets import Actor, ScalarHead
from ..nets.actor import Distribution
from ..records import EnvSpec, Metrics, Params


class ActorCriticState(flax.struct.PyTreeNode):
    """Checkpoints store these fields by name."""

    world: Learner  # the world model; empty for SAC
    side: Learner  # the auxiliary networks: MI critics, TIA's adversary, or SAC's temperature
    actor: Learner
    value: Learner
    slow_value: Params  # the value's target network; None without `policy.slow_value`
    return_spread: jax.Array  # []: the return normaliser, a running 5-95% range


class PolicyParams(NamedTuple):
    """The parameters that acting needs."""

    world: Params
    actor: Params


@dataclasses.dataclass(frozen=True)
class ActorCritic:
    """The two networks and their optimisers."""

    config: PolicyConfig
    actor: Actor
    value: ScalarHead
    actor_optimizer: Adam
    value_optimizer: Adam

    @classmethod
    def of(
        cls, config: Config, spec: EnvSpec, dtype: Any, value: type[ScalarHead] = ScalarHead
    ) -> Self:
        """The networks that `config.policy` describes."""
        policy, gain, options = (
            config.policy,
            config.net.output_gain,
            net_options(config.net, dtype),
        )
        distribution = "categorical" if spec.discrete else policy.distribution
        return cls(
            policy,
            Actor(policy.actor, spec.action_size, distribution, policy.min_std, gain, **options),
            value(policy.value, gain, policy.value_unit, **options),
            Adam("actor", policy.actor_learning_rate, config.train.clip),
            Adam("value", policy.value_learning_rate, config.train.clip),
        )

    @property
    def discrete(self) -> bool:
        """Whether the actions are one-hot."""
        return self.actor.distribution == "categorical"

    def init(
        self, keys: jax.Array, world: Learner, side: Learner, actor_size: int, value_size: int
    ) -> ActorCriticState:
        """An agent's whole state, from keys [2] and the widths of the two networks' inputs."""
        actor = self.actor.init(keys[0], jnp.zeros((1, actor_size)))
        value = self.value.init(keys[1], jnp.zeros((1, value_size)))
        return ActorCriticState(
            world=world,
            side=side,
            actor=self.actor_optimizer.init(actor),
            value=self.value_optimizer.init(value),
            slow_value=value if self.config.slow_value else None,
            return_spread=jnp.zeros((), jnp.float32),
        )

    def policy(self, params: Params, features: jax.Array) -> Distribution:
        """Features [..., F] -> the distribution of actions [..., A]."""
        return apply(self.actor, params, features)

    def values(self, params: Params, features: jax.Array) -> jax.Array:
        """Features [..., F] -> values [...], or [2, ...] from twin heads."""
        return apply(self.value, params, features)

    def act(self, params: Params, features: jax.Array, key: jax.Array, explore: bool) -> jax.Array:
        """Features [B, F] -> actions [B, A]: samples with exploration noise, or else the mode."""
        policy = self.policy(params, features)
        if not explore:
            return policy.best(key)
        noise, exploration = jax.random.normal(key, (2, len(features), self.actor.action_size))
        if self.discrete:
            return policy.sample(noise)
        return jnp.clip(policy.sample(noise) + self.config.exploration * exploration, -1, 1)

    def update_value(
        self, loss: Loss, state: ActorCriticState, *inputs: Any
    ) -> tuple[ActorCriticState, Metrics]:
        """One step of the value on `loss(params, *inputs)`, which its target network follows."""
        value, _, metrics = self.value_optimizer.minimise(loss, state.value, *inputs)
        return self.with_value(state, value), metrics

    def with_value(self, state: ActorCriticState, value: Learner) -> ActorCriticState:
        """`state` with that value, and with its target network moved towards it."""
        target = state.slow_value
        if target is not None:
            target = optax.incremental_update(value.params, target, self.config.slow_value)
        return state.replace(value=value, slow_value=target)
