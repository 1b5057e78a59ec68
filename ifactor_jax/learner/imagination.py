"""The losses of actor and value, on steps imagined by the world model."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ..models.base import Metrics, Params, PolicyLatent
from ..objectives.returns import lambda_returns
from ..sharding import over_devices
from .agent import Agent
from .state import TrainState

_SPREAD_RATE = 0.01


class Starts(NamedTuple):
    """The real states that imagination starts from."""

    latent: PolicyLatent  # [N, ...]
    is_terminal: jax.Array  # [N] bool


class Dream(NamedTuple):
    """Imagined states s_1 .. s_H, as the value learns from them."""

    features: jax.Array  # [H, N, F]
    returns: jax.Array  # [H - 1, N]
    weights: jax.Array  # [H - 1, N]: the discounted chance of getting there
    return_spread: jax.Array  # [], updated
    metrics: Metrics


def choose_starts(
    latent: PolicyLatent, is_terminal: jax.Array, count: int, key: jax.Array
) -> Starts:
    """`count` different states of a batch [T, B, ...], or all of them for 0."""
    starts = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), Starts(latent, is_terminal))
    if count in (0, is_terminal.size):
        return starts
    rows = jax.random.permutation(key, is_terminal.size)[:count]
    return jax.tree.map(lambda x: x[rows], starts)


def actor_loss(
    actor: Params, agent: Agent, state: TrainState, starts: Starts, key: jax.Array
) -> tuple[jax.Array, Dream]:
    """Minus the imagined lambda-returns.

    For continuous actions its gradient passes through actions and dynamics. For discrete ones it
    is REINFORCE, with the value as the baseline.
    """
    config, world = agent.config.policy, agent.world
    action_key, state_key = jax.random.split(key)
    shape = (config.horizon, len(starts.is_terminal))
    action_noise = jax.random.normal(action_key, (*shape, agent.spec.action_size))

    noise = (action_noise, world.noise(state_key, shape))
    (features, policies, reward, goes_on, values), _ = over_devices(
        functools.partial(_roll_out, agent),
        (actor, state.world.params, state.value.params),
        (jax.tree.map(lambda x: x[None], starts.latent), noise),
    )
    discount = config.discount * goes_on
    returns = lambda_returns(reward, values, discount, config.return_lambda)
    # The weights say how much a step matters; the actor is not to lower them.
    reached = jnp.concatenate([~starts.is_terminal[None], discount[:-2]])
    weights = jax.lax.stop_gradient(jnp.cumprod(reached, 0))

    spread, gain = state.return_spread, returns
    # Policy t acts in s_t, and returns[t] is that of s_{t+1}. REINFORCE needs a baseline from
    # before the action, so it credits the action taken in s_{t+1}, and else the one that led there.
    acting = slice(1, None) if agent.spec.discrete else slice(None, -1)
    if agent.spec.discrete:
        advantage = jax.lax.stop_gradient(returns - values[:-1])
        gain = policies.log_prob(action_noise)[acting] * advantage
    if config.scale_returns:
        spread += _SPREAD_RATE * (_spread(jax.lax.stop_gradient(returns)) - spread)
        gain = gain / jnp.maximum(spread, 1.0)
    entropy = policies.entropy(action_noise)
    if config.entropy:
        gain += config.entropy * entropy[acting]
    metrics = {
        "policy/return": returns.mean(),
        "policy/reward": reward.mean(),
        "policy/entropy": entropy.mean(),
    }
    if not agent.spec.discrete:
        metrics["policy/std"] = policies.std.mean()
    return -jnp.mean(weights * gain), Dream(features, returns, weights, spread, metrics)


def value_loss(value: Params, agent: Agent, slow_value: Params, dream: Dream) -> jax.Array:
    """Half the squared error to the returns, and to the slow copy if there is one."""

    def predict(params: tuple[Params, Params], features: jax.Array) -> tuple[list[jax.Array], None]:
        return [agent.values(x, features) for x in params if x is not None], None

    # With the unused last state, this is the actor's evaluation again, and is compiled only once.
    (values, *slow), _ = over_devices(predict, (value, slow_value), dream.features)
    targets = [dream.returns, *(x[:-1] for x in slow)]
    return jnp.mean(dream.weights * sum(jnp.square(values[:-1] - x) for x in targets)) / 2


def _roll_out(agent: Agent, params: tuple[Params, ...], columns: Any) -> tuple[Any, None]:
    """Features, policies, rewards, chances of going on, and values, [H, N, ...] each."""
    (actor, model, value), (start, noise), world = params, columns, agent.world

    def step(latent: PolicyLatent, noise: tuple[jax.Array, Any]) -> tuple[PolicyLatent, Any]:
        # An action is credited for what follows it, not for how later actions react.
        policy = agent.policy(actor, jax.lax.stop_gradient(world.features(latent)))
        latent = world.imagine(model, latent, policy.sample(noise[0]), noise[1])
        return latent, (world.features(latent), policy)

    _, (features, policies) = jax.lax.scan(step, jax.tree.map(lambda x: x[0], start), noise)
    return (
        features,
        policies,
        *world.outcome(model, features),
        agent.values(value, features),
    ), None


def _spread(returns: jax.Array) -> jax.Array:
    """The 5-95% range of the longest returns, those of the first imagined step."""
    low, high = jnp.percentile(returns[0], jnp.array([5.0, 95.0]))
    return high - low
