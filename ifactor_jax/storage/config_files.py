"""Settings in files: a user's TOML, or a run's config.json."""

import dataclasses
import importlib.metadata
import json
import platform
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..common.files import read_mapping, write_json
from ..config import GroupsConfig, SyntheticConfig, checked
from ..errors import InputError
from ..records import EnvSpec
from . import migrations

_PACKAGES = (
    *("ifactor-jax", "jax", "jaxlib", "flax", "optax", "chex", "distrax", "tfp-nightly"),
    *("orbax-checkpoint", "numpy", "mujoco", "dm-control", "gymnasium"),
)
_STUDIES = (SyntheticConfig.suite, GroupsConfig.suite)
_NOT_SETTINGS = ("format_version", "chosen", "versions", "devices", "resolved", "environment")


def is_toml(path: Path) -> bool:
    """Any config file but a .json one is read as TOML."""
    return path.suffix.lower() != ".json"


def read_table(path: Path) -> dict[str, Any]:
    """The contents of a config file, migrated to today's format."""
    values = read_mapping(path, tomllib.loads if is_toml(path) else json.loads)
    version = values.get("format_version", migrations.format_version())
    return migrations.migrate("config", values, version, path)


def study_of(table: dict[str, Any]) -> str | None:
    """The study that wrote a config.json, or None for a run's."""
    return table["suite"] if table.get("suite") in _STUDIES else None


def read_settings(path: Path) -> dict[str, Any]:
    """The checked settings in a file, by dotted name."""
    values = read_table(path)
    if study := study_of(values):
        raise InputError(f"{path} belongs to experiments.{study}, which trains no agent.")
    settings = {name: value for name, value in values.items() if name not in _NOT_SETTINGS}
    try:
        return checked(settings)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def write_config(
    path: Path,
    config: Any,
    device: str,
    resolved: dict[str, Any],
    spec: EnvSpec | None = None,
    chosen: Sequence[str] = (),
) -> None:
    """Writes config.json.

    `resolved` records what the automatic settings came to on this device, and `chosen` names the
    settings that were not defaults when the run began.
    """
    versions = {"python": platform.python_version()} | {name: _version(name) for name in _PACKAGES}
    head = {"format_version": migrations.format_version(), "suite": config.suite}
    about = {"chosen": chosen, "resolved": resolved, "devices": [device], "versions": versions}
    environment = {"environment": dataclasses.asdict(spec)} if spec else {}
    write_json(path, head | dataclasses.asdict(config) | about | environment)


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"
