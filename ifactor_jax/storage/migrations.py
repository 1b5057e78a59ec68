"""The version of the run folder's format, and the upgrades from older versions.

A change to what a config, a checkpoint or a replay file holds appends one `Migration`, which
raises the version. Files are upgraded in memory as they are read, and are never rewritten.
"""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError

Table = dict[str, Any]

# Takes the kind of a table and its contents in one version, and returns them in the next. Kinds:
#   "config"    config.json
#   "progress"  a checkpoint's counters
#   "arrays"    its weights and carry, by path, such as "state/world/params/mean_image"
#   "scenes"    the state of its device environments, by path
#   "replay"    the arrays of one replay file, by name
Migration = Callable[[str, Table], Table]

_IMPLICIT_IN_VERSION_1: dict[str, Table] = {
    "model": {"pixel_gate": False, "sensor_gate": False, "blur": 0.0, "image_nats": 0.0},
    "mi": {"estimator": "joint"},
    "policy": {"burn_in": 0},
    "train": {"recency": 0},
}
_IMPLICIT_IN_VERSION_2: dict[str, Table] = {"policy": {"novelty": 0.0}, "train": {"average": 0}}
# The one body of the Control Suite whose limits are not ±1.
_QUADRUPED: Table = {"action_low": [-1, -1, -0.8] * 4, "action_high": [1, 1.1, 0.8] * 4}


def _is_a_runs_config(kind: str, table: Table) -> bool:
    """A study's config has no such sections."""
    return kind == "config" and all(isinstance(table.get(x), dict) for x in _IMPLICIT_IN_VERSION_1)


def _to_version_2(kind: str, table: Table) -> Table:
    """The settings that version 1 lacks get the values that its runs had in effect."""
    if not _is_a_runs_config(kind, table):
        return table
    return table | {name: values | table[name] for name, values in _IMPLICIT_IN_VERSION_1.items()}


def _to_version_3(kind: str, table: Table) -> Table:
    """Three switches become `model.separator`, SAC becomes an agent, and two settings go.

    The environment's actions get their limits, the sensor gate's verdicts become a sorting, and
    what the learner has gained since is off.
    """
    if kind == "arrays":
        return _with_sorting(table)
    if not _is_a_runs_config(kind, table):
        return table
    if isinstance(table.get("environment"), dict):
        table["environment"] = _action_units(table) | table["environment"]
    table |= {name: values | table[name] for name, values in _IMPLICIT_IN_VERSION_2.items()}
    model = table["model"]
    parts = {"foreground": "colour_key", "pixel_gate": "pixel_gate", "sensor_gate": "sensor_gate"}
    model["separator"] = [part for switch, part in parts.items() if model.pop(switch, False)]
    table["train"].pop("convolutions", None)
    table.pop("first_format_version", None)
    if isinstance(env := table.get("env"), dict) and env.get("distractor") == "video_sensor":
        env["centre_sensor"] = False
    if isinstance(table.get("gym"), dict):
        table["gym"].pop("seed_bits", None)
    return table | ({"agent": "sac"} if table.get("suite") == "sac" else {})


def _with_sorting(arrays: Table) -> Table:
    """Each sensor keeps its block until the next review. The gate's own networks are not needed."""
    old, new = (f"state/world/params/statistics/{name}/" for name in ("sensor_gate", "sensors"))
    if (blocks := arrays.get(old + "blocks")) is None:
        return arrays
    count, inputs = len(blocks), arrays[old + "learner/params/gates"][:, :-1] > 0.25
    mean, variance, error = (arrays[old + name][:count] for name in ("mean", "variance", "error"))
    yes = int(arrays[old + "learner/opt_state/1/0/count"] >= 1000)  # or else undetermined
    sorting = {
        "relevant": np.where(blocks < 2, yes, -1).astype(np.int8),
        "controllable": np.where(blocks % 2, -1, yes).astype(np.int8),
        "is_tied": blocks < 2,
        "tells_outcome": inputs[count:].any(0),
        "parents": inputs[:count],
        "predicted": 1 - error,
        "varies": variance > 1e-8 * (1 + np.square(mean)),
        "steps": np.array(0, np.int32),
    }
    others = {name: x for name, x in arrays.items() if not name.startswith(old)}
    return others | {new + name: x for name, x in sorting.items()}


def _action_units(config: Table) -> Table:
    """Version 2 has them in words for a Gymnasium task, and otherwise not at all."""
    spec = config["environment"]
    words = "".join(spec.get("parts", [])[-1:])
    if words.startswith("actions in"):
        low, high = zip(*re.findall(r"\[(\S+), (\S+)\]", words), strict=True)
        return {"action_low": [*map(float, low)], "action_high": [*map(float, high)]}
    if stated := re.fullmatch(r"choices of (.*) from (.*)", words):
        counts, firsts = map(json.loads, stated.groups())
        return {"choices": list(zip(firsts * (len(counts) // len(firsts)), counts, strict=True))}
    if config.get("gym", {}).get("on_device") and not spec.get("discrete"):
        return {"action_low": None, "action_high": None}  # FromGymnax kept them to itself
    if config.get("suite") in ("dmc", "sac") and config.get("task", "").startswith("quadruped_"):
        return _QUADRUPED
    return {}


MIGRATIONS: list[Migration] = [_to_version_2, _to_version_3]  # entry i upgrades version i + 1


def format_version() -> int:
    """The version that is written."""
    return len(MIGRATIONS) + 1


def migrate(kind: str, table: Table, version: object, path: Path) -> Table:
    """`table`, which `path` stored in that `version`, as today's version has it."""
    if not isinstance(version, int) or not 1 <= version <= format_version():
        raise InputError(
            f"{path} has format version {version!r}, and this ifactor-jax reads version "
            f"{format_version()}. Upgrade it."
        )
    for migration in MIGRATIONS[version - 1 :]:
        table = migration(kind, table)
    return table


def data_record(table: Table, image_size: int) -> Table:
    """An offline run's data.json, which states no version. In version 1 it observed one array.

    Up to version 2 its actions were divided by a scale, and not centred.
    """
    if scale := table["units"].pop("action_scale", None):
        high = [] if table["units"]["action_values"] else scale
        table["units"] |= {"action_low": [-x for x in high], "action_high": high}
    table = {"as_released": True} | table
    if table.get("parts"):
        return table
    size = len(table["units"]["vector_mean"])
    form: Table = {"shape": [size]} if size else {"shape": [image_size] * 2 + [3], "cameras": 1}
    arrays = ["observation", "observation.image", "observation.vector"]
    return table | {"parts": [{"name": "observation", **form}], "first_of": arrays}
