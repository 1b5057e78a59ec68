"""The study of groups, from its settings to its folder and back."""

import contextlib
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import unflatten_dict

from ..common.console import progress_bar, say
from ..common.files import write_json, writing
from ..config import GroupsConfig
from ..devices import machine
from ..devices.arithmetic import true_float32
from ..devices.compilation_cache import enable_compilation_cache
from ..errors import InputError
from ..storage import RunFolder, checkpoint_folder, read_table, study_of, write_config
from ..storage.logs import Logs
from . import figures
from .data import worlds
from .data.coil import WHERE, load_views
from .data.compression import Compression
from .data.screening import screen
from .data.user_data import load_transitions
from .study import Study, run_study
from .trained import GroupModel
from .trainer import SCAN


@true_float32()
def run_groups(config: GroupsConfig, folder: RunFolder) -> dict[str, Any]:
    """Trains, scores, and writes the folder. Returns result.json."""
    started, world = time.monotonic(), make_world(config)
    screened = screen(data := world.transitions)
    with folder.claim():
        checkpoint_folder.check_usable(folder)
        enable_compilation_cache()
        say("method", config.method)
        seen = f"{len(data.table):,} different observations of shape {data.table.shape[1:]}"
        say("data", f"{len(data):,} transitions, between {seen}")
        say("actions", ", ".join(data.names))
        say("run folder", str(folder.path))
        curves: list[Mapping[str, float]] = []
        with progress_bar(0, 0, " updates") as bar:  # how many depends on the restarts

            def on_scan(terms: Mapping[str, float]) -> None:
                curves.append(terms)
                bar.update(SCAN)

            study = run_study(config, world, screened, on_scan)
        study.result["updates"] = SCAN * len(curves)
        with writing(folder.path):
            _write(config, study, curves, folder)
            for name, figure in figures.draw(study, data.table).items():
                figure.savefig(folder.path / name)
            write_json(folder.result, study.result | {"seconds": time.monotonic() - started})
    _print_summary(study.result)
    return study.result


def make_world(config: GroupsConfig) -> worlds.World:
    """The built-in world that the settings name, or the user's transitions."""
    if config.data:
        world = load_transitions(Path(config.data).expanduser(), config.max_gib)
        if not config.edge_data:
            return world
        changed = load_transitions(Path(config.edge_data).expanduser(), config.max_gib).transitions
        if changed.table.shape[1:] != world.transitions.table.shape[1:]:
            raise InputError(f"{config.edge_data} and {config.data} differ in their observations.")
        return world._replace(changed=changed)
    if turns := worlds.COIL_TURNS.get(config.env):
        if not config.coil:
            raise InputError(WHERE)
        objects = config.objects if any(config.objects) else ()
        return worlds.coil(load_views(Path(config.coil).expanduser(), len(turns), objects), turns)
    return worlds.flatland(config.env == "flatland_permuted", config.env == "flatland_gated")


def load_group_model(logdir: Path | str) -> GroupModel:
    """What `experiments.groups` learned, with `encode`, `act` and `decode`."""
    folder = RunFolder(logdir)
    if study_of(stored := read_table(folder.config)) != GroupsConfig.suite:
        raise InputError(f"{folder.path} is not a run of experiments.groups.")
    flat = checkpoint_folder.read_newest(
        folder, lambda x: checkpoint_folder.read_arrays(x, "arrays")
    )
    if flat is None:
        raise folder.no_checkpoint()
    arrays = unflatten_dict(flat, sep="/")
    return GroupModel(stored["method"], Compression(**arrays.pop("compression")), **arrays)


def _write(
    config: GroupsConfig, study: Study, curves: list[Mapping[str, float]], folder: RunFolder
) -> None:
    """Only now are an earlier run's files replaced."""
    for path in (folder.result, *(folder.path / name for name in figures.NAMES)):
        path.unlink(missing_ok=True)
    write_config(folder.config, config, machine.describe_device(), {})
    arrays = study.model._asdict() | {"compression": study.model.compression._asdict()}
    del arrays["method"]
    checkpoint_folder.add(folder, {"arrays": arrays}, {}, keep=1)
    with contextlib.closing(Logs(folder, 0, 0, "updates")) as logs:
        for scans, terms in enumerate(curves, 1):
            logs.scalars(scans * SCAN, {f"loss/{name}": x for name, x in terms.items()})


def _print_summary(result: Mapping[str, Any]) -> None:
    for index, attempt in enumerate(result["attempts"]):
        kept = ", kept" * (index == result["kept_attempt"])
        print(f"{attempt['stage']}: label-free error {attempt['error']:.3f}{kept}")
    if result["clusters"]:
        doubt = "" if result["reliable"] else ", NOT TO BE RELIED ON without reading the warnings"
        print(f"\nClusters{doubt}:")
        for index, cluster in enumerate(result["clusters"]):
            print(f"  {index}: {', '.join(np.array(result['actions'])[cluster])}")
        print("Causal edges:", ", ".join(f"{i} -> {j}" for i, j in result["edges"]) or "none")
    if "rollouts" in result:
        print(
            f"Right after 1,000 actions in latent space: {result['rollouts']['hit_rate'][-1]:.0%}"
        )
    if scores := {name: x for name, x in result.get("metrics", {}).items() if x is not None}:
        print("Metrics:", ", ".join(f"{name} {x:z.2f}" for name, x in scores.items()))
    for line in (*result["notes"], *(f"Warning: {x}" for x in result["problems"])):
        print(line)
