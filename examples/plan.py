"""Swing a pendulum up with no actor: learn a model from random play, and plan in it.

python examples/plan.py runs/pendulum
"""

import functools
import sys
from pathlib import Path

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from ifactor_jax.experiments import offline

import ifactor_jax
from ifactor_jax.predictor import Future

HORIZON = 20


def cost(future: Future, actions: jax.Array) -> jax.Array:
    """Upright and at rest, with little torque."""
    cos, sin, speed = jnp.asarray(future.observation).T
    return jnp.sum(jnp.arctan2(sin, cos) ** 2 + 0.1 * speed**2 + 0.001 * actions[:, 0] ** 2)


search = functools.partial(ifactor_jax.plan, cost=cost, candidates=64, rounds=3)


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


def play(env: gymnasium.Env, model: ifactor_jax.WorldModel, seeds: range) -> list[float]:
    """The return of an episode for each seed. Each plan starts from the last, a step later."""
    observe, returns = jax.jit(ifactor_jax.WorldModel.observe), []
    for seed in seeds:
        (observation, _), plan = env.reset(seed=seed), np.zeros((HORIZON, 1), np.float32)
        state, key, total, ended = None, jax.random.key(seed), 0.0, False
        while not ended:
            state = observe(model, observation[None], plan[:1], state)
            key, own_key = jax.random.split(key)
            later = np.vstack([plan[1:], plan[-1:]])
            plan = np.asarray(search(model, state, HORIZON, own_key, start=later))
            observation, reward, terminated, truncated, _ = env.step(plan[0])
            total, ended = total + float(reward), terminated or truncated
        returns.append(total)
    return returns


def main(folder: Path) -> None:
    env = gymnasium.make("Pendulum-v1")
    record(env, folder / "data", episodes=60)
    offline.main([f"--data={folder / 'data'}", f"--logdir={folder / 'model'}"])
    returns = play(env, ifactor_jax.load_world_model(folder / "model"), range(1000, 1005))
    print(f"The planner's returns are {np.round(returns)}. Random play scores about -1,200.")


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "runs/pendulum"))
