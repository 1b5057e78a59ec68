"""The presets, each as its differences from the defaults of `Config`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from . import baselines, model_free, suites
from .fields import Setting, differences, override, parse_all, walk
from .learning import ModelConfig
from .schema import Config

PAPER_SIZES: Mapping[str, Any] = {
    "steps": 1_000_000,
    "model.h_sizes": (120, 120, 60, 60),
    "model.z_sizes": (20, 20, 10, 10),
    "model.images": "conv",
    "model.channels": (32, 64, 128, 256),
    "model.embedding": 1024,
    "model.head": (400, 400),
    "mi.hidden": (128, 128, 128),
    "policy.actor": (400, 400, 400, 400),
    "policy.value": (400, 400, 400),
    "policy.horizon": 12,
    "policy.starts": 0,
    "train.batch": 25,
    "train.length": 50,
}

# The paper's world model: every block reads the whole observation, and the MI terms sort it.
UNGATED: Mapping[str, Any] = {
    "model.separator": (),
    "model.graph": "paper",
    "mi.estimator": "joint",
}

PAPER_RECIPE: Mapping[str, Any] = {
    **UNGATED,
    "env.repeat": 2,
    "env.fast_render": False,
    "env.tape_frames": 1000,
    "net.activation": "elu",
    "net.norm": False,
    "net.init_scale": 1 / 3,
    "net.output_gain": 1.0,
    "model.centre_images": False,
    "model.betas": (1.0, 1.0, 1.0, 1.0),
    "model.free_nats": 3.0,
    "model.posterior_weight": 1.0,
    "model.std_bias": 0.0,
    "model.reward_weight": 1.0,
    "model.learning_rate": 6e-4,
    "mi.lambdas": (0.0, 0.0),
    "mi.discount": 0.99,
    "policy.distribution": "tanh_normal",
    "policy.min_std": 1e-4,
    "policy.discount": 0.99,
    "policy.entropy": 0.0,
    "policy.scale_returns": False,
    "policy.value_unit": 1.0,
    "policy.slow_value": 0.0,
    "policy.exploration": 0.3,
    "policy.actor_learning_rate": 8e-5,
    "policy.value_learning_rate": 8e-5,
    "train.prefill": 5000,
    "train.round_steps": 1000,
    "train.round_updates": 100,
}

# Four convolutions learn to read the state more slowly than one layer of patches. Less noise and
# smaller steps give them time before the posterior collapses and leaves them the mean image.
_DEEP_DECODER: Mapping[str, Any] = {"model.std_bias": -2.0, "model.learning_rate": 3e-4}

_MEDIUM: Mapping[str, Any] = {
    "steps": 1_000_000,
    "model.h_sizes": (192, 32, 32, 32),
    "model.z_sizes": (32, 8, 4, 4),
    "model.channels": (32,),
    "model.embedding": 256,
    "model.head": (192,),
    "model.learning_rate": 1e-3,
    "policy.actor": (192, 192),
    "policy.value": (192, 192),
    "policy.starts": 128,
    "train.batch": 20,
}

_DEBUG: Mapping[str, Any] = {
    "steps": 1200,
    "envs": 2,
    "env.episode_steps": 200,
    "model.h_sizes": (16, 8, 8, 8),
    "model.z_sizes": (4, 2, 2, 2),
    "model.channels": (4,),
    "model.embedding": 32,
    "model.head": (16,),
    "mi.hidden": (16,),
    "mi.ramp": 10,
    "policy.actor": (16,),
    "policy.value": (16,),
    "policy.horizon": 4,
    "policy.starts": 0,
    "train.batch": 4,
    "train.length": 8,
    "train.prefill": 400,
    "train.round_updates": 4,
    "eval.every": 600,
    "eval.episodes": 2,
    "output.log_every": 200,
    "output.save_every": 600,
}

_PRESETS: Mapping[str, Mapping[str, Any]] = {
    "small": {},
    "medium": _MEDIUM,
    "large": {**PAPER_SIZES, **_DEEP_DECODER},
    "paper": {**PAPER_SIZES, **PAPER_RECIPE},
    "debug": _DEBUG,
}
# Flags that add one name to `model.separator`, or remove it.
SWITCHES = {
    "model.pixel_gate": "pixel_gate",
    "model.sensor_gate": "sensor_gate",
    "model.foreground": "colour_key",
}
_OF_PATCHES = ("small", "medium")
_STARTS = Config().policy.starts


def implied(given: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults that follow from the `given` settings."""
    values = {"envs": 1} if given.get("env.in_process") else {}
    if given.get("offline.learn_policy") and given.get("preset") in _OF_PATCHES:
        values["policy.starts"] = _PRESETS[given["preset"]].get("policy.starts", _STARTS)
    if given.get("train.recordings"):  # they are the oldest steps, and must not be neglected
        values |= {"train.prefill": 0, "train.recency": 0}
    return values


