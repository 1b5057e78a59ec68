"""Predicting a window's later states from its actions alone."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..nets import Latent
from ..records import Transition

Imagine = Callable[[Latent, jax.Array, Any], Latent]


def follow(imagine: Imagine, start: Latent, actions: jax.Array, noise: Any) -> Latent:
    """The states [T, ...] that `actions` [T, ...] lead to under the prior."""

    def step(latent: Latent, now: tuple[jax.Array, Any]) -> tuple[Latent, Latent]:
        latent = imagine(latent, *now)
        return latent, latent

    return jax.lax.scan(step, start, (actions, noise))[1]


def forecast_count(length: int, horizon: int) -> int:
    """How many states `forecast` predicts in a window of `length` steps."""
    return _times(length, horizon).size


def forecast(
    imagine: Imagine,
    latent: Latent,
    steps: Transition,
    noise: Any,
    weight: jax.Array,
    horizon: int,
) -> tuple[Latent, Transition, jax.Array]:
    """Rolls some of the states [T, B, ...] on for `horizon` steps, with the actions taken.

    Args:
        noise: for `imagine`, [forecast_count(T, horizon), B, ...].
        weight: [T, B], of each step in a loss.

    Returns:
        The predicted states, the steps that they stand for without their observations, and their
        weights, [horizon, starts, B, ...] each. The weights have the same sum as `weight`, less
        those past a reset, which are 0.
    """
    times = _times(len(weight), horizon)
    later = jax.tree.map(lambda x: x[times], steps._replace(observation={}))
    noise = jax.tree.map(lambda x: x.reshape(*times.shape, *x.shape[1:]), noise)
    starts = jax.tree.map(lambda x: x[times[0] - 1], latent)
    states = follow(imagine, starts, later.action, noise)
    same_episode = jnp.cumsum(later.is_first, 0) == 0
    return states, later, same_episode * weight[times] * (len(weight) / times.size)


def _times(length: int, horizon: int) -> np.ndarray:
    """[horizon, starts]. Starts lie half a horizon apart, back from the last that has room."""
    starts = np.arange(length - 1 - horizon, -1, -max(1, horizon // 2))
    return starts + 1 + np.arange(horizon)[:, None]
