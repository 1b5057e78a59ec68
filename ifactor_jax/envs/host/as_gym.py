"""An `Env` behind Gymnasium's interface."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import gymnasium
import numpy as np

from ...common.action_units import ActionUnits
from ...errors import InputError
from ...records import ArraySpec, EnvSpec, split_truth, tile_cameras
from .base import Env, Outcome, close_all
from .from_gym import FromGym
from .spaces import spaces_of


class AsGym(gymnasium.Env):
    """One of our own environments. Its true factors are in `info["factors"]`."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 25}  # type: ignore[misc]

    def __init__(self, env: Env, repeat: int, render_mode: str | None = None) -> None:
        self._env, self.repeat, self.render_mode = env, repeat, render_mode
        self.observation_space, self.action_space = spaces_of(env.spec)
        self._units = ActionUnits.of(env.spec)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._env.reset(int(self.np_random.integers(2**32)) if seed is None else seed % 2**32)
        return self._observe()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        outcome = self._env.step(_for_agent(self._units, action).astype(np.float32))
        observation, info = self._observe(fresh=not outcome.diverged)
        return observation, *_reward_and_endings(outcome), info

    def render(self) -> Any:
        return tile_cameras(self._latest["image"]) if self.render_mode else None

    def close(self) -> None:
        close_all([self._env])

    def _observe(self, fresh: bool = True) -> tuple[Any, dict[str, Any]]:
        if fresh:
            self._latest = self._env.observe()
        seen, factors = split_truth({key: np.array(x) for key, x in self._latest.items()})
        return _bare(seen), {"factors": factors}


class Packed(gymnasium.Wrapper):
    """The environment of `inner`, with its repeat and time limit, and the spaces of a policy.

    `learned` is the spec of that policy's run, and `dtype` the type in which it takes a vector.
    """

    def __init__(self, env: gymnasium.Env, inner: FromGym, learned: EnvSpec, dtype: str) -> None:
        super().__init__(env)
        self._inner, self._units = inner, ActionUnits.of(learned)
        self._shapes = {
            key: ArraySpec(x.shape, dtype) if key == "vector" else x
            for key, x in learned.observation.items()
        }
        shown = dataclasses.replace(learned, observation=self._shapes)
        self.observation_space, self.action_space = spaces_of(shown)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._inner.begin(seed, options)
        return self._observe(), dict(self._inner.info)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        outcome = self._inner.step(_for_agent(self._units, action))
        return self._observe(), *_reward_and_endings(outcome), dict(self._inner.info)

    def _observe(self) -> Any:
        return _bare({k: x.astype(self._shapes[k].dtype) for k, x in self._inner.observe().items()})


def _for_agent(units: ActionUnits, action: Any) -> np.ndarray:
    """[A], from one action in the environment's units. One beyond the limits is clipped."""
    numbers = np.ravel(np.asarray(action, float))
    if len(numbers) != units.width or (units.choices and not units.to_agent(numbers).any()):
        raise InputError(f"The action {action} is not in {units.describe()}.")
    return units.to_agent(numbers).clip(-1, 1)


def _reward_and_endings(outcome: Outcome) -> tuple[float, bool, bool]:
    return outcome.reward, bool(outcome.is_terminal), outcome.is_last and not outcome.is_terminal


def _bare(observation: Mapping[str, np.ndarray]) -> Any:
    return dict(observation) if len(observation) > 1 else next(iter(observation.values()))
