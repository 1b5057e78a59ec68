"""The environment that a run's settings name, and many of it at once."""

import dataclasses
import functools

from ..errors import InputError
from ..settings.schema import Config
from .base import MakeEnv
from .cartpole import Cartpole
from .dmc import DMC
from .pure import PureEnv
from .pure_vector import PureVectorEnv
from .vector import VectorEnv

Environment = MakeEnv | PureEnv
Envs = VectorEnv | PureVectorEnv

_SCORING_RANGE = 1.8  # metres: the carts start across the track, so that their positions vary


def environment(config: Config, scoring: bool = False) -> Environment:
    """For `scoring`, it also shows its true factors."""
    if config.suite == "dmc":
        return functools.partial(DMC, config.task, config.env, scoring)
    if config.suite == "cartpole":
        rules = config.cartpole
        rules = dataclasses.replace(rules, start_range=_SCORING_RANGE) if scoring else rules
        return Cartpole(rules, config.env.image_size, config.env.episode_steps, scoring)
    raise InputError("This run learned from recordings, so it has no environment and no policy.")


def open_envs(source: Environment, count: int, workers: int) -> Envs:
    if isinstance(source, PureEnv):
        return PureVectorEnv(source, count)
    return VectorEnv(source, count, workers)
