"""Step 7, the actor and the critic: their networks, and their losses on imagined trajectories.

SAC has the same networks and state, with losses of its own.
"""

import dataclasses
from typing import Any, NamedTuple, Self

import flax.struct
import jax
import jax.numpy as jnp
import optax

from ..agents import Compute
from ..common.optimisation import STATISTICS, Adam, Learner
from ..common.sharding import over_devices, stack, take
from ..config import Config, PolicyConfig
from ..nets import Actor, Latent, ScalarHead
from ..nets.actor import Distribution
from ..objectives import lambda_returns
from ..records import EnvSpec, Metrics, Params
from .imagine import Dream, Starts, imagine
from .infer import WorldModel
from .novelty import Search, novelty
from .parts import apply, net_options

_NORMALISER_RATE = 0.01


class PolicyParams(NamedTuple):
    """The parameters that acting needs."""

    world: Params
    actor: Params


class ActorCriticState(flax.struct.PyTreeNode):
    """Checkpoints store these fields by name."""

    world: Learner  # the world model; empty for SAC
    side: Learner  # the auxiliary networks: MI critics, TIA's adversary, or SAC's temperature
    actor: Learner
    value: Learner
    slow_value: Params  # the value's target network; None without `policy.slow_value`
    return_spread: jax.Array  # []: the return normaliser, a running 5-95% range
    search: Search | None = None  # None without `policy.novelty`
    average: PolicyParams | None = None  # of `weights`; None without `train.average`

    @property
    def weights(self) -> PolicyParams:
        """The newest ones, without the model's statistics."""
        world = {k: x for k, x in self.world.params.items() if k not in (STATISTICS, "scales")}
        return PolicyParams(world, self.actor.params)

    @property
    def in_use(self) -> PolicyParams:
        """The parameters for all but learning: the averaged weights, with the newest statistics."""
        world, actor = self.average or self.weights
        return PolicyParams(self.world.params | world, actor)


class Trajectory(NamedTuple):
    """Imagined states s_1 .. s_H, with the value's targets."""

    features: jax.Array  # [H, N, F]
    returns: jax.Array  # [H - 1, N]: lambda-returns
    weights: jax.Array  # [H - 1, N]: the discounted chance of reaching each state
    return_range: jax.Array  # []: the updated return normaliser
    metrics: Metrics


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
        cls, config: Config, spec: EnvSpec, compute: Compute, value: type[ScalarHead] = ScalarHead
    ) -> Self:
        """The networks that `config.policy` describes."""
        policy, gain = config.policy, config.net.output_gain
        options = net_options(config.net, compute)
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

    @jax.named_scope("update")
    def with_value(self, state: ActorCriticState, value: Learner) -> ActorCriticState:
        """`state` with that value, and with its target network moved towards it."""
        target = state.slow_value
        if target is not None:
            target = optax.incremental_update(value.params, target, self.config.slow_value)
        return state.replace(value=value, slow_value=target)


@jax.named_scope("actor_critic")
def actor_loss(
    actor: Params,
    nets: ActorCritic,
    world: WorldModel,
    state: ActorCriticState,
    starts: Starts,
    key: jax.Array,
) -> tuple[jax.Array, Trajectory]:
    """Minus the imagined lambda-returns and the entropy bonus: equation 8.

    For continuous actions the gradient passes through the dynamics. For discrete ones it is
    REINFORCE, with the value as the baseline.
    """

    def on_device(params: tuple[Params, ...], start: Latent, noise: Any) -> tuple[Dream, jax.Array]:
        model, actor, value = params
        dream = imagine(world, model, nets.policy, actor, take(start, 0, 0), noise)
        return dream, nets.values(value, dream.features)

    config, (action_key, state_key) = nets.config, jax.random.split(key)
    shape = (config.horizon, len(starts.is_terminal))
    action_noise = jax.random.normal(action_key, (*shape, nets.actor.action_size))
    noise = (action_noise, world.rssm.noise(state_key, shape))
    params = (state.world.params, actor, state.value.params)
    dream, values = over_devices(on_device, params, stack([starts.latent]), noise)
    features, policies, reward, continues = dream

    metrics = {"policy/reward": reward.mean()}
    if state.search is not None:
        metrics["policy/novelty_weight"] = weight = state.search.weight(config)
        h = features[..., : starts.replayed.shape[-1]]
        reward += world.rssm.ops.unless(
            weight == 0,
            lambda: jnp.zeros_like(reward),
            lambda: weight * novelty(h, starts.replayed),
        )

    discount = config.discount * continues
    returns = lambda_returns(reward, values, discount, config.return_lambda)
    # The weights say how much a step matters, so the actor must not gain by lowering them.
    reached = jnp.concatenate([~starts.is_terminal[None], discount[:-2]])
    weights = jax.lax.stop_gradient(jnp.cumprod(reached, 0))

    # policies[t] acts in s_t, and returns[t] belongs to s_{t+1}. REINFORCE needs a baseline from
    # before the action, so it credits the action taken in s_{t+1}, not the one that led there.
    credited = slice(1, None) if nets.discrete else slice(None, -1)
    objective = returns
    if nets.discrete:
        advantage = jax.lax.stop_gradient(returns - values[:-1])
        objective = policies.log_prob(action_noise)[credited] * advantage
    return_range = state.return_spread
    if config.scale_returns:
        return_range += _NORMALISER_RATE * (_percentile_range(returns) - return_range)
        objective = objective / jnp.maximum(return_range, 1.0)
    entropy = policies.entropy(action_noise)
    if config.entropy:
        objective += config.entropy * entropy[credited]

    metrics |= {"policy/return": returns.mean(), "policy/entropy": entropy.mean()}
    if not nets.discrete:
        metrics["policy/std"] = policies.std.mean()
    trajectory = Trajectory(features, returns, weights, return_range, metrics)
    return -jnp.mean(weights * objective), trajectory


@jax.named_scope("actor_critic")
def value_loss(
    value: Params, nets: ActorCritic, target_network: Params, trajectory: Trajectory
) -> tuple[jax.Array, None]:
    """Half the squared error to returns and target network: equation 9."""

    def predict(params: Params) -> jax.Array:
        # With the unused last state, this repeats the actor's evaluation, and XLA computes it once.
        return over_devices(nets.values, params, trajectory.features)[:-1]

    values = predict(value)
    error = jnp.square(values - trajectory.returns)
    if target_network is not None:
        error += jnp.square(values - predict(target_network))
    return jnp.mean(trajectory.weights * error) / 2, None


def _percentile_range(returns: jax.Array) -> jax.Array:
    """The 5-95% range of the first imagined step's returns. It only scales the gradient."""
    low, high = jnp.percentile(jax.lax.stop_gradient(returns[0]), jnp.array([5.0, 95.0]))
    return high - low
