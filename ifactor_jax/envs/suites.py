"""The environment that a run's settings name, and many of it at once."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path

from ..errors import InputError
from ..settings.schema import Config
from .base import Env, MakeEnv, Split
from .cartpole import Cartpole
from .dmc import DMC
from .footage import prepare_tapes
from .pure import PureEnv
from .pure_vector import PureVectorEnv
from .robodesk import RoboDesk
from .robodesk_noise import TAPE_SIDE
from .robodesk_scene import desk_file
from .vector import VectorEnv

Environment = MakeEnv | PureEnv
Envs = VectorEnv | PureVectorEnv

_SCORING_RANGE = 1.8  # metres: the carts start across the track, so that their positions vary


def environment(config: Config, scoring: bool = False) -> Environment:
    """For `scoring`, it also shows its true factors, and has the footage of evaluation."""
    if config.suite == "dmc":
        make = functools.partial(DMC, config.task, config.env, truth=scoring)
        if config.env.distractor == "none":
            return make
        return _with_footage(make, config, config.env.image_size, "L", scoring)
    if config.suite == "robodesk":
        desk_file()  # a missing package is named before any video is decoded
        desk = functools.partial(RoboDesk, config.env, truth=scoring)
        return _with_footage(desk, config, TAPE_SIDE, "RGB", scoring)
    if config.suite == "cartpole":
        rules = config.cartpole
        rules = dataclasses.replace(rules, start_range=_SCORING_RANGE) if scoring else rules
        return Cartpole(rules, config.env.image_size, config.env.episode_steps, scoring)
    if config.is_sac:
        raise InputError("This is a run of SAC, which has no world model. Name the frozen run.")
    raise InputError("This run learned from recordings, so it has no environment and no policy.")


def _with_footage(
    make: Callable[[Path], Env], config: Config, side: int, mode: str, scoring: bool
) -> MakeEnv:
    tapes = prepare_tapes(config.env.videos, side, mode, config.env.tape_frames)
    evaluation = functools.partial(make, getattr(tapes, config.eval.footage))
    if scoring:
        return evaluation
    return Split(functools.partial(make, tapes.training), evaluation)


def open_envs(source: Environment, count: int, workers: int) -> Envs:
    if isinstance(source, PureEnv):
        return PureVectorEnv(source, count)
    return VectorEnv(source, count, workers)
