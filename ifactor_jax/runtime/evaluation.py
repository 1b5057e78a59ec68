"""Whole episodes of a policy without exploration."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from ..envs.base import Split
from ..envs.pure import PureEnv
from ..envs.suites import Environment, Envs, open_envs
from ..envs.worker import Reset
from ..learner.acting import Weights, act
from ..learner.agent import Agent
from ..records import Transition
from ..seeds import Purpose, derive
from ..settings.schema import Config

_MOST_ENVS = 10


class Evaluation(NamedTuple):
    returns: list[float]
    lengths: list[int]  # in env steps
    first_episode: Transition  # [T, 1, ...]


def evaluation_envs(source: Environment, config: Config) -> Envs:
    source = source.for_evaluation() if isinstance(source, PureEnv | Split) else source
    return open_envs(source, min(config.eval.episodes, _MOST_ENVS), config.env.workers)


def evaluate(
    agent: Agent, weights: Weights, envs: Envs, on_step: Callable[[], None] = lambda: None
) -> Evaluation:
    """Plays `eval.episodes` episodes, which start the same way each time."""
    config = agent.config.eval
    returns: list[float] = []
    lengths: list[int] = []
    recorded: list[Transition] = []
    for first in range(0, config.episodes, envs.count):
        episodes = range(first, min(first + envs.count, config.episodes))
        seeds = [derive(config.seed, Purpose.EVAL_EPISODE, episode) for episode in episodes]
        envs.advance([*map(Reset, seeds), *[None] * (envs.count - len(seeds))])
        latent = jax.device_get(agent.world.initial(envs.count))
        totals, taken, tick = np.zeros(envs.count), np.zeros(envs.count, int), 0
        while True:
            step = envs.latest
            if first == 0 and not (recorded and recorded[-1].is_last[0]):
                recorded.append(step)
            playing = ~step.is_last & (np.arange(envs.count) < len(seeds))
            if not playing.any():
                break
            on_step()
            outputs = act(agent, weights, latent, step, np.uint32(seeds[0]), tick, False)
            latent, actions = jax.device_get(outputs)
            commands = [a if on else None for a, on in zip(actions, playing, strict=True)]
            taken += [outcome.env_steps if outcome else 0 for outcome in envs.advance(commands)]
            totals += playing * envs.latest.reward
            tick += 1
        returns += totals[: len(seeds)].tolist()
        lengths += taken[: len(seeds)].tolist()
    episode = jax.tree.map(lambda *xs: np.stack([x[:1] for x in xs]), *recorded)
    return Evaluation(returns, lengths, episode)
