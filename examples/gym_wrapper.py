"""A trained run as a Gymnasium wrapper, which hands the reward-relevant blocks to any agent.

python examples/gym_wrapper.py runs/Pendulum-v1/small-seed0 Pendulum-v1
"""

import argparse
from typing import Any

import gymnasium
import jax
import numpy as np

import ifactor_jax


class RewardRelevantBlocks(gymnasium.Wrapper):
    """Observations are the model's features. Actions are the environment's own."""

    def __init__(self, env: gymnasium.Env, logdir: str) -> None:
        self.policy = ifactor_jax.load_policy(logdir)
        super().__init__(self.policy.wrap(env))
        self.encode = jax.jit(self.policy.encode)
        shape = self.policy.features(self.policy.initial()).shape
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, shape)

    def reset(self, **kwargs: Any) -> tuple[np.ndarray, dict]:
        observation, info = self.env.reset(**kwargs)
        self.state = self.encode(self.policy.initial(), observation)
        return np.array(self.policy.features(self.state)), info

    def step(self, action: Any) -> tuple:
        observation, *outcome = self.env.step(action)
        self.state = self.encode(self.state, observation, action)
        return np.array(self.policy.features(self.state)), *outcome


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logdir", help="the folder of a trained run")
    parser.add_argument("task", help="the Gymnasium ID that it was trained on")
    args = parser.parse_args()
    env = RewardRelevantBlocks(gymnasium.make(args.task), args.logdir)
    env.reset(seed=0)
    features, reward, *_ = env.step(env.action_space.sample())  # your agent goes here
    print(f"Your agent sees {len(features)} features, and its first reward is {reward:.2f}.")
