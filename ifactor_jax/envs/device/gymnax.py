"""An environment of gymnax as a `DeviceEnv`."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ...errors import InputError
from ...records import ArraySpec, EnvSpec
from .base import DeviceEnv, StepResult, batched


class State(NamedTuple):
    """Checkpoints store these fields by name."""

    own: Any
    observation: Any


class FromGymnax(DeviceEnv):
    """`FromGymnax(*gymnax.make("CartPole-v1"))`.

    The agent sees all of an observation's numbers as one vector. Actions are a `Discrete`, or a
    `Box` with finite limits. `step` takes the former one-hot, and the latter flat, in its units.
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
        key = jax.random.key(0)
        first, own = jax.eval_shape(env.reset, key, self._params)
        seen = ArraySpec((sum(x.size for x in jax.tree.leaves(first)),), "float32")
        size = int(space.n) if discrete else math.prod(space.shape)
        self.spec = EnvSpec({"vector": seen}, size, can_terminate=True, discrete=discrete)
        if not discrete:
            low, high = (tuple(np.broadcast_to(x, space.shape).flat) for x in limits)
            self.spec = dataclasses.replace(self.spec, action_low=low, action_high=high)
        # A step that is not gymnax's is refused now, before anything compiles.
        jax.eval_shape(self._outputs, key, own, jax.ShapeDtypeStruct((size,), jnp.float32))

    @batched
    def reset(self, key: jax.Array) -> State:
        observation, state = self._env.reset(key, self._params)
        return State(state, observation)

    @batched
    def step(self, state: State, action: jax.Array, key: jax.Array) -> tuple[State, StepResult]:
        observation, own, reward, terminated, truncated = self._outputs(key, state.own, action)
        # At an episode's end gymnax has already begun the next, whose state is never used.
        result = StepResult(reward.reshape(()), terminated | truncated, terminated)
        return State(own, observation), result

    @batched
    def observe(self, state: State) -> dict[str, jax.Array]:
        parts = [x.ravel() for x in jax.tree.leaves(state.observation)]
        return {"vector": jnp.concatenate(parts, dtype=jnp.float32)}

    def _outputs(self, key: jax.Array, own: Any, action: jax.Array) -> tuple[Any, ...]:
        """The observation before any reset, the state, the reward, terminated and truncated."""
        env, params = self._env, self._params
        action = action.argmax() if self.spec.discrete else action.reshape(self._actions.shape)
        observation, after, reward, *endings, info = env.step(key, own, action, params)
        if len(endings) not in (1, 2):
            raise InputError(
                f"{type(env).__name__}.step gives {len(endings) + 4} values. gymnax's gives six, "
                "or before version 1.1 five: observation, state, reward, done and info."
            )
        if len(endings) == 1:  # `done` is also true at the time limit
            in_time = getattr(own, "time", 0) + 1 < getattr(params, "max_steps_in_episode", np.inf)
            endings = [info.get("terminated", endings[0] & in_time), *endings]
        if "final_observation" in info:
            return info["final_observation"], after, reward, *endings
        if not hasattr(type(env), "step_env"):  # a wrapper would hand on that of what it wraps
            raise InputError(
                f"{type(env).__name__}.step loses an episode's last observation in its reset, as "
                "the five-value step of gymnax before 1.1 does. Give the environment without its "
                'wrappers, or put that in info["final_observation"].'
            )
        last = env.step_env(jax.random.split(key)[0], own, action, params)[0]  # as in its `step`
        pick = functools.partial(jnp.where, endings[0] | endings[1])
        return jax.tree.map(pick, last, observation), after, reward, *endings
