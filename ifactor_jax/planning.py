"""Choosing actions by trying them in a world model, with the cross-entropy method."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .common.action_units import ActionUnits
from .errors import InputError
from .predictor import Future, ModelState, WorldModel
from .records import Array

Cost = Callable[[Future, jax.Array], Array]

_ELITES = 10  # one candidate in so many


def plan(
    model: WorldModel,
    state: ModelState,
    horizon: int,
    key: jax.Array,
    cost: Cost | None = None,
    *,
    limits: tuple[Array, Array] | None = None,
    start: Array | None = None,
    candidates: int = 256,
    rounds: int = 6,
) -> jax.Array:
    """The cheapest actions [H, A] that it finds to follow `state`, in their own units.

    It is pure and jitted, so it is compiled anew for each new `cost`, and keeps the numbers that
    this closes over. Give those that change through `jax.tree_util.Partial(cost, target)`.

    Args:
        cost: (the result of `model.imagine`, the actions) -> []. By default it is minus the sum of
            the predicted rewards, up to the episode's end.
        limits: the lowest and the highest action. By default they are the environment's, or the
            range of the dataset.
        start: actions [H, A] to search about, such as the last plan moved on by a step.
        candidates, rounds: it tries so many plans at once, so many times.
    """
    for name, count in {"horizon": horizon, "candidates": candidates, "rounds": rounds}.items():
        if not isinstance(count, int | np.integer) or count < 1:
            raise InputError(f"plan's {name} must be a whole number above 0, not {count!r}.")
    if not isinstance(cost := cost or _lost_reward, jax.tree_util.Partial):
        cost = jax.tree_util.Partial(cost)
    units = model.action_units if limits is None else _limited(model.action_units, *limits)
    if start is not None:
        if np.size(start := jnp.asarray(start)) != horizon * units.width:
            raise InputError(f"start must be [{horizon}, {units.width}], not {list(start.shape)}.")
        start = units.to_agent(start.reshape(horizon, -1))
    return _search(model, state, key, cost, start, units, horizon, candidates, rounds)


@functools.partial(jax.jit, static_argnums=(5, 6, 7, 8))
def _search(
    model: WorldModel,
    state: ModelState,
    key: jax.Array,
    cost: Cost,
    start: jax.Array | None,
    units: ActionUnits,
    horizon: int,
    candidates: int,
    rounds: int,
) -> jax.Array:
    """It searches in [-1, 1], or among scores for the choices, of which the highest is taken."""
    reach = np.inf if units.choices else 1

    def cost_of(tried: jax.Array) -> jax.Array:
        actions = units.to_own(tried)
        if jnp.shape(value := cost(model.imagine(state, actions), actions)):
            raise InputError(f"cost must return one number, not an array {list(jnp.shape(value))}.")
        return value

    def improve(carry: Any, key: jax.Array) -> tuple[Any, None]:
        best, mean, std = carry
        drawn = mean + std * _smooth_noise(key, candidates, *mean.shape)
        tried = jnp.concatenate([best[None], mean[None], drawn]).clip(-reach, reach)
        order = jnp.argsort(jax.vmap(cost_of)(tried))  # NaN comes last
        elites = tried[order[: 2 + candidates // _ELITES]]
        return (elites[0], elites.mean(0), 0.9 * elites.std(0) + 0.1 * std), None

    size = np.prod(list(map(len, units.choices))) if units.choices else units.width
    mean = jnp.zeros((horizon, size), "f4") if start is None else start.astype("f4")
    carry = (mean, mean, jnp.full_like(mean, 1 if start is None or units.choices else 0.5))
    return units.to_own(jax.lax.scan(improve, carry, jax.random.split(key, rounds))[0][0])


def _smooth_noise(key: jax.Array, count: int, horizon: int, size: int) -> jax.Array:
    """[count, H, size] of std 1, from white to nearly constant. Slow plants ignore white noise."""
    lengths = np.geomspace(0.3, 2 * horizon, count, dtype="f4")[:, None, None]
    kernels = jnp.exp(-jnp.abs(jnp.arange(horizon) - jnp.arange(horizon)[:, None]) / lengths)
    kernels /= jnp.linalg.norm(kernels, axis=-1, keepdims=True)
    return kernels @ jax.random.normal(key, (count, horizon, size), "f4")


def _lost_reward(future: Future, actions: jax.Array) -> jax.Array:
    if future.reward is None:
        raise InputError("This model's data had no reward, so plan needs a cost.")
    return -future.reward @ jnp.cumprod(jnp.append(1, future.continuation[:-1]))


def _limited(units: ActionUnits, low: Array, high: Array) -> ActionUnits:
    if units.choices:
        raise InputError("Discrete actions have no limits. Let the cost rule a choice out.")
    try:
        low, high = (np.broadcast_to(np.asarray(x, float), units.width) for x in (low, high))
    except ValueError as error:
        raise InputError(f"Each limit must be 1 number or {units.width}: {error}") from error
    if not (np.isfinite([low, high]).all() and (low <= high).all()):
        raise InputError(f"limits must be finite, with the lower first, not {low} and {high}.")
    return dataclasses.replace(units, low=tuple(low.tolist()), high=tuple(high.tolist()))
