"""Swing a pendulum up with no actor: learn a model from random play, and plan in it with CEM.

python examples/plan.py runs/pendulum
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from ifactor_jax.experiments import offline

import ifactor_jax

HORIZON, CANDIDATES, ELITES, ITERATIONS = 20, 256, 24, 3


def record(env: gymnasium.Env, folder: Path, episodes: int) -> None:
    """Random actions, each of which is held for a few steps."""
    folder.mkdir(parents=True, exist_ok=True)
    env.action_space.seed(0)
    for episode in range(episodes):
        steps = [(env.reset(seed=episode)[0], 0 * env.action_space.sample(), 0.0)]
        ended = False
        while not ended:
            action = env.action_space.sample() if len(steps) % 4 == 1 else steps[-1][1]
            observation, reward, terminated, truncated, _ = env.step(action)
            steps.append((observation, action, float(reward)))
            ended = terminated or truncated
        observation, action, reward = map(np.array, zip(*steps, strict=True))
        np.savez(folder / f"{episode}.npz", observation=observation, action=action, reward=reward)


def planner(model: ifactor_jax.WorldModel, low: np.ndarray, high: np.ndarray) -> Callable[..., Any]:
    """The cross-entropy method: (state, the plan so far [H, A], key) -> a better plan."""

    def improve(state: Any, plan: jax.Array, key: jax.Array) -> jax.Array:
        std = jnp.broadcast_to((high - low) / 2, plan.shape)
        for own_key in jax.random.split(key, ITERATIONS):
            noise = jax.random.normal(own_key, (CANDIDATES, *plan.shape))
            tried = jnp.clip(plan + std * noise, low, high)
            rewards: Any = jax.vmap(model.imagine, (None, 0))(state, tried).reward
            best = tried[jnp.argsort(-rewards.sum(1))[:ELITES]]
            plan, std = best.mean(0), best.std(0)
        return plan

    return jax.jit(improve)


def play(env: gymnasium.Env, model: ifactor_jax.WorldModel, seeds: range) -> list[float]:
    """The return of an episode for each seed."""
    space: Any = env.action_space
    improve, middle = planner(model, space.low, space.high), (space.low + space.high) / 2
    observe, returns = jax.jit(ifactor_jax.WorldModel.observe), []
    for seed in seeds:
        (observation, _), action = env.reset(seed=seed), middle
        state, plan, key = None, jnp.stack([middle] * HORIZON), jax.random.key(seed)
        total, ended = 0.0, False
        while not ended:
            state = observe(model, observation[None], action[None], state)
            key, own_key = jax.random.split(key)
            plan = improve(state, plan, own_key)
            action, plan = np.asarray(plan[0]), jnp.roll(plan, -1, 0).at[-1].set(middle)
            observation, reward, terminated, truncated, _ = env.step(action)
            total, ended = total + float(reward), terminated or truncated
        returns.append(total)
    return returns


def main(folder: Path) -> None:
    env = gymnasium.make("Pendulum-v1")
    record(env, folder / "data", episodes=60)
    offline.main([f"--data={folder / 'data'}", f"--logdir={folder / 'model'}", "--updates=2000"])
    returns = play(env, ifactor_jax.load_world_model(folder / "model"), range(1000, 1005))
    print(f"The planner's returns are {np.round(returns)}. Random play scores about -1,200.")


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "runs/pendulum"))
