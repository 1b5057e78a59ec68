"""A `Dataset` from a file or a folder, in any registered format."""

import math
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from ..common.console import logger
from ..common.files import cache_folder, writing
from ..errors import InputError
from ..records import Transition
from .conversion import Arrays, AsStored, Conversion
from .dataset import Dataset
from .formats.base import Keys
from .reader import EpisodeReader, episode_bounds, open_readers

Allocate = Callable[[tuple[int, ...], np.dtype], np.ndarray]

_MAX_ACTIONS = 256
_ROWS_AT_ONCE = 10_000


def load_episodes(
    path: Path | str,
    image_size: int = 64,
    max_gib: float = 4.0,
    keys: Keys = Keys(),  # noqa: B008
    may_stream: bool = False,
) -> Dataset:
    """Images come as uint8 RGB of `image_size`, and actions that are indices as one-hot.

    Above `max_gib`, the arrays of a dataset that `may_stream` are files that are mapped to memory.
    """
    path = Path(path).expanduser()
    return load_with(AsStored(image_size), path, open_readers(path, keys), max_gib, may_stream)


def load_with(
    conversion: Conversion,
    path: Path,
    readers: Sequence[EpisodeReader],
    max_gib: float,
    may_stream: bool = False,
) -> Dataset:
    """`load_episodes`, with any conversion. It holds one reader's arrays at a time."""
    sizes = [_converted_bytes(conversion, reader) for reader in readers]
    for reader, size in zip(readers, sizes, strict=True):
        _check_size(reader.path, max(size, reader.nbytes), max_gib, "Split it into several files")
    streams = may_stream and sum(sizes) > max_gib * 2**30
    if not streams:
        _check_size(path, sum(sizes), max_gib, "Give fewer")
    allocate: Allocate = _on_disk if streams else np.empty
    flat, values = _gathered(conversion, readers, allocate), np.zeros(0, int)
    if flat["is_first"].all():
        raise InputError(f"{path} holds no episode of two steps or more.")
    if flat["action"].ndim == 1:
        values = _action_values(path, flat["action"][~flat["is_first"]])
        if not streams:
            size = sum(sizes) + 4 * len(values) * len(flat["action"])
            _check_size(path, size, max_gib, "Give fewer")
        flat["action"] = _one_hot(flat["action"], values, allocate)
    flat["action"][flat["is_first"]] = 0
    flat["is_last"] = np.append(flat["is_first"][1:], True)
    seen: Arrays = {key: flat.pop(key) for key in ("image", "vector") if key in flat}
    steps = Transition(seen, *map(flat.pop, Transition._fields[1:]))
    has_reward = bool(readers[0].keys.reward)
    dataset = Dataset(steps, flat, tuple(values.tolist()), conversion.parts, has_reward)
    _tell(dataset, readers)
    return dataset


def _gathered(
    conversion: Conversion, readers: Sequence[EpisodeReader], allocate: Allocate
) -> Arrays:
    """All steps [N, ...], without padding."""
    flat: Arrays = {}
    starts, most = [0], sum(math.prod(reader.leading) for reader in readers)

    def store(reader: EpisodeReader, start: int) -> int:
        own = _converted(conversion, reader)
        if not flat:
            flat.update({key: allocate((most, *x.shape[1:]), x.dtype) for key, x in own.items()})
        _check_alike(reader, own, readers[0], flat)
        for key, x in own.items():
            flat[key][start : start + len(x)] = x
        return start + len(own["reward"])

    for reader in readers:
        starts.append(store(reader, starts[-1]))
    for reader, start in zip(readers, starts, strict=False):
        if conversion.is_outdated(reader):
            store(reader, start)
    if padding := most - starts[-1]:
        logger.info(f"Leaving out {padding:,} steps of padding.")
    return {key: x[: starts[-1]] for key, x in flat.items()}


