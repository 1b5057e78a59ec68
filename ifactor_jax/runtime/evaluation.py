"""Whole episodes of a policy without exploration."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from ..envs.base import Split
from ..envs.handles import Hurried
from ..envs.pure import PureEnv
from ..envs.suites import Environment, Envs, open_envs
from ..envs.vector import MOST_DEATHS
from ..envs.worker import Reset
from ..errors import EnvFailure, warn
from ..learner.acting import Weights, act
from ..learner.agent import Agent
from ..records import Transition
from ..seeds import Purpose, derive
from ..settings.schema import Config

_MOST_ENVS = 10
_MOST_RECORDED = 1001  # steps of the first episode


class Evaluation(NamedTuple):
    returns: list[float]
    lengths: list[int]  # in env steps
    first_episode: Transition  # [T, 1, ...]


def evaluation_envs(source: Environment, config: Config) -> Envs:
    source = source.for_evaluation() if isinstance(source, PureEnv | Split) else source
    count = 1 if config.env.in_process else min(config.eval.episodes, _MOST_ENVS)
    return open_envs(source, count, config.env)


def evaluate(
    agent: Agent, weights: Weights, envs: Envs, hurried: Hurried = lambda: False
) -> Evaluation | None:
    """Plays `eval.episodes` episodes, which start the same way each time. None if hurried."""
    config, envs.hurried = agent.config.eval, hurried
    seeds = [derive(config.seed, Purpose.EVAL_EPISODE, i) for i in range(config.episodes)]
    batches = []
    for first in range(0, len(seeds), envs.count):
        for _ in range(MOST_DEATHS):
            batch = _play(agent, weights, envs, seeds[first : first + envs.count])
            if hurried():
                return None
            if batch:
                break
        else:
            raise EnvFailure(
                f"An evaluation lost a worker {MOST_DEATHS} times. The causes are above."
            )
        batches.append(batch)
    returns, lengths, episodes = zip(*batches, strict=True)
    return Evaluation([*itertools.chain(*returns)], [*itertools.chain(*lengths)], episodes[0])


def _play(agent: Agent, weights: Weights, envs: Envs, seeds: Sequence[int]) -> Evaluation | None:
    """An episode for each seed. None if it was hurried, or lost a worker."""
    config, restarts, recorded = agent.config, envs.restarts, list[Transition]()
    envs.advance([*map(Reset, seeds), *[None] * (envs.count - len(seeds))])
    latent = jax.device_get(agent.world.initial(envs.count))
    totals, taken = np.zeros(envs.count), np.zeros(envs.count, int)
    for tick in itertools.count():
        if envs.restarts > restarts or envs.hurried():
            return None
        step = envs.latest
        if tick < _MOST_RECORDED and not (recorded and recorded[-1].is_last[0]):
            recorded.append(jax.tree.map(lambda x: x[:1].copy(), step))
        playing = ~step.is_last & (np.arange(envs.count) < len(seeds))
        if not playing.any():
            break
        if tick == config.eval.max_steps and not config.env.episode_steps:
            warn(f"Evaluation episodes were cut at eval.max_steps, {tick:,} agent steps.")
            break
        outputs = act(agent, weights, latent, step, np.uint32(seeds[0]), tick, False)
        latent, actions = jax.device_get(outputs)
        commands = [a if on else None for a, on in zip(actions, playing, strict=True)]
        taken += [outcome.env_steps if outcome else 0 for outcome in envs.advance(commands)]
        totals += playing * envs.latest.reward
    episode = jax.tree.map(lambda *xs: np.stack(xs), *recorded)
    return Evaluation(totals[: len(seeds)].tolist(), taken[: len(seeds)].tolist(), episode)
