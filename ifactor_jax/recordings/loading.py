"""A `Recording` from an .npz file, a folder of them, or a run's replay."""

import functools
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..files import natural_order
from ..records import Transition
from .archive import Header, read_headers
from .episode_file import EpisodeFile, holds_episodes
from .recording import Recording

Arrays = dict[str, np.ndarray]
OpenFile = Callable[[Path, Mapping[str, Header]], EpisodeFile]

_MOST_ACTIONS = 256
CHUNK = re.compile(r"(\d{9})-(\d{9})\.npz")


def load_recording(path: Path | str, image_size: int = 64, max_gib: float = 4.0) -> Recording:
    """Images come as uint8 RGB of `image_size`, and actions that are indices as one-hot.

    A folder's files are read in the order of their names, with numbers compared by value.
    """
    return load_with(functools.partial(EpisodeFile, image_size=image_size), path, max_gib)


def load_with(open_file: OpenFile, path: Path | str, max_gib: float) -> Recording:
    path = Path(path).expanduser()
    files = _find_files(path, open_file)
    size = sum(file.nbytes for file in files)
    _check_size(path, size, max_gib)
    parts = [file.read() for file in files]
    bright = {file.pixel_type for file in files if file.pixel_unit == 1}
    for index, file in enumerate(files):
        if file.pixel_unit > 1 and file.pixel_type in bright:  # a dark episode, and not one in 0-1
            parts[index] = file.read(pixel_unit=1)
        _check_alike(file.path, parts[index], files[0].path, parts[0])
    if all(CHUNK.fullmatch(file.path.name) for file in files):
        parts = _join_chunks([file.path for file in files], parts)
    for part in parts:
        part["is_first"][:, 0] = True
    flat = {
        key: np.concatenate([part.pop(key).reshape(-1, *shape) for part in parts])
        for key, shape in {key: x.shape[2:] for key, x in parts[0].items()}.items()
    }
    flat, values = _episodes(path, flat), np.zeros(0, int)
    if flat["action"].ndim == 1:
        values = _action_values(path, flat["action"][~flat["is_first"]])
        _check_size(path, size + 4 * len(values) * len(flat["action"]), max_gib)
        flat["action"] = (flat["action"][:, None] == values).astype(np.float32)
    flat["action"][flat["is_first"]] = 0
    seen: Arrays = {key: flat.pop(key) for key in ("image", "vector") if key in flat}
    steps = Transition(seen, *map(flat.pop, Transition._fields[1:]))
    _note(f"{steps.is_first.sum():,} episodes, {len(steps.reward):,} steps, {files[0].describe()}.")
    _note(f"Actions: {steps.action.shape[1]} {files[0].describe_actions(len(values) > 0)}.")
    if ignored := sorted({name for file in files for name in file.ignored}):
        _note(f"Not read: {', '.join(ignored)}. Endings are read from is_terminal and is_last.")
    return Recording(steps, flat, tuple(values.tolist()))


def _note(text: str) -> None:
    print(text, file=sys.stderr)


def _check_size(path: Path, size: int, max_gib: float) -> None:
    if size > max_gib * 2**30:
        raise InputError(
            f"{path} holds {size / 2**30:.3g} GiB of episodes, and the limit is {max_gib:g}. Give "
            "fewer. With four times that much memory, experiments.offline takes --max_gib."
        )


def _find_files(path: Path, open_file: OpenFile) -> list[EpisodeFile]:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if not path.is_dir():
        return [open_file(path, read_headers(path))]
    if (path / "config.json").exists() and (path / "replay").is_dir():
        path = path / "replay"
    files = []
    for entry in sorted(path.glob("[!.]*.[nN][pP][zZ]"), key=lambda x: natural_order(x.name)):
        headers = {} if entry.is_dir() else read_headers(entry)
        if holds_episodes(headers):
            files.append(open_file(entry, headers))
        else:
            _note(f"Skipping {entry}, which holds only: {', '.join(headers) or 'nothing'}.")
    if not files:
        raise InputError(f"{path} holds no .npz file with observation, action and reward.")
    return files


def _check_alike(path: Path, part: Arrays, first_path: Path, first: Arrays) -> None:
    def describe(arrays: Arrays) -> set[str]:
        return {
            f"{key} of size {x.shape[2]}"
            if x.ndim == 3
            else f"integer {key}"
            if x.dtype == int
            else key
            for key, x in arrays.items()
        }

    ours, theirs = describe(part), describe(first)
    if ours != theirs:
        has, lacks = (", ".join(sorted(x)) or "nothing" for x in (ours - theirs, theirs - ours))
        raise InputError(f"{path} has {has} where {first_path} has {lacks}.")


def _join_chunks(paths: Sequence[Path], chunks: Sequence[Arrays]) -> list[Arrays]:
    """A replay's chunks [streams, steps, ...], joined in time wherever one follows another."""
    stretches: list[list[Arrays]] = []
    reached = -1
    for path, chunk in zip(paths, chunks, strict=True):
        start, stop = map(int, path.stem.split("-"))
        if start > reached or len(chunk["reward"]) != len(stretches[-1][0]["reward"]):
            stretches.append([])
        elif start < reached:  # left by a save that a crash cut short
            continue
        stretches[-1].append(chunk)
        reached = stop
    return [
        {key: np.concatenate([chunk.pop(key) for chunk in stretch], 1) for key in list(stretch[0])}
        for stretch in stretches
    ]


def _episodes(path: Path, flat: Arrays) -> Arrays:
    """With the flags made to agree, and without padding: steps that end an ended episode again."""
    ended = flat["is_last"] | flat["is_terminal"]
    follows_end = np.append(False, ended[:-1])
    padding = ended & follows_end & ~flat["is_first"]
    flat["is_first"] |= follows_end
    if padding.any():
        _note(f"Leaving out {padding.sum():,} steps of padding.")
        flat = {key: x[~padding] for key, x in flat.items()}
    if flat["is_first"].all():
        raise InputError(f"{path} holds no episode of two steps or more.")
    return flat | {"is_last": np.append(flat["is_first"][1:], True)}


def _action_values(path: Path, actions: np.ndarray) -> np.ndarray:
    values = np.unique(actions)
    if len(values) > _MOST_ACTIONS:
        raise InputError(
            f"{path} has {len(values):,} different integer actions, and the limit is "
            f"{_MOST_ACTIONS}. Save them as floats if they are amounts."
        )
    return values
