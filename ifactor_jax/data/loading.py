"""A `Dataset` from a file or a folder, in any registered format."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import jax
import numpy as np

from ..common.console import logger
from ..common.files import cache_folder
from ..errors import InputError
from ..records import ArraySpec, Transition
from .arrays import on_disk
from .conversion import Conversion
from .dataset import Dataset
from .formats.base import Keys
from .gaps import fill_gaps
from .parts import Part, model_shapes, parts_of, sensor_names
from .reader import EpisodeReader, Steps, open_readers

Allocate = Callable[[tuple[int, ...], np.dtype], np.ndarray]
Convert = Callable[[EpisodeReader], Steps]

_MAX_ACTIONS = 256
_MAX_NOTES = 8


def load_episodes(
    path: Path | str,
    image_size: int = 64,
    max_gib: float = 4.0,
    keys: Keys = Keys(),
    may_stream: bool = False,
    parts: Sequence[Part] = (),
    action_keys: Sequence[str] = (),
) -> Dataset:
    """Images come as uint8 RGB of `image_size`, and actions that are indices as one-hot.

    Above `max_gib`, the arrays of a dataset that `may_stream` are files that are mapped to memory.
    For a model that has learned from `parts` and `action_keys`, those are read, in that order.
    """
    readers = open_readers(path, keys, Keys(tuple(x.name for x in parts), tuple(action_keys)))
    check_each_fits(readers[:1], {}, max_gib)  # its parts may have to read it
    learned, parts = parts, parts_of(readers[0], parts)
    convert, shapes = Conversion(image_size, parts, learned), model_shapes(parts, image_size)
    dataset = gather(path, readers, convert, shapes, max_gib, may_stream)
    if convert.misjudged():
        del dataset
        dataset = gather(path, readers, convert, shapes, max_gib, may_stream)
    parts = tuple(dataclasses.replace(x, span=convert.depth_spans.get(x.name)) for x in parts)
    cameras = [part.describe() for part in parts if part.cameras]
    numbers = ", ".join(part.name for part in parts if not part.cameras)
    tell(dataset, readers, "; ".join(cameras + [f"a vector of {numbers}"] * bool(numbers)))
    return dataclasses.replace(
        dataset,
        parts=parts,
        action_keys=readers[0].keys.action,
        notes=notes_of(readers),
        unit_actions=readers[0].stored.unit_actions,
        is_gap=_gaps(path, dataset, parts),
    )


def _gaps(path: Path | str, dataset: Dataset, parts: Sequence[Part]) -> np.ndarray | None:
    """Fills them, and says so."""
    if (vector := dataset.steps.observation.get("vector")) is None:
        return None
    if (is_gap := fill_gaps(vector, dataset.steps.is_first)) is not None:
        check_readings(str(path), is_gap, parts)
        logger.info(f"{is_gap.sum():,} readings of {is_gap.any(0).sum()} sensors are missing.")
    return is_gap


def check_readings(source: str, is_gap: np.ndarray | None, parts: Sequence[Part]) -> None:
    """Refuses a sensor that has nothing but gaps [N, D]."""
    if is_gap is not None and (is_blank := is_gap.all(0)).any():
        raise InputError(
            f"{source}: {sensor_names(parts)[is_blank.argmax()]} is blank or NaN throughout. "
            "Choose the others with --observation_keys."
        )


def gather(
    path: Path | str,
    readers: Sequence[EpisodeReader],
    convert: Convert,
    shapes: Mapping[str, ArraySpec],
    max_gib: float,
    may_stream: bool = False,
) -> Dataset:
    """All the readers' steps, whose observations `convert` gives those `shapes`."""
    check_each_fits(readers, shapes, max_gib)
    size = sum(reader.length for reader in readers) * _step_bytes(readers[0], shapes)
    if not (streams := may_stream and size > max_gib * 2**30):
        _check_size(path, size, max_gib, "Give fewer")
    allocate: Allocate = on_disk if streams else np.zeros
    whole = _joined(readers, convert, allocate)
    seen, action, reward, is_first, is_terminal, is_unseen, factors = whole
    if is_first.all():
        raise InputError(f"{path} holds no episode of two steps or more.")
    values = np.zeros(0, int)
    if action.ndim == 1:  # indices, which become one-hot
        values, chosen = np.unique(action[~is_first], return_inverse=True)
        if len(values) > _MAX_ACTIONS:
            raise InputError(
                f"{path} has {len(values):,} different integer actions, and the limit is "
                f"{_MAX_ACTIONS}. Save them as floats if they are continuous."
            )
        if not streams:
            _check_size(path, size + 4 * len(values) * len(action), max_gib, "Give fewer")
        action = allocate((len(action), len(values)), np.dtype(np.float32))
        action[~is_first, chosen] = 1
    steps = Transition(seen, action, reward, is_first, np.append(is_first[1:], True), is_terminal)
    has_reward = bool(readers[0].keys.reward)
    return Dataset(
        steps, factors, tuple(values.tolist()), has_reward=has_reward, is_unseen=is_unseen
    )


