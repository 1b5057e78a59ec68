"""What a release promises, described as plain data. `record.py` stores it, and tests compare."""

import argparse
import dataclasses
import importlib
import inspect
import itertools
import json
import typing
from unittest import mock

import jax

from ifactor_jax.agents import make_agent, state_shapes
from ifactor_jax.config import Config, preset, walk
from ifactor_jax.records import ArraySpec, EnvSpec, image_spec
from ifactor_jax.storage.checkpoints import stored_arrays

from .stored_runs import recorded

AGENTS = {
    "ifactor": {},
    "dreamer": {"agent": "dreamer"},
    "denoised_mdp": {"agent": "denoised_mdp"},
    "denoised_mdp_xyz": {"agent": "denoised_mdp", "model.factorization": "xyz"},
    "tia": {"agent": "tia"},
}
MODEL_FREE = {name: {"agent": name} for name in ("curl", "dbc", "pisac")}
PRESETS = ("small", "medium", "large", "paper", "debug")
COMMANDS = {
    "experiments": """analyze cartpole dmc evaluate export grid groups gym offline report robodesk
        sac synthetic""",
    "benchmarks": """agreement backends compile device_check end_to_end env_steps long_run soak
        streaming train_step""",
}
PUBLIC_MODULES = ("", ".nets", ".objectives", ".analysis", ".groups", ".gym")

_VIDEO = {"task": "cheetah_run", "env.distractor": "video"}
_VECTOR = {"vector": ArraySpec((3,), "float32")}
_CAMERAS = {"image": ArraySpec((64, 64, 6), "uint8")}
STATES = {
    **{name: ("small", settings, image_spec(64, 6)) for name, settings in AGENTS.items()},
    **{name: ("small", settings, image_spec(64, 6)) for name, settings in MODEL_FREE.items()},
    "medium": ("medium", {}, image_spec(64, 6)),
    "paper": ("paper", {}, image_spec(64, 6)),
    "paper_tia_robodesk": ("paper", {"suite": "robodesk", "agent": "tia"}, image_spec(96, 5)),
    "foreground": ("small", _VIDEO, image_spec(64, 6)),
    "foreground_dreamer": ("small", _VIDEO | {"agent": "dreamer"}, image_spec(64, 6)),
    "masked": ("small", {"model.decoder": "masked", "model.two_encoders": True}, image_spec(64, 6)),
    "cartpole": (
        "small",
        {"suite": "cartpole"},
        dataclasses.replace(image_spec(64, 8, True), discrete=True),
    ),
    "gym": ("small", {"suite": "gym"}, EnvSpec(_CAMERAS | _VECTOR, 2, True)),
    "offline": ("small", {"suite": "offline"}, EnvSpec(_VECTOR, 2)),
    "sac": ("small", {"suite": "sac"}, EnvSpec(_VECTOR, 2)),
}


def pinned(release, name):
    return json.loads((recorded(release) / f"{name}.json").read_text())


def state_layout(name, preset=preset):
    """The name, type and shape of each array of a checkpoint, in the order of its checksum."""
    preset_name, settings, spec = STATES[name]
    agent = make_agent(preset(preset_name, settings), spec)
    tree = stored_arrays(state_shapes(agent), jax.eval_shape(lambda: agent.init_carry(4)))
    return [
        f"{jax.tree_util.keystr(path, simple=True, separator='/')} {x.dtype}{list(x.shape)}"
        for path, x in jax.tree.leaves_with_path(tree)
    ]


def values_of(config):
    return json.loads(json.dumps({item.name: item.value for item in walk(config)}))


def presets(preset=preset):
    """The plain defaults, and what each choice of preset, scene and agent changes in them."""
    scenes = {
        suite: {"suite": suite} for suite in ("dmc", "cartpole", "robodesk", "gym", "offline")
    }
    for task, distractor in itertools.product(
        ("cheetah_run", "reacher_easy"), ("video", "video_sensor", "video_jitter")
    ):
        scenes[f"{task}-{distractor}"] = {"task": task, "env.distractor": distractor}
    choices = {f"{x} {y}": scenes[x] | AGENTS[y] for x in scenes for y in AGENTS}
    choices |= {f"dmc {name}": settings for name, settings in MODEL_FREE.items()}
    choices["sac"] = {"suite": "sac"}
    table = {"defaults": (defaults := values_of(Config()))}
    for name, (label, settings) in itertools.product(PRESETS, choices.items()):
        values = values_of(preset(name, settings))
        table[f"{name} {label}"] = {k: x for k, x in values.items() if x != defaults[k]}
    return table


def flags():
    """For each command, its flags and the values that they list."""

    class Captured(Exception):
        pass

    def capture(parser, *_):
        raise Captured(parser)

    table = {}
    for package, names in COMMANDS.items():
        for name in names.split():
            with mock.patch.object(argparse.ArgumentParser, "parse_known_args", capture):
                try:
                    importlib.import_module(f"ifactor_jax.{package}.{name}").main([])
                except Captured as captured:
                    table[name] = sorted(_flags_of(captured.args[0]))
    return table


def _flags_of(parser):
    for action in parser._actions:
        listed = str(action.metavar).split("|") if "|" in str(action.metavar) else ()
        for flag in action.option_strings or [action.dest]:
            yield flag
            yield from (f"{flag}={value}" for value in action.choices or listed)


def public_names():
    """The parameters of each public callable, with those of the records that it returns."""
    table = {}
    for suffix in PUBLIC_MODULES:
        module = importlib.import_module(f"ifactor_jax{suffix}")
        for name in module.__all__:
            table |= _describe(f"{module.__name__}.{name}", getattr(module, name))
    return table


def _describe(name, value, returned=False):
    if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception)):
        return {name: []}
    table = {name: _parameters(value)}
    if inspect.isclass(value):
        for member in sorted(_own_members(value)):
            table |= _describe(f"{name}.{member}", getattr(value, member), returned)
    elif not returned:
        hint = inspect.unwrap(value).__annotations__.get("return")
        for index, kind in enumerate(filter(_is_ours, typing.get_args(hint) or [hint])):
            table |= _describe(f"{name}() {index}", kind, returned=True)
    return table


def _is_ours(kind):
    return inspect.isclass(kind) and kind.__module__.startswith("ifactor_jax")


def _own_members(kind):
    members = {name: x for base in filter(_is_ours, kind.__mro__) for name, x in vars(base).items()}
    return [
        name
        for name, x in members.items()
        if (name == "__call__" or not name.startswith("_"))
        and (isinstance(x, property) or inspect.isfunction(x))
    ]


def _parameters(function):
    def show(parameter):
        default = parameter.default
        plain = isinstance(default, int | float | str | tuple | None)
        value = "" if default is parameter.empty else f"={default!r}" if plain else "=..."
        return "*" * (parameter.kind is parameter.KEYWORD_ONLY) + parameter.name + value

    return [show(x) for x in inspect.signature(function).parameters.values()]
