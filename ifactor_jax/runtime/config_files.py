"""Settings in files: a user's TOML, or a run's config.json."""

import dataclasses
import importlib.metadata
import json
import platform
import tomllib
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files import write_json
from ..records import EnvSpec
from ..settings.fields import flatten, parse_all
from ..settings.schema import Config
from ..settings.studies import GroupsConfig, SyntheticConfig

FORMAT_VERSION = 1
_PACKAGES = (
    *("ifactor-jax", "jax", "jaxlib", "flax", "optax", "chex", "distrax", "tfp-nightly"),
    *("orbax-checkpoint", "numpy", "mujoco", "dm-control", "gymnasium"),
)
_STUDIES = (SyntheticConfig.suite, GroupsConfig.suite)
_NOT_SETTINGS = ("format_version", "versions", "devices", "resolved", "environment")


def is_toml(path: Path) -> bool:
    return path.suffix.lower() != ".json"


def read_table(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        values = tomllib.loads(text) if is_toml(path) else json.loads(text)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise InputError(f"{path}, line {line}, is not UTF-8 text. Save it as UTF-8.") from error
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read settings from {path}: {error}") from error
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold a table of settings.")
    if (version := values.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version!r}, and this ifactor-jax reads version "
            f"{FORMAT_VERSION}. Upgrade it."
        )
    return values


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
        return parse_all(Config(), flatten(Config(), settings))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def write_config(
    path: Path, config: Any, device: str, resolved: dict[str, Any], spec: EnvSpec | None = None
) -> None:
    """`resolved` records what the automatic settings came to on this device."""
    versions = {"python": platform.python_version()} | {name: _version(name) for name in _PACKAGES}
    head = {"format_version": FORMAT_VERSION, "suite": config.suite}
    about: dict[str, Any] = {"resolved": resolved, "devices": [device], "versions": versions}
    about |= {"environment": dataclasses.asdict(spec)} if spec else {}
    write_json(path, head | dataclasses.asdict(config) | about)


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"
