"""The replay on disk: chunks that are written once. A checkpoint names those it needs.

The chunk `START-STOP.npz` holds steps START to STOP - 1 of every stream: one array
[S, STOP - START, ...] for each field of `Transition`, with `observation.KEY` for observations.
It also holds its `format_version`, unless release 0.1.0 wrote it.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from ..common.files import replacing, writing
from ..data.arrays import DAMAGE
from ..errors import InputError, RunError
from ..records import EnvSpec, Transition
from . import migrations

Chunks = list[list[int]]

_PATTERN = "[0-9]" * 9 + "-*.npz*"
_CHUNK_BYTES = 2**27  # bounds the memory that saving and loading take


def plan_chunks(oldest: int, written: int, slot_bytes: int, saved: Chunks) -> tuple[Chunks, Chunks]:
    """The chunks that cover steps `oldest` to `written` - 1, and those that `saved` lacks."""
    kept = [chunk for chunk in saved if chunk[1] > oldest]
    length = max(1, _CHUNK_BYTES // slot_bytes)
    starts = range(kept[-1][1] if kept else oldest, written, length)
    new = [[start, min(start + length, written)] for start in starts]
    return kept + new, new


def write_chunk(folder: Path, chunk: list[int], steps: Transition) -> None:
    """Writes steps [S, STOP - START, ...], and reads them back."""
    version: dict[str, Any] = {"format_version": migrations.format_version()}
    with writing(path := _path(folder, chunk)):
        folder.mkdir(exist_ok=True)
        with replacing(path) as file:
            np.savez(file, allow_pickle=False, **_arrays(steps), **version)
    try:
        _read(path, jax.tree.map(np.empty_like, steps))  # which verifies the archive's checksums
    except InputError as error:
        raise RunError(f"A save cannot be read back. {error}") from error


def read_chunks(folder: Path, chunks: Chunks, spec: EnvSpec, streams: int) -> Iterator[Transition]:
    """The steps [S, STOP - START, ...] of each chunk in turn."""
    for start, stop in chunks:
        yield _read(_path(folder, [start, stop]), spec.zeros(streams, stop - start))


def delete_others(folder: Path, needed: Iterable[list[int]]) -> None:
    """Deletes every chunk that is not `needed`."""
    keep = {_path(folder, chunk) for chunk in needed}
    for path in set(folder.glob(_PATTERN)) - keep:
        path.unlink()


def files_from(folder: Path, start: int) -> list[Path]:
    """The chunks that begin at step `start` or later."""
    return [path for path in folder.glob(_PATTERN) if int(path.name[:9]) >= start]


def _path(folder: Path, chunk: list[int]) -> Path:
    return folder / f"{chunk[0]:09d}-{chunk[1]:09d}.npz"


def _arrays(steps: Transition) -> dict[str, np.ndarray]:
    arrays = steps._asdict()
    return {f"observation.{key}": x for key, x in arrays.pop("observation").items()} | arrays


def _read(path: Path, into: Transition) -> Transition:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            arrays = dict(stored)
            version = int(arrays.pop("format_version", 1))
            arrays = migrations.migrate("replay", arrays, version, path)
            for name, target in _arrays(into).items():
                array = arrays[name]
                if (array.shape, array.dtype) != (target.shape, target.dtype):
                    raise ValueError(f"{name} is {array.dtype} {array.shape}, not {target.shape}")
                target[...] = array
    except (OSError, KeyError, *DAMAGE) as error:
        raise InputError(f"The replay file {path} is missing or damaged: {error}") from error
    return into
