"""The Control Suite, on the simulator that `env.backend` names."""

import importlib.util

from ..config import Config
from ..errors import missing_extra
from .host import dmc
from .sources import Environment


def make(config: Config, scoring: bool) -> Environment:
    """The environment of `experiments.dmc`. Only dm_control shows the true factors, for scoring."""
    if config.env.backend == "dm_control" or scoring:
        return dmc.make(config, scoring)
    if not importlib.util.find_spec("mujoco.mjx"):
        raise missing_extra("env.backend=mjx", "mujoco-mjx", "mjx")
    from .device.mjx import env

    return env.make(config)
