"""A stand-in for a robot: two cameras, joint sensors in raw counts, and true factors.

python examples/robot.py
ifactor gym --task=examples.robot:Arm --kwargs=length=30
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

import ifactor_jax


class Arm(gymnasium.Env):
    """Drive a slide to the target. Only the cameras show the target, and a lamp flickers."""

    def __init__(self, length: int = 20) -> None:
        camera = spaces.Box(0, 255, (16, 16, 3), np.uint8)
        counts = spaces.Box(-np.inf, np.inf, (1,))
        self.observation_space = spaces.Dict(front=camera, wrist=camera, encoder=counts)
        self.action_space = spaces.Box(0, 24, (1,))  # volts; 12 holds it still
        self.length = length

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        self.slide, self.target, self.steps = 0.0, self.np_random.uniform(-1, 1), 0
        return self.sense()

    def step(self, action: np.ndarray) -> tuple[dict, float, bool, bool, dict]:
        self.slide = np.clip(self.slide + 0.02 * (action[0] - 12), -1, 1)
        self.steps += 1
        observation, info = self.sense()
        millimetres = 1000 * abs(self.slide - self.target)
        return observation, -millimetres, False, self.steps == self.length, info

    def sense(self) -> tuple[dict, dict]:
        lamp, (front, wrist) = self.np_random.random(), np.zeros((2, 16, 16, 3), np.uint8)
        front[..., 1] = 255 * np.exp(-np.square(np.linspace(-1, 1, 16) - self.target) / 0.1)
        wrist[:4] = 255 * lamp
        counts = np.array([40_000 + 5000 * self.slide], np.float32)
        factors = {"slide": self.slide, "target": self.target, "lamp": lamp}
        return {"front": front, "wrist": wrist, "encoder": counts}, {"factors": factors}


if __name__ == "__main__":
    settings = {"preset": "small", "steps": 6000, "env": {"image_size": 16}}
    print(ifactor_jax.train(Arm, settings, "runs/arm")["eval_return"])
