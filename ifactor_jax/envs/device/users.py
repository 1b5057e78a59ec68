"""A user's `DeviceEnv`, held to its contract, with a run's action repeat and time limit."""

import dataclasses
import functools
import json
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ...common.console import warn
from ...config import Config, EnvConfig
from ...errors import InputError, suggest
from ...records import ArraySpec, EnvSpec
from ...registry import import_named
from ..host.contract import numbers
from .base import DeviceEnv, StepResult, in_own_units

_TRIAL_ENVS = 3  # in the check of shapes; unlike 1, it cannot broadcast
_BATCHED = "Use @batched on a method for one environment."


class State(NamedTuple):
    """Checkpoints store these fields by name."""

    own: Any
    steps: jax.Array  # [B]: env steps since the reset


class UsersEnv(DeviceEnv):
    """It hashes by identity, so the user's object need not."""

    def __init__(self, env: DeviceEnv, config: EnvConfig) -> None:
        self._env, self._config, self.repeat = env, config, config.repeat
        self.own_repeat = env.repeat  # a run's default, if it is above 1
        self._keys = jax.ShapeDtypeStruct((_TRIAL_ENVS,), jax.random.key(0).dtype)
        self._states = self._traced("reset", self._keys)
        self._check()
        # As with Gymnasium, any step may terminate, whether or not the user has said so.
        self.spec = dataclasses.replace(env.spec, can_terminate=True)

    def reset(self, keys: jax.Array) -> State:
        return State(self._env.reset(keys), jnp.zeros(len(keys), jnp.int32))

    def step(self, state: State, action: jax.Array, keys: jax.Array) -> tuple[State, StepResult]:
        own, result = self._env.step(state.own, action, keys)
        own = jax.tree.map(lambda new, old: new.astype(old.dtype), own, state.own)
        steps, limit = state.steps + 1, self._config.episode_steps
        reward, is_last, is_terminal, diverged = (
            jnp.broadcast_to(jnp.asarray(x).astype(dtype), steps.shape)
            for x, dtype in zip(result, ("float32", "bool", "bool", "bool"), strict=True)
        )
        is_last |= is_terminal | ((steps >= limit) & (limit > 0))
        diverged |= ~jnp.isfinite(reward)
        if "vector" in self.spec.observation:
            diverged |= ~jnp.isfinite(self._env.observe(own)["vector"]).all(-1)
        return State(own, steps), StepResult(reward, is_last, is_terminal, diverged)

    def observe(self, state: State) -> dict[str, jax.Array]:
        return self._env.observe(state.own)

    def snapshot(self, state: State) -> State:
        """A checkpoint cannot hold a random key as it is."""
        stored = self._env.snapshot(state.own)
        stored = jax.tree.map(lambda x: jax.random.key_data(x) if _is_key(x) else x, stored)
        return state._replace(own=stored)

    def restore(self, snapshot: State) -> State:
        def as_before(x: Any, before: Any) -> Any:
            return jax.random.wrap_key_data(x) if _is_key(before) else x

        shapes = jax.eval_shape(self._env.snapshot, self._states)
        stored = jax.tree.map(as_before, snapshot.own, shapes)
        return snapshot._replace(own=self._env.restore(stored))

    def for_evaluation(self) -> "UsersEnv":
        return self._evaluated

    @functools.cached_property  # so that seeds share its compiled programs
    def _evaluated(self) -> "UsersEnv":
        return UsersEnv(self._env.for_evaluation(), self._config)

    def _traced(self, method: str, *inputs: Any) -> Any:
        """The shapes of what one of the user's methods gives."""
        name = f"{type(self._env).__name__}.{method}"
        try:
            outputs = jax.eval_shape(getattr(self._env, method), *inputs)
        except Exception as error:
            error.add_note(f"{name} was given {_TRIAL_ENVS} environments at once. {_BATCHED}")
            raise
        if outputs is None:
            raise InputError(f"{name} is missing, or returns nothing.")
        return outputs

    def _check(self) -> None:
        """Traces each method once, so that a wrong shape is named before anything compiles."""
        spec: Any = getattr(self._env, "spec", None)
        name = type(self._env).__name__
        _check_spec(spec, name)
        _check_limits(spec, name)
        _check_rows(self._states, f"{name}.reset")
        actions = jax.ShapeDtypeStruct((_TRIAL_ENVS, spec.action_size), jnp.float32)
        outputs = self._traced("step", self._states, actions, self._keys)
        if not isinstance(outputs, tuple) or len(outputs) != 2:
            raise InputError(f"{name}.step must give two things: the states and a StepResult.")
        stepped, result = outputs
        if _shapes(stepped) != _shapes(self._states):
            raise InputError(
                f"{name}.step gives the states {_shapes(stepped)}, "
                f"but reset gives {_shapes(self._states)}."
            )
        for (path, old), new in zip(
            jax.tree.leaves_with_path(self._states), jax.tree.leaves(stepped), strict=True
        ):
            if _generality(new) > _generality(old):
                raise InputError(
                    f"{name}.reset gives state{jax.tree_util.keystr(path)} as {old.dtype}, which "
                    f"cannot hold the {new.dtype} that step gives."
                )
        if not isinstance(result, StepResult) or {x.shape for x in result} - {(), (_TRIAL_ENVS,)}:
            raise InputError(
                f"{name}.step must give a StepResult with one number of each kind for each of "
                f"{_TRIAL_ENVS} environments, not {_shapes(result)}."
            )
        seen = self._traced("observe", self._states)
        _check_rows(seen, f"{name}.observe")
        found = jax.tree.map(lambda x: ArraySpec(x.shape[1:], x.dtype.name), seen)
        if not isinstance(found, dict) or found != dict(spec.observation):
            raise InputError(f"{name}.observe gives {found}, but its spec has {spec.observation}.")