def _converted(conversion: Conversion, reader: EpisodeReader) -> Arrays:
    steps = reader.read()
    reward = np.zeros(steps.action.shape[:2]) if steps.reward is None else steps.reward
    arrays = conversion.convert(reader, steps)
    arrays |= {"reward": reward.astype(np.float32), "is_terminal": steps.flags["is_terminal"]}
    kept, is_first = episode_bounds(steps.flags)
    rows = slice(None) if kept.all() else kept
    return {k: x.reshape(-1, *x.shape[2:])[rows] for k, x in arrays.items()} | {
        "is_first": is_first
    }


def _converted_bytes(conversion: Conversion, reader: EpisodeReader) -> int:
    shapes = conversion.shapes(reader).values()
    seen = sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in shapes)
    action = 4 * sum(math.prod(reader.trailing(name)) for name in reader.keys.action)
    return math.prod(reader.leading) * (seen + action)


def _on_disk(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An array in a nameless file, which goes with the process."""
    with writing(folder := cache_folder()):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as file:
            # A full disk must fail now: under a mapping it would kill the process.
            for _ in range(0, math.prod(shape) * dtype.itemsize, 2**24):
                file.write(bytes(2**24))
            file.flush()
            return np.memmap(file, dtype, "r+", shape=shape)


def _check_size(path: Path | str, size: int, max_gib: float, way_out: str) -> None:
    if size > max_gib * 2**30:
        raise InputError(
            f"{path} holds {size / 2**30:.3g} GiB of episodes, and the limit is {max_gib:g}. "
            f"{way_out}. With three times that much memory, experiments.offline takes --max_gib."
        )


def _check_alike(reader: EpisodeReader, own: Arrays, first: EpisodeReader, flat: Arrays) -> None:
    def describe(reader: EpisodeReader, arrays: Arrays) -> set[str]:
        def entry(key: str, x: np.ndarray) -> str:
            if x.ndim > 1:
                return f"{key} of size {x.shape[-1]}"
            return f"integer {key}" if x.dtype == int else key

        named = [name for name in reader.keys.observation if reader.stored.keys]
        entries = {entry(key, x) for key, x in arrays.items() if key != "reward"}
        return entries | {*named, *["a reward"] * bool(reader.keys.reward)}

    ours, theirs = describe(reader, own), describe(first, flat)
    if ours != theirs:
        has, lacks = (", ".join(sorted(x)) or "nothing" for x in (ours - theirs, theirs - ours))
        raise InputError(f"{reader.path} has {has} where {first.path} has {lacks}.")
    if reader.stored.keys and reader.keys != first.keys:
        raise InputError(
            f"{reader.path} has its columns in another order than {first.path}. Name them with "
            "--observation_keys and --action_keys."
        )


def _action_values(path: Path, actions: np.ndarray) -> np.ndarray:
    values = np.unique(actions)
    if len(values) > _MAX_ACTIONS:
        raise InputError(
            f"{path} has {len(values):,} different integer actions, and the limit is "
            f"{_MAX_ACTIONS}. Save them as floats if they are continuous."
        )
    return values


def _one_hot(actions: np.ndarray, values: np.ndarray, allocate: Allocate) -> np.ndarray:
    one_hot = allocate((len(actions), len(values)), np.dtype(np.float32))
    for start in range(0, len(actions), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        one_hot[rows] = actions[rows, None] == values
    return one_hot


def _tell(dataset: Dataset, readers: Sequence[EpisodeReader]) -> None:
    steps, cameras = dataset.steps, [part.describe() for part in dataset.parts if part.cameras]
    numbers = [part.name for part in dataset.parts if not part.cameras]
    seen = "; ".join(cameras + [f"a vector of {', '.join(numbers)}"] * bool(numbers))
    logger.info(f"{steps.is_first.sum():,} episodes, {len(dataset):,} steps. {seen}".strip())
    form = "values, made one-hot" if dataset.action_values else "numbers"
    logger.info(f"Actions: {steps.action.shape[1]} {form}.")
    if dataset.streams:
        logger.info(f"It is too large for memory, so it streams from a copy in {cache_folder()}.")
    if ignored := sorted({name for reader in readers for name in reader.ignored}):
        ours = not readers[0].stored.keys
        hint = " Endings are read from is_terminal and is_last." if ours else ""
        logger.info(f"Not read: {', '.join(ignored)}.{hint}")
