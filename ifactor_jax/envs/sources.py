"""The environment that a run's settings name, and many copies of it at once."""

import functools
import importlib.util
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from .. import registry
from ..config import Config, EnvConfig
from ..errors import InputError, missing_extra
from .device import users
from .device.base import DeviceEnv
from .device.vector import DeviceVectorEnv
from .distractors.footage import Footage, prepare_footage
from .distractors.held_out import HeldOut
from .host import Env, MakeEnv, Split, VectorEnv, dmc, from_gym
from .host.from_gym import Task
from .host.robodesk import RoboDesk
from .host.robodesk_noise import VIDEO_SIDE
from .host.robodesk_scene import desk_file

Environment = MakeEnv | DeviceEnv
Envs = VectorEnv | DeviceVectorEnv

_PLAY_THEIR_OWN = ("dmc", "robodesk", "sac")  # these suites choose evaluation's footage themselves


def environment(
    config: Config, scoring: bool = False, task: Task | DeviceEnv = None
) -> Environment:
    """The environment of `config.suite`.

    Args:
        scoring: it also shows its ground-truth factors, and plays evaluation's footage.
        task: an environment that the user has just named.
    """
    make = registry.load("env", config.suite)
    if task and config.suite not in ("gym", "sac"):
        raise InputError(f"Only a Gymnasium run takes an environment, and this is {config.suite}.")
    source = make(config, scoring, task) if task else make(config, scoring)
    if isinstance(source, DeviceEnv) and not config.on_device:  # one that a user has registered
        return users.make(config, source)  # the replay is sized for the run's action repeat
    if isinstance(source, DeviceEnv) or config.suite in _PLAY_THEIR_OWN:
        return source
    return _holding_out(source, scoring) if config.eval.footage == "held_out" else source


def open_envs(
    source: Environment, count: int, config: EnvConfig, offset: Sequence[float] = ()
) -> Envs:
    """`count` copies that the host steps together. Use the result as a context manager.

    `offset` is the `vector_offset` of the run whose agent will see them.
    """
    if isinstance(source, DeviceEnv):
        return DeviceVectorEnv(source, count)
    envs = VectorEnv(source, count, config)
    envs.centre_on(offset)
    return envs


def control_suite(config: Config, scoring: bool) -> Environment:
    """That of `experiments.dmc`. Only dm_control shows the true factors, for scoring."""
    if config.env.backend == "dm_control" or scoring:
        kind: type = dmc.DMC
        if config.env.observation == "state":
            kind = dmc.WithNoiseSensors if config.env.distractor == "sensors" else dmc.FromStates
        make_env = functools.partial(kind, config.task, config.env, truth=scoring)
        footage = dmc.footage_of(config)
        return _playing(footage, make_env, config, scoring) if footage else make_env
    if not importlib.util.find_spec("mujoco.mjx"):
        raise missing_extra("env.backend=mjx", "mujoco-mjx", "mjx")
    from .device.mjx import env

    return env.make(config)


def robodesk(config: Config, scoring: bool) -> MakeEnv:
    """That of `experiments.robodesk`."""
    desk_file()  # a missing package is named before any video is decoded
    make_env = functools.partial(RoboDesk, config.env, truth=scoring)
    footage = prepare_footage(config.env.videos, VIDEO_SIDE, "RGB", config.env.tape_frames)
    return _playing(footage, make_env, config, scoring)


def users_own(config: Config, scoring: bool, task: Task = None) -> Environment:
    """That of `experiments.gym`: Gymnasium's, or one in JAX.

    A module is imported only if the user has just named it as `task`, since `config` may come from
    someone else's run folder.
    """
    if task is None and ":" in config.task:
        raise InputError(
            f"This run's environment is {config.task}, and code is never imported because a stored "
            "file names it. Name it yourself, with --task=MODULE:NAME or make_env."
        )
    if config.gym.on_device:
        return users.make(config, task or config.task)
    return from_gym.make(config, scoring, task or config.task)


def no_environment(config: Config, scoring: bool) -> NoReturn:
    """Stands in for that of an offline run."""
    raise InputError("This run learned from a dataset, so it has no environment and no policy.")


def _holding_out(source: MakeEnv, scoring: bool) -> MakeEnv:
    """A user's environments, in which evaluation and `scoring` play held-out footage."""
    evaluation = functools.partial(HeldOut, getattr(source, "evaluation", source))
    return evaluation if scoring else Split(source, evaluation)


def _playing(
    footage: Footage, make: Callable[[Path], Env], config: Config, scoring: bool
) -> MakeEnv:
    """Environments that play a video: evaluation's for `scoring`, and otherwise each its own."""
    evaluation = functools.partial(make, getattr(footage, config.eval.footage))
    return evaluation if scoring else Split(functools.partial(make, footage.training), evaluation)
