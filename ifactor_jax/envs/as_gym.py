"""An `Env` behind Gymnasium's interface."""

from typing import Any, ClassVar

import gymnasium
import numpy as np

from ..records import split_truth, tile_cameras
from .base import Env
from .spaces import spaces_of
from .worker import close_all


class AsGym(gymnasium.Env):
    """The true factors, if the environment shows any, are in `info["factors"]`."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 25}  # type: ignore[misc]

    def __init__(self, env: Env, render_mode: str | None = None) -> None:
        self._env, self.render_mode = env, render_mode
        self.observation_space, self.action_space = spaces_of(env.spec)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._env.reset(int(self.np_random.integers(2**32)) if seed is None else seed % 2**32)
        return self._observe()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        spec = self._env.spec
        action = np.eye(spec.action_size)[int(action)] if spec.discrete else np.clip(action, -1, 1)
        outcome = self._env.step(np.asarray(action, np.float32))
        observation, info = self._observe(fresh=not outcome.diverged)
        terminated = bool(outcome.is_terminal)
        return observation, outcome.reward, terminated, outcome.is_last and not terminated, info

    def render(self) -> Any:
        image = self._latest.get("image")
        return tile_cameras(image) if self.render_mode and image is not None else None

    def close(self) -> None:
        close_all([self._env])

    def _observe(self, fresh: bool = True) -> tuple[Any, dict[str, Any]]:
        if fresh:
            self._latest = self._env.observe()
        seen, factors = split_truth({key: np.array(x) for key, x in self._latest.items()})
        info = getattr(self._env, "info", {}) | ({"factors": factors} if factors else {})
        return seen if len(seen) > 1 else next(iter(seen.values())), info
