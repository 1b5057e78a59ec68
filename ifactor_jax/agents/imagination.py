"""Dreamer's actor and value losses, on trajectories that the world model imagines."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ..common.sharding import over_devices
from ..models import WorldModel
from ..nets import Latent
from ..nets._fast.layouts import Apart, Merged
from ..nets._fast.open_loop_gradient import rollout_with_gradient
from ..objectives import lambda_returns
from ..records import Metrics, Params
from .actor_critic import ActorCritic, ActorCriticState

_NORMALISER_RATE = 0.01


class Starts(NamedTuple):
    """The N posterior states s_0 that imagination starts from."""

    latent: Latent  # [N, ...]
    is_terminal: jax.Array  # [N] bool


class Trajectory(NamedTuple):
    """Imagined states s_1 .. s_H, with the value's targets."""

    features: jax.Array  # [H, N, F]
    returns: jax.Array  # [H - 1, N]: lambda-returns
    weights: jax.Array  # [H - 1, N]: the discounted chance of reaching each state
    return_range: jax.Array  # []: the updated return normaliser
    metrics: Metrics


def choose_starts(
    latent: Latent, is_terminal: jax.Array, count: int, key: jax.Array, burn_in: int = 0
) -> Starts:
    """`count` different states of a batch [T, B, ...], or all of them for 0.

    The first `burn_in` steps are left out. Their states have seen too few frames to know a speed.
    """
    batch = Starts(latent, is_terminal)
    starts = jax.tree.map(lambda x: x[burn_in:].reshape(-1, *x.shape[2:]), batch)
    if count not in (0, len(starts.is_terminal)):
        rows = jax.random.permutation(key, len(starts.is_terminal))[:count]
        starts = jax.tree.map(lambda x: x[rows], starts)
    return starts


def imagine(
    actor: Params,
    nets: ActorCritic,
    world: WorldModel,
    state: ActorCriticState,
    start: Latent,
    key: jax.Array,
) -> tuple[Any, ...]:
    """Follows the policy for H steps under the prior, from states [N, ...].

    Returns:
        The features, the policies that led to them, rewards, chances to continue, values, and the
        noise that sampled the actions, [H, N, ...] each.
    """

    def on_device(params: tuple[Params, ...], start: Latent, noise: Any) -> tuple[Any, ...]:
        actor, model, value = params
        start = jax.tree.map(lambda x: x[0], start)
        fixed_actor, fixed_model, start = jax.lax.stop_gradient((actor, model, start))

        def step(latent: Latent, inputs: Any) -> tuple[Latent, jax.Array]:
            # An action is credited for what follows it, not for how later actions react.
            (action_noise, state_noise), nudge = inputs
            policy = nets.policy(fixed_actor, jax.lax.stop_gradient(world.policy_features(latent)))
            action = policy.sample(action_noise) + nudge
            latent = world.imagine_step(fixed_model, latent, action, state_noise)
            return latent, world.policy_features(latent)

        scan = (Merged if world.rssm.merged else Apart).scan
        features, after_actions = rollout_with_gradient(
            lambda nudges: scan(step, start, (noise, nudges))[1], noise[0].shape
        )
        acted_in = jnp.concatenate([world.policy_features(start)[None], features[:-1]])
        policies = nets.policy(actor, acted_in)
        features = after_actions(policies.sample(noise[0]))
        return (
            features,
            policies,
            *world.heads.predict(model, features),
            nets.values(value, features),
        )

    action_key, state_key = jax.random.split(key)
    shape = (nets.config.horizon, len(jax.tree.leaves(start)[0]))
    action_noise = jax.random.normal(action_key, (*shape, nets.actor.action_size))
    noise = (action_noise, world.rssm.noise(state_key, shape))
    params = (actor, state.world.params, state.value.params)
    start = jax.tree.map(lambda x: x[None], start)
    return *over_devices(on_device, params, start, noise), action_noise


def actor_loss(
    actor: Params,
    nets: ActorCritic,
    world: WorldModel,
    state: ActorCriticState,
    starts: Starts,
    key: jax.Array,
) -> tuple[jax.Array, Trajectory]:
    """Minus the imagined lambda-returns and the entropy bonus: equation 8 of docs/method.md.

    For continuous actions the gradient passes through the dynamics. For discrete ones it is
    REINFORCE, with the value as the baseline.
    """
    config = nets.config
    features, policies, reward, continues, values, action_noise = imagine(
        actor, nets, world, state, starts.latent, key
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

    metrics = {
        "policy/return": returns.mean(),
        "policy/reward": reward.mean(),
        "policy/entropy": entropy.mean(),
    }
    if not nets.discrete:
        metrics["policy/std"] = policies.std.mean()
    trajectory = Trajectory(features, returns, weights, return_range, metrics)
    return -jnp.mean(weights * objective), trajectory


def value_loss(
    value: Params, nets: ActorCritic, target_network: Params, trajectory: Trajectory
) -> tuple[jax.Array, None]:
    """Half the squared error to returns and target network: equation 9 of docs/method.md."""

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