def check_each_fits(
    readers: Sequence[EpisodeReader], shapes: Mapping[str, ArraySpec], max_gib: float
) -> None:
    """Refuses one that is too large to read, or to convert to those `shapes`, at once."""
    per_step = _step_bytes(readers[0], shapes)
    for reader in readers:
        own = max(reader.nbytes, reader.length * per_step)
        _check_size(reader.path, own, max_gib, "Split it into several files")


def notes_of(readers: Sequence[EpisodeReader]) -> tuple[str, ...]:
    """The first few of their formats' notes."""
    return tuple(dict.fromkeys(x for reader in readers for x in reader.stored.notes))[:_MAX_NOTES]


def tell(dataset: Dataset, readers: Sequence[EpisodeReader], seen: str = "") -> None:
    """Logs what was read, and what was not."""
    steps = dataset.steps
    for note in notes_of(readers):
        logger.info(f"Note: {note}.")
    if not readers[0].moved and (padding := sum(x.length for x in readers) - len(dataset)):
        logger.info(f"Leaving out {padding:,} steps of padding.")
    logger.info(f"{steps.is_first.sum():,} episodes, {len(dataset):,} steps. {seen}".strip())
    form = "values, made one-hot" if dataset.action_values else "numbers"
    logger.info(f"Actions: {steps.action.shape[1]} {form}.")
    if dataset.streams:
        logger.info(f"It is too large for memory, so it streams from a copy in {cache_folder()}.")
    if ignored := sorted({name for reader in readers for name in reader.ignored}):
        hint = "" if readers[0].stored.keys else " Endings are read from is_terminal and is_last."
        logger.info(f"Not read: {', '.join(ignored)}.{hint}")


def _step_bytes(reader: EpisodeReader, shapes: Mapping[str, ArraySpec]) -> int:
    seen = sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in shapes.values())
    return seen + 4 * sum(math.prod(reader.trailing(name)) for name in reader.keys.action)


def _joined(readers: Sequence[EpisodeReader], convert: Convert, allocate: Allocate) -> Steps:
    """It holds one reader's arrays at a time beside the whole."""

    def widened(held: np.ndarray, new: np.ndarray) -> np.ndarray:
        if np.can_cast(new.dtype, held.dtype):
            return held
        wider = allocate(held.shape, new.dtype)
        wider[:stop] = held[:stop]
        return wider

    most, stop = sum(reader.length for reader in readers), 0
    for reader in readers:
        own = convert(reader)
        own = own._replace(reward=own.reward.astype(np.float32))
        if reader is readers[0]:
            whole = jax.tree.map(lambda x: allocate((most, *x.shape[1:]), x.dtype), own)
        _check_alike(reader, own, readers[0], whole)
        whole = jax.tree.map(widened, whole, own)
        start, stop = stop, stop + len(own.reward)
        for into, array in zip(jax.tree.leaves(whole), jax.tree.leaves(own), strict=True):
            into[start:stop] = array
        del own, array
    return jax.tree.map(lambda x: x[:stop], whole)


def _check_size(path: Path | str, size: int, max_gib: float, way_out: str) -> None:
    if size > max_gib * 2**30:
        raise InputError(
            f"{path} holds {size / 2**30:.3g} GiB of episodes, and the limit is {max_gib:g}. "
            f"{way_out}. With three times that much memory, experiments.offline takes --max_gib."
        )


def _check_alike(reader: EpisodeReader, own: Steps, first: EpisodeReader, whole: Steps) -> None:
    def describe(reader: EpisodeReader, steps: Steps) -> set[str]:
        arrays = steps.observation | steps.factors | {"action": steps.action}
        sizes = {
            f"{name} of size {x.shape[-1]}" if x.ndim > 1 else f"integer {name}"
            for name, x in arrays.items()
        }
        named = (*reader.keys.observation, *reader.keys.action) if reader.stored.keys else ()
        return sizes | {*named, *["a reward"] * bool(reader.keys.reward)}

    ours, theirs = describe(reader, own), describe(first, whole)
    if ours != theirs:
        has, lacks = (", ".join(sorted(x)) or "nothing" for x in (ours - theirs, theirs - ours))
        raise InputError(f"{reader.path} has {has} where {first.path} has {lacks}.")
