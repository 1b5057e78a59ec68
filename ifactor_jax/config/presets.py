"""A config from the defaults, the sections of presets.toml, and what the user gave, in that order.

The few values that are not data are all in `_derived`.
"""

import re
import tomllib
from collections import ChainMap
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from ..errors import InputError
from .fields import (
    Rule,
    Setting,
    Settings,
    differences,
    flatten,
    override,
    parse,
    parse_all,
    show,
    values_of,
)
from .schema import MODEL_FREE, Config, block_count

# Each of these flags adds one name to `model.separator`, or removes it.
SWITCHES = {
    "model.foreground": "colour_key",
    "model.pixel_gate": "object_gate",
    "model.sensor_gate": "sensor_gate",
}

# Beside the preset, these choose the other settings' defaults.
CHOOSING = ("agent", "model.factorization", "env.observation", "env.distractor", "env.backend")

_DEFAULTS = values_of(_PLAIN := Config())
_TABLES = tomllib.loads(files(__package__).joinpath("presets.toml").read_text("utf-8"))
_FIXED = {name for name, table in _TABLES.items() if table.pop("fixed", False)}
SECTIONS = {name: parse_all(_PLAIN, flatten(_PLAIN, table)) for name, table in _TABLES.items()}


def preset(name: str, overrides: Settings | None = None) -> Config:
    """The named preset for the suite, distractor and agent in `overrides`, with all those set."""
    given = checked({**(overrides or {}), "preset": name})
    if switches := {part: given.pop(x) for x, part in SWITCHES.items() if x in given}:
        given["model.separator"] = _switched(_merged(given)["model.separator"], switches)
    return override(_PLAIN, _merged(given))


def checked(table: Mapping[str, Any]) -> dict[str, Any]:
    """Settings by dotted name or in nested tables -> by dotted name, each within its limits."""
    flat = flatten(_PLAIN, table)
    switches = [Setting(name, flat.pop(name), bool, Rule("")) for name in SWITCHES if name in flat]
    return parse_all(_PLAIN, flat) | {x.name: parse(x, x.value) for x in switches}


def for_a_robot(flags: Settings) -> dict[str, Any]:
    """What `--in-process` and `--recordings` change, even in another run's config.json."""
    names = [x for x in ("env.in_process=true", "train.recordings!=") if _holds(x, flags)]
    return {setting: x for name in names for setting, x in SECTIONS[name].items()}


def departures(config: Config) -> list[Setting]:
    """The settings that are not those of the config's own preset."""
    values = values_of(config)
    usual = preset(config.preset, {name: values[name] for name in ("suite", "task", *CHOOSING)})
    return [own for _, own in differences(usual, config)]


def _merged(given: dict[str, Any]) -> dict[str, Any]:
    values, fixed = dict(_DEFAULTS), dict[str, Any]()
    for name, section in SECTIONS.items():
        if _holds(name, ChainMap(given, values)):
            values |= section
            fixed |= section if name in _FIXED else {}
    for name, value in fixed.items():
        if given.get(name, value) != value:
            raise InputError(f"{name} must be {show(value)} for {given['agent']}.")
    return values | _derived(values, values | given) | given


def _holds(conditions: str, values: Settings) -> bool:
    """Whether a section of that name applies."""
    for name, negated, listed in re.findall(r"([\w.]+)(!?)=(\S*)", conditions):
        value = values.get(name, _DEFAULTS[name])
        entries = value if isinstance(value, tuple) else (value,)
        if any(show(entry) in listed.split(",") for entry in entries) == bool(negated):
            return False
    return True


def _derived(usual: Settings, chosen: Settings) -> dict[str, Any]:
    """The defaults that are computed. `chosen` is `usual` with what the user gave."""
    derived: dict[str, Any] = {}

    # A baseline has about IFactor's size, and its betas for signal and for noise.
    h, z, betas = (usual[f"model.{name}"] for name in ("h_sizes", "z_sizes", "betas"))
    blocks = block_count(chosen["agent"], chosen["model.factorization"])
    if blocks and len(h) > blocks:
        derived["model.h_sizes"], derived["model.z_sizes"] = {
            1: ((h[0] + h[1],), (sum(z),)),
            2: ((h[0], h[2] + h[3]), (z[0] + z[1], z[2] + z[3])),
            3: ((h[0], h[3], h[2]), (z[0] + z[1], z[3], z[2])),
        }[blocks]
    if blocks and len(betas) > blocks:
        derived["model.betas"] = (betas[0], betas[3], betas[2])[:blocks]

    # A model-free agent's sequence is one stack of frames, and the steps that its loss looks ahead.
    if chosen["agent"] in MODEL_FREE:
        derived["train.length"] = chosen["model_free.stack"] + MODEL_FREE[chosen["agent"]]

    # There is no burn-in if it would leave a batch too few states to imagine from.
    states = chosen["train.batch"] * (chosen["train.length"] - chosen["policy.burn_in"])
    if states < max(chosen["policy.starts"], 1):
        derived["policy.burn_in"] = 0
    return derived


def _switched(separator: tuple[str, ...], switches: Mapping[str, bool]) -> tuple[str, ...]:
    """The colour key takes the object gate's place. A stored run's pixel gate stands for that."""
    stored = {"object_gate": "pixel_gate"} if "pixel_gate" in separator else {}
    changes = {"object_gate": False} if switches.get("colour_key") else {}
    on = dict.fromkeys((stored.get(name, name) for name in SWITCHES.values()), False)
    on |= dict.fromkeys(separator, True)
    on |= {stored.get(name, name): x for name, x in {**changes, **switches}.items()}
    return tuple(name for name in on if on[name])
