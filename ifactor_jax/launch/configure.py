"""One config from a preset, a stored run and what the user gave.

A stored run's settings lie between the preset and what the user gave. A run lends

- all of them, if the user named its folder;
- those that it took from the defaults of its day, if it is only found in the default folder, so
  that a trial there does not change what a later, plainer command means;
- those that decide what its weights mean, if it is the source of `--init-from`.
"""

import importlib.util
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .. import registry
from ..common.console import logger
from ..config import Config, differences, preset, show, values_of, walk
from ..config.fields import Settings
from ..config.presets import CHOOSING
from ..errors import InputError
from ..storage import RunFolder, is_toml, read_settings

FUNCTION = "python:"  # starts the task of a run whose environment was given as a function

# Whoever gives one of these has chosen a recipe, or needs the simulator on the host.
_NOT_AUTO = {
    "preset",
    "env.backend",
    "env.fast_render",
    "env.in_process",
    "train.init_from",
    "train.recordings",
}


def configure(given: Settings, suite: str, named: Sequence[RunFolder] = ()) -> Config:
    """The config of a new run, or of the one in the folders that the user has `named`."""
    stored = next(filter(None, (folder.stored_config() for folder in named)), None)
    if stored and stored.suite != suite:
        raise InputError(f"{named[0].path} belongs to experiments.{stored.suite}, not {suite}.")
    if stored and stored.task.startswith(FUNCTION):  # a label, which any named task stands for
        given = {**given, "task": stored.task}
    if stored:
        return _merged(given, suite, values_of(stored))
    return _merged({**_auto_backend(given, suite), **given}, suite, _of_warm_start(given))


def in_default_folders(
    given: Settings, suite: str, folders_of: Callable[[Config], list[RunFolder]]
) -> tuple[Config, list[RunFolder]]:
    """The config and the folders of a command that names none."""

    def has_begun(settings: Settings) -> bool:
        return any(x.has_checkpoint() for x in folders_of(configure(settings, suite)))

    if backend := _auto_backend(given, suite):  # a run that has begun only on the host stays there
        on_device, on_host = {**given, **backend}, {**given, "env.backend": "dm_control"}
        given = on_host if has_begun(on_host) and not has_begun(on_device) else on_device
    folders = folders_of(plain := configure(given, suite))
    begun = next((folder for folder in folders if folder.has_checkpoint()), None)
    if begun is None or (stored := begun.required_config()).preset != plain.preset:
        return plain, folders
    chosen = begun.chosen(stored)
    lent = {x.name: x.value for x in walk(stored) if not (x.rule.may_change or x.name in chosen)}
    # Forgetting the flag must not delete the checkpoints that a run was told to keep.
    config = _merged(given, suite, lent | {"output.keep": stored.output.keep})
    if kept := [f"{own.name}={show(own.value)}" for _, own in differences(plain, config)]:
        logger.info(f"The run in {begun.path} keeps its own {' '.join(kept)}")
    return config, folders


def given_in(file: Path) -> dict[str, Any]:
    """The settings of a config file. TOML is the user's own, so the code that it names may run.

    A config.json may be anyone's, and also holds what nobody chose. Its usual `output.keep` must
    not delete the checkpoints that a run was told to keep.
    """
    given = read_settings(file)
    if is_toml(file):
        registry.allow(given)
    elif given.get("output.keep") == Config().output.keep:
        del given["output.keep"]
    return given


def weights_need(source: Config) -> dict[str, Any]:
    """The settings that a warm start must share with that run."""
    # A dataset's rows are agent steps, and it is standardised as it is loaded.
    free = () if source.is_online else ("env.repeat", "model.standardise")
    return {x.name: x.value for x in walk(source) if x.rule.architecture and x.name not in free}


def _of_warm_start(given: Settings) -> dict[str, Any]:
    path = given.get("train.init_from")
    source = RunFolder(path).stored_config() if path else None
    return weights_need(source) | {"preset": source.preset} if source else {}


def _merged(given: Settings, suite: str, lent: Settings) -> Config:
    if given.get("suite", suite) != suite:
        raise InputError(f"The config belongs to experiments.{given['suite']}, not {suite}.")
    name = given.get("preset") or lent.get("preset") or _auto(suite)
    if any(lent[x] != given[x] for x in ("preset", *CHOOSING) if x in given and x in lent):
        lent = {}  # its other settings came from other defaults
    # Later commands may start in another folder.
    paths = {x.name for x in walk(Config()) if x.rule.path and given.get(x.name)}
    absolute = {x: str(Path(given[x]).expanduser().resolve()) for x in paths}
    config = preset(name, {**lent, **given, **absolute, "suite": suite})
    registry.require(*config.parts)
    return config


def _auto(suite: str) -> str:
    """What `--preset=auto` means here. `medium` has been seen to learn the Control Suite alone."""
    return "medium" if suite == "dmc" and _has_accelerator() else "small"


def _auto_backend(given: Settings, suite: str) -> dict[str, str]:
    """With `--preset=auto`, an accelerator also simulates the tasks that MJX has."""
    if suite != "dmc" or given.keys() & _NOT_AUTO or not _has_accelerator():
        return {}
    from ..envs.device.mjx.rewards import REWARDS

    can = given.get("task") in REWARDS and importlib.util.find_spec("mujoco.mjx")
    return {"env.backend": "mjx"} if can else {}


def _has_accelerator() -> bool:
    from ..devices.machine import on_cpu  # JAX is slow to import, and --help has no need of it

    return not on_cpu()
