"""Orbax checkpoints, numbered from 1. Each gets its bare number only once it is complete."""

import contextlib
import dataclasses
import errno
import json
import logging
import shutil
import textwrap
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
import orbax.checkpoint as ocp

from ..checksums import checksum
from ..errors import InputError, RunError, warn
from ..files import PARTIAL, writing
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
    number: int = 0  # that it was read from


def save(folder: RunFolder, checkpoint: Checkpoint, keep: int) -> None:
    """The replay's chunks that it names must have been written. Unneeded ones are deleted."""
    if not all(np.isfinite(x).all() for x in jax.tree.leaves(checkpoint.state)):
        raise RunError("The weights are no longer finite. The last checkpoint is intact.")
    trees = {"arrays": {"state": checkpoint.state, "latent": checkpoint.latent}}
    if checkpoint.scenes is not None:
        trees["scenes"] = checkpoint.scenes._asdict()
    progress = dataclasses.asdict(checkpoint.progress)
    checksums = {name: checksum(tree) for name, tree in trees.items()}
    items = ocp.args.Composite(
        progress=ocp.args.JsonSave(progress),
        checksums=ocp.args.JsonSave(checksums | {"progress": _json_checksum(progress)}),
        **{name: ocp.args.StandardSave(tree) for name, tree in trees.items()},
    )
    try:
        _add(folder, items, keep)
        if keep:
            replay_files.delete_others(folder.replay, _needed_chunks(folder))
    except (OSError, ValueError) as error:
        raise RunError(f"Cannot save a checkpoint in {folder.path}: {error}") from error


def load(
    folder: RunFolder,
    agent: Agent,
    scenes: Any = None,
    check: Callable[[Checkpoint], None] = lambda _: None,
    only: int | None = None,
) -> Checkpoint | None:
    """The newest sound checkpoint, or None if there is none at all.

    Given blank `scenes`, it reads those too. If `check` raises, that one counts as damaged.
    """

    def read(number: int) -> Checkpoint:
        path = folder.checkpoints / str(number)
        shapes = {"state": state_shapes(agent), "latent": agent.world.initial(agent.config.envs)}
        progress, arrays = _progress(path), _arrays(path, "arrays", shapes)
        stored = scenes and scenes._replace(**_arrays(path, "scenes", scenes._asdict()))
        check(checkpoint := Checkpoint(arrays["state"], arrays["latent"], progress, stored, number))
        return checkpoint

    return _read_newest(folder, read, only)


def clear_beyond(folder: RunFolder, number: int, ticks: int) -> None:
    """Makes way for a run that goes on from that checkpoint, or from nothing for 0."""
    newer = [folder.checkpoints / str(n) for n in folder.checkpoint_numbers() if n > number]
    with writing(folder.path):
        for path in (
            *folder.path.glob(f"*.json.*{PARTIAL}"),
            *folder.replay.glob(f"*.npz.*{PARTIAL}"),
        ):
            path.unlink()
        chunks = replay_files.files_from(folder.replay, ticks)
        if newer or (chunks and not number):  # someone may be able to mend these
            place = folder.set_aside([*newer, *chunks])
            warn(f"What was saved beyond the last sound checkpoint is now in {place}.")
            return
        for path in chunks:  # of a save that a crash cut short
            path.unlink()


def save_arrays(folder: RunFolder, arrays: dict[str, Any]) -> None:
    """A study's finished model, as nested dicts. It replaces any earlier one."""
    with writing(folder.checkpoints):
        _add(folder, ocp.args.Composite(arrays=ocp.args.StandardSave(arrays)), keep=1)


def load_arrays(folder: RunFolder) -> dict[str, Any]:
    wanted = ocp.args.StandardRestore()
    arrays = _read_newest(folder, lambda n: _restore(folder.checkpoints / str(n), "arrays", wanted))
    if arrays is None:
        raise folder.no_checkpoint()
    return arrays


def beginning(agent: Agent, seed: int, progress: Progress, scenes: Any = None) -> Checkpoint:
    """What a new run starts from."""
    latent = jax.device_get(agent.world.initial(agent.config.envs))
    return Checkpoint(init_state(agent, seed), latent, progress, scenes)


