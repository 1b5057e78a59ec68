"""The replay on disk: chunks that are written once. A checkpoint names those it needs.

The chunk `START-STOP.npz` holds steps START to STOP - 1 of every stream: one array
[S, STOP - START, ...] for each field of `Transition`, with `observation.KEY` for observations.
"""

import zipfile
from collections.abc import Iterable
from pathlib import Path

import jax
import numpy as np

from ..errors import InputError
from ..records import EnvSpec, Transition
from ..replay import ring as rings
from ..replay.ring import Ring
from .files import replacing

Chunks = list[list[int]]

_CHUNK_BYTES = 2**27  # bounds the memory that saving and loading take


def save_new_steps(folder: Path, ring: Ring, saved: Chunks) -> Chunks:
    """Writes the steps that `saved` lacks, and returns the chunks that cover the ring."""
    folder.mkdir(exist_ok=True)
    oldest, written = int(ring.oldest), int(ring.written)
    chunks = [chunk for chunk in saved if chunk[1] > oldest]
    slot_bytes = sum(x.nbytes for x in jax.tree.leaves(ring.steps)) // ring.capacity
    most = max(1, _CHUNK_BYTES // slot_bytes)
    for start in range(chunks[-1][1] if chunks else oldest, written, most):
        chunk = [start, min(start + most, written)]
        steps = jax.device_get(rings.read(ring, start, chunk[1] - start))
        with replacing(_path(folder, chunk)) as file:
            np.savez(file, allow_pickle=False, **_arrays(steps))
        chunks.append(chunk)
    return chunks


def load_ring(folder: Path, chunks: Chunks, spec: EnvSpec, streams: int, capacity: int) -> Ring:
    ring = rings.empty(spec, streams, capacity, start=chunks[0][0] if chunks else 0)
    for start, stop in chunks:
        steps = _read(_path(folder, [start, stop]), spec.zeros(streams, stop - start))
        for first in range(0, stop - start, capacity):
            piece = jax.tree.map(lambda x, first=first: x[:, first : first + capacity], steps)
            ring = jax.block_until_ready(rings.append(ring, piece))
    return ring


def delete_others(folder: Path, needed: Iterable[list[int]]) -> None:
    keep = {_path(folder, chunk) for chunk in needed}
    for path in set(folder.glob("[0-9]" * 9 + "-*.npz*")) - keep:
        path.unlink()


def _path(folder: Path, chunk: list[int]) -> Path:
    return folder / f"{chunk[0]:09d}-{chunk[1]:09d}.npz"


def _arrays(steps: Transition) -> dict[str, np.ndarray]:
    arrays = steps._asdict()
    return {f"observation.{key}": x for key, x in arrays.pop("observation").items()} | arrays


def _read(path: Path, into: Transition) -> Transition:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            for name, target in _arrays(into).items():
                array = stored[name]
                if (array.shape, array.dtype) != (target.shape, target.dtype):
                    raise ValueError(f"{name} is {array.dtype} {array.shape}, not {target.shape}")
                target[...] = array
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"The replay file {path} is missing or damaged: {error}") from error
    return into
