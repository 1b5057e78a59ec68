"""The environment that a user brings: Gymnasium's, or one in JAX."""

from typing import Any

from ..config import Config
from ..errors import InputError
from .device import users
from .host import from_gym
from .sources import Environment


def make(config: Config, scoring: bool, task: Any = None) -> Environment:
    """The environment of `experiments.gym`.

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
