"""Orbax checkpoints, numbered from 1. Orbax lists only those whose save completed."""

import dataclasses
import logging
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp

from ..errors import InputError, RunError
from ..learner.agent import Agent
from ..learner.state import TrainState, state_shapes
from ..models.base import PolicyLatent
from ..replay.ring import Ring
from . import replay_files
from .progress import Progress
from .run_folder import RunFolder


class Checkpoint(NamedTuple):
    state: TrainState
    latent: PolicyLatent  # of the training environments
    progress: Progress


def save(folder: RunFolder, checkpoint: Checkpoint, ring: Ring, keep: int) -> None:
    """Writes the replay's new steps, then the checkpoint that names them, and waits for both."""
    progress, arrays = checkpoint.progress, {"state": checkpoint.state, "latent": checkpoint.latent}
    if not all(np.isfinite(x).all() for x in jax.tree.leaves(jax.device_get(checkpoint.state))):
        raise RunError("The weights are no longer finite. The last checkpoint is intact.")
    options = ocp.CheckpointManagerOptions(
        max_to_keep=keep, cleanup_tmp_directories=True, enable_async_checkpointing=False
    )
    try:
        progress.chunks = replay_files.save_new_steps(folder.replay, ring, progress.chunks)
        with _manager(folder, options) as manager:
            items = ocp.args.Composite(
                arrays=ocp.args.StandardSave(arrays),
                progress=ocp.args.JsonSave(dataclasses.asdict(progress)),
            )
            manager.save((manager.latest_step() or 0) + 1, args=items)
            kept = [_progress(manager, number) for number in manager.all_steps()]
        replay_files.delete_others(folder.replay, [chunk for p in kept for chunk in p.chunks])
    except (OSError, ValueError) as error:
        raise RunError(f"Cannot save a checkpoint in {folder.path}: {error}") from error


def load(folder: RunFolder, agent: Agent) -> Checkpoint | None:
    """The newest checkpoint, on the current device, or None if there is none."""
    if not folder.checkpoints.is_dir():
        return None
    with _manager(
        folder, ocp.CheckpointManagerOptions(create=False, save_root_metadata=False)
    ) as manager:
        number = manager.latest_step()
        if number is None:
            return None
        wanted = ocp.args.Composite(arrays=ocp.args.StandardRestore(_template(agent)))
        try:
            arrays = manager.restore(number, args=wanted)["arrays"]
            progress = _progress(manager, number)
        except Exception as error:  # Orbax and TensorStore raise many types, Exception included
            raise InputError(
                f"The checkpoint {folder.checkpoints / str(number)} cannot be read: {error}\n"
                "If an earlier one is beside it, move this one away to use that."
            ) from error
    # Restored arrays are tied to their device. Plain copies are like a new run's, so they reuse
    # its compiled programs.
    arrays = jax.tree.map(jnp.array, jax.device_get(arrays))
    return Checkpoint(arrays["state"], arrays["latent"], progress)


def _manager(folder: RunFolder, options: ocp.CheckpointManagerOptions) -> ocp.CheckpointManager:
    logging.getLogger("absl").setLevel(logging.ERROR)
    return ocp.CheckpointManager(folder.checkpoints, options=options)


def _progress(manager: ocp.CheckpointManager, number: int) -> Progress:
    items = manager.restore(number, args=ocp.args.Composite(progress=ocp.args.JsonRestore()))
    return Progress.from_json(items["progress"])


def _template(agent: Agent) -> Any:
    here = jnp.zeros(()).sharding
    shapes = {"state": state_shapes(agent), "latent": agent.world.initial(agent.config.envs)}
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=here), shapes)
