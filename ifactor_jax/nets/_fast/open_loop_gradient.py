"""The gradient of a rollout with respect to its actions, where later actions do not react.

Differentiating a scan that calls the actor adds a thin outer product to each of its matrices'
gradients at every step. Here the backward scan yields only the actions' gradients, and the actor
is differentiated once, over all steps.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp


def rollout_with_gradient(
    rollout: Callable[[jax.Array], jax.Array], shape: tuple[int, ...]
) -> tuple[jax.Array, Callable[[jax.Array], jax.Array]]:
    """`rollout(zeros)`, where the zeros [H, N, A] are added to its actions.

    Returns:
        The states, which have no gradient, and a function of the actions that were taken. It
        gives the same states, with their gradient with respect to those actions.
    """
    states, pull_back = jax.vjp(rollout, jnp.zeros(shape))
    return states, lambda actions: _attach(actions, states, pull_back)


@jax.custom_vjp
def _attach(actions: jax.Array, states: jax.Array, pull_back: Any) -> jax.Array:
    return states


_attach.defvjp(
    lambda actions, states, pull_back: (states, pull_back),
    lambda pull_back, d_states: (*pull_back(d_states), None, None),
)
