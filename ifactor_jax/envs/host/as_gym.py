"""An `Env` behind Gymnasium's interface."""

from collections.abc import Mapping
from typing import Any, ClassVar

import gymnasium
import numpy as np

from ...config import EnvConfig
from ...records import split_truth, tile_cameras
from .base import Env, Outcome, close_all
from .from_gym import FromGym
from .spaces import spaces_of


class AsGym(gymnasium.Env):
    """One of our own environments. Its true factors are in `info["factors"]`."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 25}  # type: ignore[misc]

    def __init__(self, env: Env, repeat: int, render_mode: str | None = None) -> None:
        self._env, self.repeat, self.render_mode = env, repeat, render_mode
        self.observation_space, self.action_space = spaces_of(env.spec)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._env.reset(int(self.np_random.integers(2**32)) if seed is None else seed % 2**32)
        return self._observe()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        outcome = _step(self._env, action)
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
    """A Gymnasium environment with an agent's spaces, action repeat and time limit."""

    def __init__(self, env: gymnasium.Env, config: EnvConfig) -> None:
        super().__init__(env)
        self.inner = FromGym(env, config)
        self.observation_space, self.action_space = spaces_of(self.inner.spec)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.inner.begin(seed, options)
        return _bare(self.inner.observe()), dict(self.inner.info)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        outcome = _step(self.inner, action)
        return _bare(self.inner.observe()), *_reward_and_endings(outcome), dict(self.inner.info)


def _step(env: Env, action: Any) -> Outcome:
    spec = env.spec
    action = np.eye(spec.action_size)[int(action)] if spec.discrete else np.clip(action, -1, 1)
    return env.step(np.asarray(action, np.float32))


def _reward_and_endings(outcome: Outcome) -> tuple[float, bool, bool]:
    return outcome.reward, bool(outcome.is_terminal), outcome.is_last and not outcome.is_terminal


def _bare(observation: Mapping[str, np.ndarray]) -> Any:
    return dict(observation) if len(observation) > 1 else next(iter(observation.values()))
