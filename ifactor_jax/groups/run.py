"""The study of groups: training without the ground truth, and then every score and file."""

import contextlib
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..common.checksums import checksum
from ..common.console import progress_bar, say
from ..config import GroupsConfig
from ..errors import InputError
from ..launch.study import finished, finishing, studying
from ..storage import RunFolder, checkpoint_folder
from ..storage.logs import Logs
from .data import worlds
from .data.coil import WHERE, load_views
from .data.compression import Compression
from .data.screening import screen
from .data.user_data import load_transitions
from .figures import draw
from .methods import discover, fit_baseline
from .scoring import score
from .trained import GroupModel, save_group_model
from .training import SCAN, Fitter


def run_groups(config: GroupsConfig, folder: RunFolder) -> dict[str, Any]:
    """Trains, scores, and writes the folder. Returns result.json."""
    started, world = time.monotonic(), make_world(config)
    data_checksum = _checksum(world) if config.data else None
    if earlier := finished(folder, data_checksum):
        _print_summary(earlier)
        return earlier
    table, names = world.transitions.table, world.transitions.names
    data, problems, notes = screen(world.transitions)
    say("method", config.method)
    seen = f"{len(table):,} different observations of shape {table.shape[1:]}"
    say("data", f"{len(world.transitions):,} transitions, between {seen}")
    say("actions", ", ".join(names))
    with studying(folder):
        checkpoint_folder.check_usable(folder)
        compression = Compression.of(table)
        data = data.showing(compression.compress(table))
        with progress_bar(0, 0, " updates") as bar:  # how many depends on the restarts
            fitter = Fitter(config.seed, bar.update)
            if config.method == "gma_vae":
                answer = discover(config, data, fitter)
            else:
                answer = fit_baseline(config, data, fitter, world.matrices)
        fit, answer = answer.fit, answer._replace(problems=[*problems, *answer.problems])
        networks = {name: fit.params["params"][name] for name in ("encoder", "decoder")}
        actions = np.flatnonzero(np.isin(names, fit.codes.names))
        model = GroupModel(config.method, compression, networks, actions, fit.matrices, fit.blocks)
        result = score(answer, fitter.fits, model, world, notes)
        result |= {"updates": SCAN * len(fitter.curves), "seconds": time.monotonic() - started}
        result["data_checksum"] = data_checksum
        with finishing(folder, config, result, draw(answer, model, table)):
            save_group_model(model, folder)
            with contextlib.closing(Logs(folder, 0, 0, "updates")) as logs:
                for scans, terms in enumerate(fitter.curves, 1):
                    logs.scalars(scans * SCAN, terms)
    _print_summary(result)
    return result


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


def _checksum(world: worlds.World) -> int:
    given = (x for x in (world.transitions, world.changed) if x is not None)
    return checksum([world.labels, *((x.table, x.before, x.action, x.after) for x in given)])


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
