"""Importing this registers ifactor/DMC-v0, ifactor/RoboDesk-v0 and ifactor/Cartpole-v0.

Each is the environment that the command of that name trains on. Its keyword arguments are that
command's settings without their section, such as `task`, `preset`, `distractor` or `repeat`.
"""

from typing import Any

import gymnasium

from .envs.as_gym import AsGym
from .settings.fields import walk
from .settings.presets import preset as _preset
from .settings.schema import Config

__all__: list[str] = []


def _make(**given: Any) -> AsGym:
    from .envs.suites import showing_truth  # it imports JAX, which registering does not need

    preset, render_mode = given.pop("preset", "small"), given.pop("render_mode", None)
    sections = ("env.", "cartpole.")
    names = {
        x.name.partition(".")[2]: x.name for x in walk(Config()) if x.name.startswith(sections)
    }
    settings = {names.get(name, name): value for name, value in given.items()}
    return AsGym(showing_truth(_preset(preset, settings)), render_mode)


_make.metadata = AsGym.metadata  # type: ignore[attr-defined]  # Gymnasium reads the render modes here

for _name, _defaults in {"DMC": {"task": "cheetah_run"}, "RoboDesk": {}, "Cartpole": {}}.items():
    _kwargs = {"suite": _name.lower(), **_defaults}
    gymnasium.register(f"ifactor/{_name}-v0", _make, kwargs=_kwargs)
