"""One config from a preset, a stored run and what the user gave."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..config import Config, preset, walk
from ..config.presets import UNGATED
from ..config.suites import BLURRED, CALM_ACTOR
from ..errors import InputError
from ..storage import RunFolder
from ..storage.config_files import first_format

FUNCTION = "python:"  # starts the task of a run whose environment was given as a function

# These choose the other settings' defaults, so a stored run with other ones lends nothing.
_CHOOSING = ("preset", "agent", "model.factorization", "env.distractor")

# The settings whose defaults have changed, by the first format version that has the new ones.
_RECIPE = (*BLURRED, *CALM_ACTOR)
_NEW_DEFAULTS = {2: (*UNGATED, *_RECIPE, "model.background_stride", "gym.seed_bits")}

# A warm start's weights mean the same whatever these are, so it does not take them over.
_OF_LEARNING = {x.name for x in walk(Config()) if x.name in _RECIPE and not x.rule.architecture}


def merged_config(
    given: Mapping[str, Any],
    suite: str,
    named: Sequence[RunFolder],
    origin: str,
    unnamed: Sequence[RunFolder] = (),
    fallback: str = "",
) -> Config:
    """The config in which `given` overrides a stored run's settings, or else the preset's.

    `origin` names the source of `given`. Only a folder that the user `named` lends its
    settings: a trial in the default folder must not change what a later, plainer command means.
    A run in such an `unnamed` folder only keeps the defaults that it began with.
    `fallback` is the preset if nothing names one, in place of this machine's.
    """
    paths = {x.name for x in walk(Config()) if x.rule.path and given.get(x.name)}
    # Later commands may start in another folder.
    given = {**given, **{x: str(Path(given[x]).expanduser().resolve()) for x in paths}}
    stored = next(filter(None, (folder.stored_settings() for folder in named)), {})
    for source, settings in ((origin, given), (named[0].path if named else "", stored)):
        if settings.get("suite", suite) != suite:
            raise InputError(f"{source} belongs to experiments.{settings['suite']}, not {suite}.")
    if stored.get("task", "").startswith(FUNCTION):  # a label, which any named task stands for
        given["task"] = stored["task"]
    init_from = given.get("train.init_from", "")
    name = given.get("preset") or stored.get("preset") or fallback or _auto(suite, init_from)
    alike = all(stored.get(x) == given[x] for x in _CHOOSING if x in given)
    kept = {} if stored else _older_defaults(unnamed, init_from)
    return preset(name, {**kept, **(stored if alike else {}), **given, "suite": suite})


def _older_defaults(unnamed: Sequence[RunFolder], init_from: str) -> dict[str, Any]:
    """What the same command meant when its run began, or what its warm start's weights need."""
    for folder in [*unnamed, *([RunFolder(init_from)] if init_from else [])]:
        if stored := folder.stored_settings():
            since = 1 if init_from else first_format(folder.config)
            changed = (names for version, names in _NEW_DEFAULTS.items() if version > since)
            left = () if folder in unnamed else _OF_LEARNING
            return {name: stored[name] for names in changed for name in names if name not in left}
    return {}


def _auto(suite: str, init_from: str) -> str:
    """What `--preset=auto` means here. `medium` has been seen to learn the Control Suite alone."""
    if init_from:  # its weights must fit, whichever machine trained them
        is_medium = RunFolder(init_from).stored_settings().get("preset") == "medium"
    else:
        is_medium = suite == "dmc" and _has_accelerator()
    return "medium" if is_medium else "small"


def former_preset() -> str:
    """What `--preset=auto` meant here in release 0.1.0."""
    return "large" if _has_accelerator() else "small"


def _has_accelerator() -> bool:
    from ..devices.machine import on_cpu  # JAX is slow to import, and --help has no need of it

    return not on_cpu()
