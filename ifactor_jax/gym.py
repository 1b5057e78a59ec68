"""Our environments in Gymnasium, and a wrapper that adds distractors to any.

Importing this registers ifactor/Sensors-v0, and ifactor/DMC-v0, RoboDesk-v0 and Cartpole-v0. Each
of those three is the environment that the command of that name trains on. Its keyword arguments
are that command's settings without their section, such as `task`, `distractor` or `repeat`.
"""

from typing import Any

import gymnasium

from .config import Config, walk
from .config import preset as _preset
from .envs.distractors.held_out import IS_HELD_OUT
from .envs.distractors.wrapper import AddDistractors
from .envs.host.as_gym import AsGym
from .errors import InputError

__all__ = ["AddDistractors"]


def _make(**given: Any) -> AsGym:
    # These import JAX, which registering does not need.
    from .envs.device.cartpole import Cartpole
    from .envs.device.vector import AsHostEnv
    from .envs.sources import environment

    preset, render_mode = given.pop("preset", "small"), given.pop("render_mode", None)
    sections = ("env.", "cartpole.")
    names = {
        x.name.partition(".")[2]: x.name for x in walk(Config()) if x.name.startswith(sections)
    }
    settings = {names.get(name, name): value for name, value in given.items()}
    footage = "held_out" if IS_HELD_OUT.get() else "training"
    config = _preset(preset, settings | {"eval.footage": footage})
    if render_mode and config.env.observation == "state":
        raise InputError('observation="state" draws no frames, so it takes no render_mode.')
    if config.suite == "cartpole":  # for scoring, its carts would start further out
        env = Cartpole(config.cartpole, config.env.image_size, config.env.episode_steps, True)
        return AsGym(AsHostEnv(env), config.env.repeat, render_mode)
    make_env: Any = environment(config, scoring=True)
    return AsGym(make_env(), config.env.repeat, render_mode)


_make.metadata = AsGym.metadata  # type: ignore[attr-defined]  # Gymnasium reads the render modes here

for _name, _defaults in {"DMC": {"task": "cheetah_run"}, "RoboDesk": {}, "Cartpole": {}}.items():
    _kwargs = {"suite": _name.lower(), **_defaults}
    gymnasium.register(f"ifactor/{_name}-v0", _make, kwargs=_kwargs)
gymnasium.register(
    "ifactor/Sensors-v0", "ifactor_jax.envs.host.sensor_world:SensorWorld", max_episode_steps=100
)
