"""What a training run's checkpoint holds, and saving and loading it."""

import collections
import contextlib
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from ..agents import Agent, Carry, TrainState, state_shapes
from ..common.console import warn
from ..common.files import PARTIAL, writing
from ..errors import InputError, RunError
from . import checkpoint_folder, replay_files
from .orbax_items import by_path
from .progress import Progress
from .run_folder import RunFolder

T = TypeVar("T")


class Checkpoint(NamedTuple):
    """Its arrays are NumPy's, so it does not depend on the devices or hosts that made it."""

    state: TrainState
    carry: Carry  # [S, ...]: the policy's, in the training environments
    progress: Progress
    env_state: Any = None  # [S, ...]: that of device environments
    number: int = 0  # that it was read from; 0 for a new run


def stored_arrays(state: TrainState, carry: Carry) -> dict[str, Any]:
    """The item `arrays`: the fields of the agent's state, then the counters, and the carry."""
    counters = {name: x for name, x in vars(state).items() if name != "agent"}
    return {"state": collections.OrderedDict(**vars(state.agent), **counters), "latent": carry}


def save(folder: RunFolder, checkpoint: Checkpoint, keep: int) -> None:
    """Adds a checkpoint whose replay files have been written, and deletes unneeded ones."""
    if not all(np.isfinite(x).all() for x in jax.tree.leaves(checkpoint.state)):
        raise RunError("The weights are no longer finite. The last checkpoint is intact.")
    trees = {"arrays": stored_arrays(checkpoint.state, checkpoint.carry)}
    if checkpoint.env_state is not None:
        # Orbax refuses arrays without elements, which a simulator's state may have.
        filled = jax.tree.map(lambda x: x if x.size else None, checkpoint.env_state)
        trees["scenes"] = filled._asdict()
    checkpoint_folder.add(
        folder, trees, {"progress": dataclasses.asdict(checkpoint.progress)}, keep
    )
    if keep:
        with writing(folder.replay):
            replay_files.delete_others(folder.replay, _needed_chunks(folder))


def load(
    folder: RunFolder,
    agent: Agent,
    env_state: Any = None,
    check: Callable[[Checkpoint], None] = lambda _: None,
    only: int | None = None,
) -> Checkpoint | None:
    """The newest sound checkpoint, or number `only`. None if there is none at all.

    Given a blank `env_state`, it reads that too. If `check` raises, the checkpoint is damaged.
    """

    def read(path: Path) -> Checkpoint:
        progress = Progress.from_json(checkpoint_folder.read_table(path, "progress"))
        state = state_shapes(agent)
        carry = jax.eval_shape(lambda: agent.init_carry(folder.required_config().envs))
        arrays = _read_like(stored_arrays(state, carry), path, "arrays")
        state = jax.tree.unflatten(jax.tree.structure(state), jax.tree.leaves(arrays["state"]))
        envs = env_state and _read_like(env_state, path, "scenes")
        check(checkpoint := Checkpoint(state, arrays["latent"], progress, envs, int(path.name)))
        return checkpoint

    return checkpoint_folder.read_newest(folder, read, only)


def require(folder: RunFolder, agent: Agent, number: int | None = None) -> Checkpoint:
    """That checkpoint, or else the newest sound one."""
    if number is not None and number not in (kept := folder.checkpoint_numbers()):
        raise InputError(f"{folder.path} has the checkpoints {sorted(kept)}, not {number!r}.")
    checkpoint = load(folder, agent, only=number)
    if checkpoint is None:
        raise folder.no_checkpoint()
    return checkpoint


def clear_beyond(folder: RunFolder, checkpoint: Checkpoint) -> None:
    """Removes what was saved after `checkpoint`, so that the run can go on from there."""
    number = checkpoint.number
    newer = [folder.checkpoints / str(n) for n in folder.checkpoint_numbers() if n > number]
    with writing(folder.path):
        for path in (
            *folder.path.glob(f"*.json.*{PARTIAL}"),
            *folder.replay.glob(f"*.npz.*{PARTIAL}"),
        ):
            path.unlink()
        if not number:
            folder.forecaster.unlink(missing_ok=True)
        chunks = replay_files.files_from(folder.replay, checkpoint.progress.ticks if number else 0)
        if newer or (chunks and not number):  # someone may be able to repair these
            place = folder.set_aside([*newer, *chunks])
            warn(f"What was saved beyond the last sound checkpoint is now in {place}.")
            return
        for path in chunks:  # of a save that a crash cut short
            path.unlink()


def _read_like(template: T, path: Path, item: str) -> T:
    """An item's arrays, in the structure of `template`, whose shapes and types they must have."""
    arrays, wanted = checkpoint_folder.read_arrays(path, item), by_path(template)
    arrays |= {name: np.zeros(x.shape, x.dtype) for name, x in wanted.items() if not x.size}
    have, need = ({(k, x.shape, x.dtype.name) for k, x in y.items()} for y in (arrays, wanted))
    if have != need:
        raise ValueError(f"its arrays and this run's differ in {sorted(have ^ need)}.")
    return jax.tree.unflatten(jax.tree.structure(template), [arrays[name] for name in wanted])


def _needed_chunks(folder: RunFolder) -> replay_files.Chunks:
    needed: replay_files.Chunks = []
    for number in folder.checkpoint_numbers():
        path = folder.checkpoints / str(number)
        with contextlib.suppress(OSError, ValueError, KeyError):  # a damaged one needs none
            needed += checkpoint_folder.read_table(path, "progress")["chunks"]
    return needed
