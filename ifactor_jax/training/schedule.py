"""What is due when. All of it follows from counters, so a run can stop and resume anywhere."""

import math
from typing import NamedTuple, Self

from ..config import Config

_MAX_ROLLOUT = 512  # vector steps; it bounds the steps that wait in the host's memory
_SHORT_EPISODE = 10  # agent steps; if episodes average fewer, the replay fills before the budget
_REVIEWS = [1000 * count for count in sorted({round(2 ** (i / 2)) for i in range(41)})]


class Schedule(NamedTuple):
    """A run's budget and its periodic tasks, counted in `unit`."""

    unit: str  # "steps" for env steps, or "updates"
    budget: int
    log_every: int
    save_every: int
    eval_every: int = 0  # 0 for never
    reviews: tuple[int, ...] = ()  # the counts at which the agent reviews its experience

    @classmethod
    def of(cls, config: Config, reviews: bool = False) -> Self:
        """An offline run counts updates. One environment in this process is never evaluated.

        A dataset is reviewed once, and a replay each time that it has grown by two fifths.
        """
        offline, output = config.offline, config.output
        if not config.is_online:
            at = (0,) * reviews
            return cls("updates", offline.updates, offline.log_every, offline.save_every, 0, at)
        eval_every = 0 if config.env.in_process else config.eval.every
        at = (config.train.prefill, *(x for x in _REVIEWS if x > config.train.prefill)) * reviews
        return cls("steps", config.steps, output.log_every, output.save_every, eval_every, at)

    def next_stop(self, now: int) -> int:
        """The first count after `now` at which anything is due."""
        intervals = filter(None, (self.log_every, self.save_every, self.eval_every))
        reviews = (count for count in self.reviews if count > now)
        return min(self.budget, *((now // every + 1) * every for every in intervals), *reviews)

    def review_due(self, last: int, now: int) -> bool:
        """Whether another must follow the one at `last`. None is left for the budget's end."""
        return now < self.budget and any(last < count <= now for count in self.reviews)

    def is_due(self, every: int, last: int, now: int) -> bool:
        """Whether a task that ran at `last` must run again. All run at the end of the budget."""
        return every > 0 and (now >= self.budget or now // every > last // every)


def updates_owed(config: Config, env_steps: int, vector_steps: int, updates: int) -> int:
    """How many more updates the env steps have earned.

    The prefill earns one round of updates, and so does each whole round of steps after it. None is
    made until the replay buffer holds one sequence.
    """
    train = config.train
    rounds = 1 + (env_steps - train.prefill) // train.round_steps
    may_learn = rounds > 0 and vector_steps >= train.length
    return rounds * train.round_updates - updates if may_learn else 0


def rollout_length(config: Config, env_steps: int, vector_steps: int, until: int) -> int:
    """How many vector steps can be taken before updates may be owed, or `until` be reached."""
    train = config.train
    to_round = train.round_steps - (env_steps - train.prefill) % train.round_steps
    to_updates = train.prefill - env_steps if env_steps < train.prefill else to_round
    steps = min(until - env_steps, to_updates)
    limit = train.length - vector_steps if vector_steps < train.length else _MAX_ROLLOUT
    return min(math.ceil(steps / (config.envs * config.env.repeat)), limit)


def replay_capacity(config: Config, env_steps: int, can_terminate: bool = False) -> int:
    """Slots per stream for `env_steps`, within the setting. An episode's first step takes one."""
    per_stream = min(env_steps, config.train.replay_steps) / config.envs
    short = _SHORT_EPISODE * config.env.repeat
    episode = config.env.episode_steps or short
    episode = min(episode, short) if can_terminate else episode
    slots_per_episode = math.ceil(episode / config.env.repeat) + 1
    return max(config.train.length, math.ceil(per_stream / episode * slots_per_episode) + 2)
