"""The environment that a run's settings name, and many copies of it at once."""

from typing import NoReturn

from .. import registry
from ..config import Config, EnvConfig
from ..errors import InputError
from .device.base import DeviceEnv
from .device.vector import DeviceVectorEnv
from .host import MakeEnv, VectorEnv
from .host.from_gym import Task

Environment = MakeEnv | DeviceEnv
Envs = VectorEnv | DeviceVectorEnv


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
    return make(config, scoring, task) if task else make(config, scoring)


def no_environment(config: Config, scoring: bool) -> NoReturn:
    """Stands in for the environment of an offline run."""
    raise InputError("This run learned from a dataset, so it has no environment and no policy.")


def open_envs(source: Environment, count: int, config: EnvConfig) -> Envs:
    """`count` copies that the host steps together. Use the result as a context manager."""
    if isinstance(source, DeviceEnv):
        return DeviceVectorEnv(source, count)
    return VectorEnv(source, count, config)
