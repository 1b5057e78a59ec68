"""What is due when. All of it follows from counters, so a run can stop and resume anywhere."""

import math

from ..records import Array
from ..settings.schema import Config

_MOST_QUIET_TICKS = 512  # bounds the steps that wait on the host
_SHORT_EPISODE = 10  # agent steps; if episodes average fewer, the replay fills before the budget


def rounds_earned(config: Config, env_steps: Array) -> Array:
    """One for the prefill, and one for each whole round of steps after it. At most 0 before."""
    return 1 + (env_steps - config.train.prefill) // config.train.round_steps


def updates_earned(config: Config, env_steps: int) -> int:
    return max(0, rounds_earned(config, env_steps)) * config.train.round_updates


def acts_uniformly(config: Config, env_steps: Array, inherited: Array) -> Array:
    """In the prefill, unless the weights have `inherited` updates from another run."""
    return (env_steps < config.train.prefill) & (inherited == 0)


def steps_to_rest(config: Config, env_steps: int) -> int:
    """Env steps to the next log, checkpoint or evaluation, or to the budget."""
    intervals = (config.output.log_every, config.output.save_every, config.eval.every)
    return min(config.steps - env_steps, *(every - env_steps % every for every in intervals))


def quiet_ticks(config: Config, env_steps: int, ticks: int) -> int:
    """How many ticks can be taken before anything may be due, since none exceeds its repeat."""
    train = config.train
    to_round = train.round_steps - (env_steps - train.prefill) % train.round_steps
    steps = min(
        steps_to_rest(config, env_steps),
        train.prefill - env_steps if env_steps < train.prefill else to_round,
    )
    most = train.length - ticks if ticks < train.length else _MOST_QUIET_TICKS
    return min(math.ceil(steps / (config.envs * config.env.repeat)), most)


def crossed(every: int, before: int, now: int) -> bool:
    """Whether a multiple of `every` lies in (before, now]."""
    return now // every > before // every


def replay_capacity(config: Config, env_steps: int, can_terminate: bool = False) -> int:
    """Slots per stream for `env_steps`, within the setting. An episode's first step takes one."""
    per_stream = min(env_steps, config.train.replay_steps) / config.envs
    short = _SHORT_EPISODE * config.env.repeat
    episode = config.env.episode_steps or short
    episode = min(episode, short) if can_terminate else episode
    slots_per_episode = math.ceil(episode / config.env.repeat) + 1
    return max(config.train.length, math.ceil(per_stream / episode * slots_per_episode) + 2)