def make(config: Config, task: Any) -> UsersEnv:
    """`task` is a `DeviceEnv`, or a function that gives one, or the `module:name` of either."""
    env = _named(task) if isinstance(task, str) else task
    if isinstance(env, type) or (callable(env) and not isinstance(env, DeviceEnv)):
        kwargs = config.gym.kwargs or "{}"
        try:
            env = env(**json.loads(kwargs))
        except TypeError as error:
            error.add_note(f"The task was called with gym.kwargs, which is {kwargs}.")
            raise
    elif config.gym.kwargs:
        warn("gym.kwargs has no effect, since the task is neither a class nor a function.")
    if not isinstance(env, DeviceEnv):
        raise InputError(
            f"With gym.on_device the task must give an instance of a subclass of DeviceEnv: {env!r}"
        )
    return UsersEnv(env, config.env)


def try_out(env: DeviceEnv) -> None:
    """Refuses an environment whose first observation, or first step, is not finite."""

    @jax.jit
    def trial(keys: jax.Array) -> tuple[Any, Any]:
        state = env.reset(keys)
        action = jax.nn.one_hot(jnp.zeros(len(keys), int), env.spec.action_size) * env.spec.discrete
        _, result = env.step(state, in_own_units(env.spec, action), keys)
        return env.observe(state).get("vector", 0.0), result

    vector, result = jax.device_get(trial(jax.random.split(jax.random.key(0), _TRIAL_ENVS)))
    numbers("The vector after a reset", vector)
    if result.diverged.all():
        numbers("The first reward", result.reward)
        raise InputError("The first step diverges, or the vector after it is not finite.")


def _named(task: str) -> Any:
    module, _, name = task.rpartition(":")
    if not module:
        raise InputError(f"With gym.on_device the task is MODULE:NAME, not {task}.")
    names = vars(import_named(module))
    if name not in names:
        raise InputError(f"{module} does not define {name}.{suggest(name, names)}")
    return names[name]


def _check_spec(spec: Any, name: str) -> None:
    def is_known(key: str, array: ArraySpec) -> bool:
        shape, dtype = array
        if not isinstance(shape, tuple) or not isinstance(dtype, str):
            return False
        if key == "image":
            return dtype == "uint8" and len(shape) == 3 and shape[-1] % 3 == 0
        return (key, dtype, len(shape)) == ("vector", "float32", 1)

    seen = spec.observation if isinstance(spec, EnvSpec) else {}
    if not seen or not all(is_known(*item) for item in seen.items()):
        raise InputError(
            f'{name}.spec must be an EnvSpec with an "image" [H, W, 3 x cameras] uint8, a "vector" '
            f'[D] float32, or both, each as in ArraySpec((3,), "float32"). It is {spec}.'
        )


def _check_limits(spec: EnvSpec, name: str) -> None:
    low, high = (np.array(x, float) for x in (spec.action_low, spec.action_high))
    sized = {low.size, high.size} <= {1, spec.action_size}
    if not sized or not (np.isfinite(low) & np.isfinite(high) & (low <= high)).all():
        raise InputError(
            f"{name} has actions from {spec.action_low} to {spec.action_high}. Each limit must be "
            f"one finite number or {spec.action_size}, and action_low at most action_high."
        )


def _check_rows(arrays: Any, method: str) -> None:
    if any(x.shape[:1] != (_TRIAL_ENVS,) for x in jax.tree.leaves(arrays)):
        raise InputError(
            f"{method} must give a row for each of {_TRIAL_ENVS} environments, but its "
            f"arrays are {_shapes(arrays)}. {_BATCHED}"
        )


def _shapes(arrays: Any) -> Any:
    return jax.tree.map(lambda x: list(x.shape), arrays)


def _generality(x: Any) -> int:
    """Floats hold whole numbers, and those hold truth values."""
    return sum(jax.dtypes.issubdtype(x.dtype, kind) for kind in (jnp.number, jnp.inexact))


def _is_key(x: Any) -> bool:
    return jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key)