def _model(values: Mapping[str, Any]) -> ModelConfig:
    names = [field.name for field in dataclasses.fields(ModelConfig)]
    return ModelConfig(**{x: values[f"model.{x}"] for x in names if f"model.{x}" in values})


def _control_suite_recipe(name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """What the Control Suite adds for a world model, less the parts that `given` rules out."""
    if name not in _OF_PATCHES or given.get("agent") in model_free.AGENTS:
        return {}
    recipe = {**suites.CALM_ACTOR, **({} if _model(given).against_blur else suites.BLURRED)}
    values = {x.name: x.value for x in walk(Config())} | recipe | {**_PRESETS[name], **given}
    states = values["train.batch"] * (values["train.length"] - values["policy.burn_in"])
    return recipe | ({"policy.burn_in": 0} if states < max(values["policy.starts"], 1) else {})


def _gates(values: Mapping[str, Any], switches: Mapping[str, bool]) -> dict[str, Any]:
    """Unless it is set, a gate gives way to any other way of sharing the observation."""
    model = _model(values)
    on = dict.fromkeys(model.separator, True)
    if "model.separator" not in values:
        is_baseline = values.get("agent") in baselines.FIXED
        on["pixel_gate"] = not (is_baseline or model.other_split)
        on["sensor_gate"] = not (is_baseline or model.two_encoders)
    if switches.get("colour_key"):
        on = {"colour_key": True, **on, "pixel_gate": False}
    return {"model.separator": tuple(name for name, x in (on | dict(switches)).items() if x)}


def preset(name: str, overrides: Mapping[str, Any] | None = None) -> Config:
    """The named preset for the suite, distractor and agent in `overrides`, with all those set."""
    overrides = dict(overrides or {})
    switches = {
        part: str(overrides.pop(x)).lower() == "true"
        for x, part in SWITCHES.items()
        if x in overrides
    }
    given = parse_all(Config(), overrides)
    if switches.get("colour_key"):
        given |= _gates({**_PRESETS.get(name, {}), **given}, switches)
    suite, distractor = given.get("suite", "dmc"), given.get("env.distractor", "none")
    values = {
        "suite": suite,
        **(_control_suite_recipe(name, given) if suite == "dmc" else {}),
        **_PRESETS.get(name, {}),
        **suites.CHANGES.get(suite, {}).get(name, {}),
        **implied({**given, "preset": name}),
    }
    gates = _gates(values | given, switches)
    values |= suites.distractor_changes(name, values | given | gates)
    agent, model = given.get("agent", "ifactor"), override(Config(), {**values, **UNGATED}).model
    values |= gates
    blocks = baselines.block_count(agent, given.get("model.factorization", "xy"))
    values |= baselines.matched(agent, model, blocks)
    if name == "paper" and suite != "cartpole":
        values |= baselines.published(
            agent, model, blocks, suite == "robodesk", distractor != "none"
        )
    stack = given.get("model_free.stack", Config().model_free.stack)
    values |= {**model_free.changes(agent, name, stack), **implied(given)}
    return override(Config(), {**values, **given, **gates, "preset": name})


def departures(config: Config) -> list[Setting]:
    """The settings that are not those of the config's own preset."""
    values = {item.name: item.value for item in walk(config)}
    choosing = ("suite", "task", "agent", "model.factorization", "env.distractor")
    usual = preset(config.preset, {name: values[name] for name in choosing})
    return [own for _, own in differences(usual, config)]
