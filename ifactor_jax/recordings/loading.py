"""A `Recording` from an .npz file, a folder of them, or a run's replay."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..records import Transition
from .archive import read_headers
from .episode_file import FLAGS, EpisodeFile, holds_episodes
from .recording import Recording

Arrays = dict[str, np.ndarray]

_MOST_ACTIONS = 256
_CHUNK = re.compile(r"(\d{9})-(\d{9})\.npz")


def load_recording(path: Path | str, image_size: int = 64, max_gib: float = 4.0) -> Recording:
    """Images come as uint8 RGB of `image_size`, and actions that are indices as one-hot.

    A folder's files are read in the order of their names, with numbers compared by value.
    """
    path = Path(path).expanduser()
    files = _find_files(path, image_size)
    size = sum(file.nbytes for file in files) / 2**30
    if size > max_gib:
        raise InputError(
            f"{path} holds {size:.3g} GiB of episodes, and the limit is {max_gib:g}. Raise "
            "--max_gib if the machine has three times that much memory, or give it fewer."
        )
    parts = [file.read() for file in files]
    for file, part in zip(files, parts, strict=True):
        _check_alike(file.path, part, files[0].path, parts[0])
    if all(_CHUNK.fullmatch(file.path.name) for file in files):
        parts = _join_chunks([file.path for file in files], parts)
    for part in parts:
        part["is_first"][:, 0] = True
    flat = {
        key: np.concatenate([part.pop(key).reshape(-1, *shape) for part in parts])
        for key, shape in {key: x.shape[2:] for key, x in parts[0].items()}.items()
    }
    return _recording(path, flat)


def _find_files(path: Path, image_size: int) -> list[EpisodeFile]:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if not path.is_dir():
        return [EpisodeFile(path, read_headers(path), image_size)]
    if (path / "config.json").exists() and (path / "replay").is_dir():
        path = path / "replay"
    files = []
    for entry in sorted(path.glob("[!.]*.[nN][pP][zZ]"), key=_natural_order):
        if not entry.is_dir() and holds_episodes(headers := read_headers(entry)):
            files.append(EpisodeFile(entry, headers, image_size))
        else:
            print(f"Skipping {entry}: no observation, action or reward.", file=sys.stderr)
    if not files:
        raise InputError(f"{path} holds no .npz file with observation, action and reward.")
    return files


def _natural_order(path: Path) -> list[int | str]:
    return [int(x) if i % 2 else x for i, x in enumerate(re.split(r"(\d+)", path.name))]


def _check_alike(path: Path, part: Arrays, first_path: Path, first: Arrays) -> None:
    def describe(arrays: Arrays) -> set[str]:
        return {f"{k} of size {x.shape[2]}" if x.ndim == 3 else k for k, x in arrays.items()}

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


def _recording(path: Path, flat: Arrays) -> Recording:
    is_first, is_last, is_terminal = (flat.pop(key) for key in FLAGS)
    is_first[1:] |= (is_last | is_terminal)[:-1]
    is_last = np.append(is_first[1:], True)
    if is_first.all():
        raise InputError(f"{path} holds no episode of two steps or more.")
    action, reward = flat.pop("action"), flat.pop("reward")
    if action.ndim == 1:
        values = np.unique(action[~is_first])
        if len(values) > _MOST_ACTIONS:
            raise InputError(
                f"{path} has {len(values):,} different integer actions, and the limit is "
                f"{_MOST_ACTIONS}. Save them as floats if they are amounts."
            )
        action = (action[:, None] == values).astype(np.float32)
    action[is_first] = 0
    key = "image" if "image" in flat else "vector"
    steps = Transition({key: flat.pop(key)}, action, reward, is_first, is_last, is_terminal)
    return Recording(steps, flat)
