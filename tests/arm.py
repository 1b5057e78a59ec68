"""The example's robot, with settings small enough for tests. Workers import this file."""

import threading

import numpy as np

from examples.robot import Arm

SETTINGS = {
    "preset": "debug",
    "steps": 3000,
    "env": {"image_size": 8, "workers": 1},
    "gym.kwargs": {"length": 10},
    "model": {"h_sizes": (24, 8, 4, 4), "patches": (4,), "head": (32,), "learning_rate": 3e-3},
    "model.betas": (0.1, 0.1, 1, 1),
    "model.std_bias": -2,
    "policy": {"actor": (32,), "value": (32,), "horizon": 5, "discount": 0.8, "value_unit": 1},
    "policy.actor_learning_rate": 2e-3,
    "policy.value_learning_rate": 2e-3,
    "train": {"batch": 8, "round_steps": 20, "round_updates": 10, "precision": "float32"},
    "train.replay_steps": 400,
    "eval": {"every": 3000, "episodes": 10},
    "output.save_every": 3000,
}


class Unplugged(Arm):
    """Notes every call, and fails at its 26th step."""

    def __init__(self, calls, length):
        super().__init__(length)
        self.calls = calls
        calls.append("make")

    def reset(self, **kwargs):
        self.calls.append("reset")
        return super().reset(**kwargs)

    def step(self, action):
        assert threading.current_thread() is threading.main_thread()
        self.calls.append("step")
        if self.calls.count("step") == 26:
            raise OSError("the cable came out")
        return super().step(action)

    def close(self):
        self.calls.append("close")


def record(path, seed):
    """An episode of 11 steps at 18 volts, as the robot's own logger would save it."""
    arm, volts = Arm(10), np.float32([18])
    steps = [(arm.reset(seed=seed)[0], 0.0), *(arm.step(volts)[:2] for _ in range(10))]
    seen = {f"observation.{key}": [x[key] for x, _ in steps] for key in arm.observation_space}
    np.savez(path, **seen, action=[[np.nan], *[volts] * 10], reward=[x for _, x in steps])
