"""Orbax checkpoints, numbered from 1. Orbax lists only those whose save completed."""

import dataclasses
import logging
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
import orbax.checkpoint as ocp

from ..errors import InputError, RunError
from ..learner.agent import Agent
from ..learner.state import TrainState, init_state, state_shapes
from ..models.base import PolicyLatent
from . import replay_files
from .progress import Progress
from .run_folder import RunFolder

T = TypeVar("T")


class Checkpoint(NamedTuple):
    """Its arrays are NumPy's, so it does not depend on the devices or hosts that made it."""

    state: TrainState
    latent: PolicyLatent  # of the training environments
    progress: Progress
    scenes: Any = None  # the states of pure environments


def save(folder: RunFolder, checkpoint: Checkpoint, keep: int) -> None:
    """The replay's chunks that it names must have been written. Unneeded ones are deleted."""
    if not all(np.isfinite(x).all() for x in jax.tree.leaves(checkpoint.state)):
        raise RunError("The weights are no longer finite. The last checkpoint is intact.")
    items: dict[str, Any] = {
        "arrays": ocp.args.StandardSave({"state": checkpoint.state, "latent": checkpoint.latent}),
        "progress": ocp.args.JsonSave(dataclasses.asdict(checkpoint.progress)),
    }
    if checkpoint.scenes is not None:
        items["scenes"] = ocp.args.StandardSave(checkpoint.scenes._asdict())
    try:
        folder.checkpoints.mkdir(exist_ok=True)
        with _manager(folder, max_to_keep=keep, cleanup_tmp_directories=True) as manager:
            manager.save((manager.latest_step() or 0) + 1, args=ocp.args.Composite(**items))
            kept = [_progress(manager, number) for number in manager.all_steps()]
        replay_files.delete_others(folder.replay, [chunk for p in kept for chunk in p.chunks])
    except (OSError, ValueError) as error:
        raise RunError(f"Cannot save a checkpoint in {folder.path}: {error}") from error


def load(folder: RunFolder, agent: Agent, scenes: Any = None) -> Checkpoint | None:
    """The newest checkpoint, or None if there is none. Given blank `scenes`, it reads those too."""

    def read(manager: ocp.CheckpointManager, number: int) -> Checkpoint:
        shapes = {"state": state_shapes(agent), "latent": agent.world.initial(agent.config.envs)}
        arrays = _arrays(manager, number, "arrays", shapes)
        stored = scenes and scenes._replace(**_arrays(manager, number, "scenes", scenes._asdict()))
        return Checkpoint(arrays["state"], arrays["latent"], _progress(manager, number), stored)

    return _read_newest(folder, read)


def save_arrays(folder: RunFolder, arrays: dict[str, Any]) -> None:
    """A study's finished model, as nested dicts. It replaces any earlier one."""
    folder.checkpoints.mkdir(exist_ok=True)
    with _manager(folder, max_to_keep=1, cleanup_tmp_directories=True) as manager:
        items = ocp.args.Composite(arrays=ocp.args.StandardSave(arrays))
        manager.save((manager.latest_step() or 0) + 1, args=items)


def load_arrays(folder: RunFolder) -> dict[str, Any]:
    wanted = ocp.args.Composite(arrays=ocp.args.StandardRestore())
    arrays = _read_newest(folder, lambda manager, n: manager.restore(n, args=wanted)["arrays"])
    if arrays is None:
        raise folder.no_checkpoint()
    return arrays


def beginning(agent: Agent, seed: int, progress: Progress, scenes: Any = None) -> Checkpoint:
    """What a new run starts from."""
    latent = jax.device_get(agent.world.initial(agent.config.envs))
    return Checkpoint(init_state(agent, seed), latent, progress, scenes)


def require(folder: RunFolder, agent: Agent) -> Checkpoint:
    checkpoint = load(folder, agent)
    if checkpoint is None:
        raise folder.no_checkpoint()
    return checkpoint


def env_steps(folder: RunFolder) -> int:
    """Those of the newest checkpoint, or 0."""
    progress = _read_newest(folder, _progress)
    return progress.env_steps if progress else 0


def _read_newest(folder: RunFolder, read: Callable[[ocp.CheckpointManager, int], T]) -> T | None:
    if not folder.checkpoints.is_dir():
        return None
    with _manager(folder, save_root_metadata=False) as manager:
        number = manager.latest_step()
        try:
            return None if number is None else read(manager, number)
        except Exception as error:  # Orbax and TensorStore raise many types, Exception included
            raise InputError(
                f"The checkpoint {folder.checkpoints / str(number)} cannot be read: {error}\n"
                "If an earlier one is beside it, move this one away to use that."
            ) from error


def _manager(folder: RunFolder, **options: Any) -> ocp.CheckpointManager:
    """A manager that waits for no other host."""
    logging.getLogger("absl").setLevel(logging.ERROR)
    host = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(host, {host}, f"host{host}")
    return ocp.CheckpointManager(
        folder.checkpoints,
        options=ocp.CheckpointManagerOptions(
            create=False, enable_async_checkpointing=False, multiprocessing_options=alone, **options
        ),
    )


def _arrays(manager: ocp.CheckpointManager, number: int, item: str, shapes: T) -> T:
    template = jax.tree.map(lambda x: np.empty(x.shape, x.dtype), shapes)
    wanted = ocp.args.Composite(**{item: ocp.args.StandardRestore(template)})
    return manager.restore(number, args=wanted)[item]


def _progress(manager: ocp.CheckpointManager, number: int) -> Progress:
    items = manager.restore(number, args=ocp.args.Composite(progress=ocp.args.JsonRestore()))
    return Progress.from_json(items["progress"])
