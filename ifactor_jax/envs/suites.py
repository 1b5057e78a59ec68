"""The environment that a run's settings name, and many of it at once."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path

from ..errors import InputError
from ..settings.environments import EnvConfig
from ..settings.fields import override
from ..settings.schema import Config
from .base import Env, MakeEnv, Split
from .cartpole import Cartpole
from .dmc import DMC
from .footage import prepare_tapes
from .from_gym import MakeGym, open_gym
from .pure import PureEnv
from .pure_vector import OnePure, PureVectorEnv
from .robodesk import RoboDesk
from .robodesk_noise import TAPE_SIDE
from .robodesk_scene import desk_file
from .vector import VectorEnv

Environment = MakeEnv | PureEnv
Task = str | MakeGym | None
Envs = VectorEnv | PureVectorEnv

_SCORING_RANGE = 1.8  # metres: the carts start across the track, so that their positions vary


def environment(config: Config, scoring: bool = False, task: Task = None) -> Environment:
    """For `scoring`, it also shows its true factors, and has the footage of evaluation.

    `task` is a Gymnasium environment that the user has just named. No module is imported on the
    word of `config` alone, since that may come from someone else's run folder.
    """
    if config.suite == "gym":
        if task is None and ":" in config.task:
            raise InputError(
                f"This run's environment is {config.task}, and code is never imported on a stored "
                "file's word. Name it yourself, with --task=MODULE:NAME or make_env."
            )
        return functools.partial(open_gym, task or config.task, config.gym, config.env, scoring)
    if task:
        raise InputError(f"Only a Gymnasium run takes an environment, and this is {config.suite}.")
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


def showing_truth(config: Config) -> Env:
    """One environment as training has it, with its true factors."""
    if config.suite == "cartpole":
        return OnePure(
            Cartpole(config.cartpole, config.env.image_size, config.env.episode_steps, True)
        )
    make = environment(override(config, {"eval.footage": "training"}), scoring=True)
    assert callable(make)
    return make()


def _with_footage(
    make: Callable[[Path], Env], config: Config, side: int, mode: str, scoring: bool
) -> MakeEnv:
    tapes = prepare_tapes(config.env.videos, side, mode, config.env.tape_frames)
    evaluation = functools.partial(make, getattr(tapes, config.eval.footage))
    if scoring:
        return evaluation
    return Split(functools.partial(make, tapes.training), evaluation)


def open_envs(source: Environment, count: int, config: EnvConfig) -> Envs:
    if isinstance(source, PureEnv):
        return PureVectorEnv(source, count)
    return VectorEnv(source, count, config)
