"""A Gymnasium environment as an `Env`, and the one that a task names."""

import contextlib
import dataclasses
import json
import os
import pickle
from collections.abc import Callable, Mapping
from typing import Any

import cloudpickle
import gymnasium
import numpy as np

from ...common.console import warn
from ...config import Config, EnvConfig, GymConfig
from ...errors import ContractError, InputError, suggest
from ...registry import import_named
from . import contract
from .base import MakeEnv, Outcome, Repeating, shapes_of, truth_of
from .rendering import render_without_screen
from .spaces import Packing

MakeGym = Callable[..., gymnasium.Env]
Task = str | MakeGym | None  # an ID, module:ID, module:function, or the function itself


class FromGym(Repeating):
    """With `truth` it also shows `info["factors"]`, and takes a step to learn their sizes."""

    def __init__(self, env: gymnasium.Env, config: EnvConfig, truth: bool = False) -> None:
        self._env, self.config, self.steps = env, config, 0
        self.packing = Packing.of(env.observation_space, env.action_space, config.image_size)
        self.spec, self._judges = self.packing.spec, True
        self.info: Mapping[str, Any] = {}
        self._factors: dict[str, np.ndarray] | None = None
        if truth:
            self._factors = {}
            self.reset(0)
            self.step(np.zeros(self.spec.action_size, np.float32))
            shapes = {**self.spec.observation, **shapes_of(self._factors)}
            self.spec = dataclasses.replace(self.spec, observation=shapes)

    def reset(self, seed: int) -> None:
        self.begin(int(seed) % 2**31)  # a simulator in C may take it as an int

    def begin(self, seed: int | None, options: Any = None) -> None:
        """Gymnasium's reset, with the seed as it is."""
        self._success: bool | None = None
        self.steps, more = 0, {"options": options} if options else {}
        self._remember(*contract.reset(self._env, seed=seed, **more))

    def env_step(self, action: np.ndarray) -> Outcome:
        native = self.packing.actions.unpack(action)  # anew, as some change it in place
        observation, reward, terminated, truncated, info = contract.step(self._env, native)
        self._remember(observation, info)
        self._judge(info)
        return Outcome(reward, 1, terminated or truncated, terminated, success=self._success)

    def observe(self) -> Mapping[str, np.ndarray]:
        return self.packing.observations.pack(self._observation) | (self._factors or {})

    def close(self) -> None:
        self._env.close()

    def _judge(self, info: Mapping[str, Any]) -> None:
        """Goal environments mean the last step, and Meta-World and its kin any step."""
        key = "is_success" if "is_success" in info else "success"
        if key not in info or not self._judges:
            return
        try:
            earlier = key == "success" and bool(self._success)
            self._success = contract.flag(key, info[key]) or earlier
        except ContractError:
            warn(f"No success rate is logged, since info[{key!r}] is {info[key]!r}.")
            self._judges, self._success = False, None

    def _remember(self, observation: Any, info: Mapping[str, Any]) -> None:
        self._observation, self.info = observation, info
        if self._factors is not None and "factors" in info:
            given = info["factors"]
            named = given if isinstance(given, Mapping) else {"factors": given}
            arrays = {str(k): contract.numbers(f"The factor {k}", x) for k, x in named.items()}
            self._factors |= truth_of(**{name: x.ravel() for name, x in arrays.items()})


def make(config: Config, scoring: bool, task: str | MakeGym) -> MakeEnv:
    """What a worker calls to make the Gymnasium environment `task`.

    It takes this process's registered IDs along, since a worker never runs a notebook's cells, or
    what is under a script's main guard.
    """
    registered, origin = _converted(cloudpickle.dumps, gymnasium.registry), os.getpid()

    def make_env() -> FromGym:
        if os.getpid() != origin:
            gymnasium.registry.update(_converted(pickle.loads, registered))
        return open_gym(task, config.gym, config.env, scoring)

    return make_env


def open_gym(task: str | MakeGym, gym: GymConfig, config: EnvConfig, truth: bool) -> FromGym:
    """Makes the environment, in the process that will step it."""
    render_without_screen()
    kwargs = {"render_mode": "rgb_array"} if gym.pixels else {}
    kwargs |= json.loads(gym.kwargs or "{}")
    env = _make(task, kwargs) if isinstance(task, str) else task(**kwargs)
    contract.check_type(env, task)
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
            names = vars(import_named(module))
            if callable(factory := names.get(name)) and name not in gymnasium.registry:
                return factory(**kwargs)
            if not any(known.startswith(name) for known in gymnasium.registry):
                near = suggest(name, [*names, *gymnasium.registry])
                raise InputError(f"{module} neither defines nor registers {name}.{near}")
        return gymnasium.make(name, **kwargs)
    except (gymnasium.error.Error, ImportError, TypeError) as error:
        if isinstance(error, TypeError) and "argument" not in str(error):
            raise  # a fault in the environment's own code, which needs its traceback
        raise InputError(f"Cannot make {task}: {error}") from error


def _converted(convert: Callable[[Any], Any], entries: Mapping[str, Any]) -> dict[str, Any]:
    converted = {}
    for name, entry in list(entries.items()):
        with contextlib.suppress(Exception):  # another task's entry must not stop this one
            converted[name] = convert(entry)
    return converted