def require(folder: RunFolder, agent: Agent, number: int | None = None) -> Checkpoint:
    """That checkpoint, or else the newest sound one."""
    if number is not None and number not in (kept := folder.checkpoint_numbers()):
        raise InputError(f"{folder.path} has the checkpoints {sorted(kept)}, not {number!r}.")
    checkpoint = load(folder, agent, only=number)
    if checkpoint is None:
        raise folder.no_checkpoint()
    return checkpoint


def _add(folder: RunFolder, items: ocp.args.Composite, keep: int) -> None:
    """Orbax's manager is not used, since a damaged neighbour would stop it from saving."""
    numbers = folder.checkpoint_numbers()
    folder.checkpoints.mkdir(exist_ok=True)
    for unfinished in folder.checkpoints.glob("[0-9]*.*"):
        shutil.rmtree(unfinished)
    with _checkpointer() as checkpointer:
        checkpointer.save(folder.checkpoints / str(max(numbers, default=0) + 1), items)
    for old in numbers[keep - 1 :] if keep else []:
        path = folder.checkpoints / str(old)
        shutil.rmtree(path.rename(path.with_suffix(".deleted")))  # never half a checkpoint


def _needed_chunks(folder: RunFolder) -> replay_files.Chunks:
    needed: replay_files.Chunks = []
    for number in folder.checkpoint_numbers():
        with contextlib.suppress(OSError, ValueError, KeyError):  # a damaged one needs none
            needed += _progress(folder.checkpoints / str(number)).chunks
    return needed


def _read_newest(folder: RunFolder, read: Callable[[int], T], only: int | None = None) -> T | None:
    faults: list[str] = []
    for number in [only] if only else folder.checkpoint_numbers():
        try:
            found = read(number)
        except Exception as error:  # Orbax and TensorStore raise many types, Exception included
            cause = textwrap.shorten(str(error) or repr(error), 500)
            faults.append(
                f"The checkpoint {folder.checkpoints / str(number)} cannot be read: {cause}"
            )
            if _may_pass(error):
                break
            continue
        if faults:
            warn("\n".join([*faults, f"Falling back to checkpoint {number}."]))
        return found
    if faults:
        raise InputError("\n".join(faults))
    return None


def _may_pass(error: BaseException | None) -> bool:
    """Whether the machine is at fault and not the file, so that falling back would waste work."""
    if error is None:
        return False
    passing = isinstance(error, OSError) and error.errno not in (None, errno.ENOENT, errno.EINVAL)
    return passing or isinstance(error, MemoryError) or _may_pass(error.__cause__)


def _checkpointer() -> ocp.Checkpointer:
    """One that waits for no other host."""
    logging.getLogger("absl").setLevel(logging.ERROR)
    host = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(host, {host}, f"host{host}")
    options = ocp.CompositeOptions(multiprocessing_options=alone)
    handler = ocp.CompositeCheckpointHandler(composite_options=options)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _restore(path: Path, item: str, args: Any) -> Any:
    with _checkpointer() as checkpointer:
        return checkpointer.restore(path, ocp.args.Composite(**{item: args}))[item]


def _arrays(path: Path, item: str, shapes: T) -> T:
    template = jax.tree.map(lambda x: np.empty(x.shape, x.dtype), shapes)
    arrays = _restore(path, item, ocp.args.StandardRestore(template))
    _verify(path, item, checksum(arrays))
    return arrays


def _progress(path: Path) -> Progress:
    values = _json(path, "progress")
    _verify(path, "progress", _json_checksum(values))
    return Progress.from_json(values)


def _json(path: Path, item: str) -> Any:
    return json.loads((path / item / "metadata").read_bytes())


def _json_checksum(values: Any) -> int:
    return zlib.crc32(json.dumps(values, sort_keys=True).encode())


def _verify(path: Path, item: str, found: int) -> None:
    if _json(path, "checksums")[item] != found:
        raise ValueError(f"{item} does not match its checksum.")
