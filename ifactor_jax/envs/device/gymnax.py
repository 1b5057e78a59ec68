"""An environment of gymnax as a `DeviceEnv`."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ...errors import InputError
from ...records import ArraySpec, EnvSpec
from .base import DeviceEnv, StepResult, batched


class State(NamedTuple):
    """Checkpoints store these fields by name."""

    own: Any
    observation: Any


class FromGymnax(DeviceEnv):
    """`FromGymnax(*gymnax.make("CartPole-v1"))`, for gymnax 1.1 or later.

    The agent sees all of an observation's numbers as one vector. Actions are a `Discrete`, or a
    `Box` with finite limits.
    """

    def __init__(self, env: Any, params: Any = None) -> None:
        if isinstance(env, tuple):
            raise InputError("FromGymnax takes two arguments: write FromGymnax(*gymnax.make(...)).")
        self._env, self._params = env, env.default_params if params is None else params
        self._actions = space = env.action_space(self._params)
        discrete = hasattr(space, "n")
        limits = [getattr(space, name, math.inf) for name in ("low", "high")]
        if not discrete and not all(jnp.isfinite(x).all() for x in limits):
            raise InputError(f"The actions of {env.name} must be a Discrete or a bounded Box.")
        first = jax.eval_shape(env.reset, jax.random.key(0), self._params)[0]
        seen = ArraySpec((sum(x.size for x in jax.tree.leaves(first)),), "float32")
        size = int(space.n) if discrete else math.prod(space.shape)
        self.spec = EnvSpec({"vector": seen}, size, can_terminate=True, discrete=discrete)

    @batched
    def reset(self, key: jax.Array) -> State:
        observation, state = self._env.reset(key, self._params)
        return State(state, observation)

    @batched
    def step(self, state: State, action: jax.Array, key: jax.Array) -> tuple[State, StepResult]:
        outputs = self._env.step(key, state.own, self._native(action), self._params)
        _, own, reward, terminated, truncated, info = outputs
        # At an episode's end gymnax has already begun the next, whose state is never used.
        result = StepResult(reward.reshape(()), terminated | truncated, terminated)
        return State(own, info["final_observation"]), result

    @batched
    def observe(self, state: State) -> dict[str, jax.Array]:
        parts = [x.ravel() for x in jax.tree.leaves(state.observation)]
        return {"vector": jnp.concatenate(parts, dtype=jnp.float32)}

    def _native(self, action: jax.Array) -> jax.Array:
        if self.spec.discrete:
            return action.argmax()
        space = self._actions
        return space.low + (action.reshape(space.shape) + 1) / 2 * (space.high - space.low)
