"""Environments written in JAX, which compile into the programs that use them."""

import abc
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ..records import EnvSpec, Transition

State = Any  # a pytree


class PureOutcome(NamedTuple):
    reward: jax.Array
    is_last: jax.Array
    is_terminal: jax.Array


class PureEnv(abc.ABC):
    """Pure functions of one environment's state. An instance must be hashable.

    An agent step is one env step.
    """

    @property
    @abc.abstractmethod
    def spec(self) -> EnvSpec: ...

    @abc.abstractmethod
    def reset(self, key: jax.Array) -> State: ...

    @abc.abstractmethod
    def step(
        self, state: State, action: jax.Array, key: jax.Array
    ) -> tuple[State, PureOutcome]: ...

    @abc.abstractmethod
    def observe(self, state: State) -> dict[str, jax.Array]: ...

    def for_evaluation(self) -> "PureEnv":
        """The task as it is judged, without whatever only helps training."""
        return self


def blank_states(env: PureEnv, count: int) -> State:
    """Zeros [count, ...], for environments that have yet to restart."""
    shapes = jax.eval_shape(env.reset, jax.random.key(0))
    return jax.tree.map(lambda x: jnp.zeros((count, *x.shape), x.dtype), shapes)


def advance(
    env: PureEnv, state: State, action: jax.Array, restart: jax.Array, key: jax.Array
) -> tuple[State, Transition]:
    """One environment's next step: the first of an episode if `restart`, else that of `action`."""
    stepped = (*env.step(state, action, key), action)
    fresh = (env.reset(key), *jax.tree.map(jnp.zeros_like, stepped[1:]))
    state, outcome, action = jax.tree.map(lambda *x: jnp.where(restart, *x), fresh, stepped)
    return state, Transition(
        env.observe(state), action, outcome.reward, restart, outcome.is_last, outcome.is_terminal
    )
