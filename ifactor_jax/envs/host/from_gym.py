"""A Gymnasium environment as an `Env`, and the one that a task names."""

import functools
import importlib
import json
import math
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from ...config import Config, EnvConfig, GymConfig
from ...errors import InputError, suggest
from .base import MakeEnv, Outcome, repeated, shapes_of, truth_of
from .spaces import Packing

MakeGym = Callable[..., gymnasium.Env]
Task = str | MakeGym | None  # an ID, module:ID, module:function, or the function itself


class FromGym:
    """With `truth` it also shows `info["factors"]`, and takes a step to learn their sizes."""

    def __init__(self, env: gymnasium.Env, config: EnvConfig, truth: bool = False) -> None:
        self._env, self._config, self._steps = env, config, 0
        self.packing = Packing.of(env.observation_space, env.action_space, config.image_size)
        self.spec = self.packing.spec
        self.info: dict[str, Any] = {}
        self._factors: dict[str, np.ndarray] | None = None
        if truth:
            self._factors = {}
            self.reset(0)
            self.step(np.zeros(self.spec.action_size, np.float32))
            self.spec = self.spec.with_observation(shapes_of(self.observe()))

    def reset(self, seed: int | None, options: Any = None) -> None:
        self._success: bool | None = None
        self._steps, more = 0, {"options": options} if options else {}
        self._remember(*self._env.reset(seed=seed, **more))

    def step(self, action: np.ndarray) -> Outcome:
        native = self.packing.actions.unpack(action)

        def once() -> Outcome:
            observation, reward, terminated, truncated, info = self._env.step(native)
            self._remember(observation, info)
            if not math.isfinite(reward := float(np.asarray(reward).item())):
                raise ValueError(f"The reward is {reward}.")
            # Goal environments mean the last step, and Meta-World and its kin any step.
            if "is_success" in info:
                self._success = bool(info["is_success"])
            elif "success" in info:
                self._success = bool(info["success"] or self._success)
            is_last = bool(terminated or truncated)
            return Outcome(reward, 1, is_last, bool(terminated), success=self._success)

        outcome = repeated(once, self._config, self._steps)
        self._steps += outcome.env_steps
        return outcome

    def observe(self) -> Mapping[str, np.ndarray]:
        return self.packing.observations.pack(self._observation) | (self._factors or {})

    def close(self) -> None:
        self._env.close()

    def _remember(self, observation: Any, info: dict[str, Any]) -> None:
        self._observation, self.info = observation, info
        if self._factors is not None and "factors" in info:
            given = info["factors"]
            named = given if isinstance(given, Mapping) else {"factors": given}
            self._factors |= truth_of(**{str(name): np.ravel(x) for name, x in named.items()})


def make(config: Config, scoring: bool, task: str | MakeGym) -> MakeEnv:
    """What a worker calls to make the Gymnasium environment `task`."""
    return functools.partial(open_gym, task, config.gym, config.env, scoring)


def open_gym(task: str | MakeGym, gym: GymConfig, config: EnvConfig, truth: bool) -> FromGym:
    """Makes the environment, in the process that will step it."""
    kwargs = {"render_mode": "rgb_array"} if gym.pixels else {}
    kwargs |= json.loads(gym.kwargs or "{}")
    env = _make(task, kwargs) if isinstance(task, str) else task(**kwargs)
    if not isinstance(env, gymnasium.Env):
        hint = " A DeviceEnv needs --on_device." if hasattr(env, "for_evaluation") else ""
        raise InputError(f"{task!r} must give a gymnasium.Env, not {type(env).__name__}.{hint}")
    try:
        return FromGym(observed(env, gym), config, truth)
    except BaseException as error:
        env.close()
        if isinstance(error, gymnasium.error.Error):
            raise InputError(f"Cannot use {task}: {error}") from error
        raise


def observed(env: gymnasium.Env, gym: GymConfig) -> gymnasium.Env:
    """`env`, with the observation that the settings ask for."""
    if gym.pixels:
        return gymnasium.wrappers.AddRenderObservation(env, render_only=True)
    if not (keys := [key.strip() for key in gym.observation_keys.split(",") if key.strip()]):
        return env
    if not isinstance(space := env.observation_space, gymnasium.spaces.Dict):
        raise InputError(f"--observation_keys picks from a Dict, and the observation is {space}.")
    for key in keys:
        if key not in space.spaces:
            held = ", ".join(map(str, space.spaces))
            raise InputError(f"The observation has no {key}. It has: {held}.")
    return gymnasium.wrappers.FilterObservation(env, keys)


def _make(task: str, kwargs: dict[str, Any]) -> Any:
    module, _, name = task.rpartition(":")
    try:
        if module:
            sys.path.append(str(Path.cwd()))  # the installed command does not look there
            factory = getattr(importlib.import_module(module), name, None)
            if callable(factory) and name not in gymnasium.registry:
                return factory(**kwargs)
            if not any(known.startswith(name) for known in gymnasium.registry):
                near = suggest(name, [*vars(sys.modules[module]), *gymnasium.registry])
                raise InputError(f"{module} neither defines nor registers {name}.{near}")
        return gymnasium.make(name, **kwargs)
    except (gymnasium.error.Error, ImportError, TypeError) as error:
        if isinstance(error, TypeError) and "argument" not in str(error):
            raise  # a fault in the environment's own code, which needs its traceback
        raise InputError(f"Cannot make {task}: {error}") from error
