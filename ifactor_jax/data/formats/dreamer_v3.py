"""DreamerV3's replay: chunks `TIME-ID-NEXT_ID-LENGTH.npz`, each linked to the next."""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from ...common.files import files_of
from ..arrays import Lazy, joined, open_npz, rows_of
from .base import FLAGS, Keys, StoredEpisodes

_CHUNK = re.compile(r"[^-]+-(?P<own>\w+)-(?P<next>\w+)-(?P<length>\d+)\.npz")
_NOT_SEEN = re.compile(r"action|reward|reset|stepid|id|consec|log_.*|.*/.*")  # such as dyn/deter


def dreamer_v3(path: Path) -> Iterator[StoredEpisodes]:
    """A row has the action that was taken there, but the reward on arriving."""
    files = files_of(path / "replay" if (path / "replay").is_dir() else path, ".npz")
    chunks = {file: match for file in files if (match := _CHUNK.fullmatch(file.name))}
    if not chunks or "is_first" not in open_npz(next(iter(chunks))):
        return
    read = functools.lru_cache(maxsize=16)(np.asarray)  # a chunk may hold many short episodes
    for stream in _streams(chunks):
        episodes: dict[str, list[dict[str, Lazy]]] = {}  # the pieces of each, by where it begins
        for file, length in stream:
            chunk = {
                name: Lazy(x.shape, x.dtype, functools.partial(read, x))
                for name, x in open_npz(file).items()
                if x.shape
            }
            is_first = chunk["is_first"][:length]
            edges = np.union1d(np.flatnonzero(is_first), [0, len(is_first)]).tolist()
            for start, stop in itertools.pairwise(edges):
                if is_first[start] or not episodes:
                    pieces = episodes[f"{file}, from row {start}"] = []
                pieces.append({name: rows_of(x, start, stop) for name, x in chunk.items()})
        yield from itertools.starmap(_episode, episodes.items())


def _streams(chunks: Mapping[Path, re.Match[str]]) -> Iterator[Iterable[tuple[Path, int]]]:
    """Each stream's files and their lengths. A chunk that was saved twice counts once."""
    by_length = sorted(chunks.items(), key=lambda item: int(item[1]["length"]))
    by_id = {name["own"]: (file, name) for file, name in by_length}
    followers = {name["next"] for _, name in by_id.values()}
    for first in dict.fromkeys(x["own"] for x in chunks.values() if x["own"] not in followers):
        stream, own = [], first
        while own in by_id:
            file, name = by_id.pop(own)
            stream.append((file, int(name["length"])))
            own = name["next"]
        yield stream


def _episode(place: str, pieces: list[dict[str, Lazy]]) -> StoredEpisodes:
    shared = [name for name in pieces[0] if all(name in piece for piece in pieces)]
    arrays = {name: joined([piece[name] for piece in pieces]) for name in shared}
    seen = tuple(x for x in sorted(arrays) if x not in FLAGS and not _NOT_SEEN.fullmatch(x))
    keys = Keys(seen, ("action",), "reward")
    return StoredEpisodes(place, arrays, keys, ("action",), unit_actions=True, own_actions=_clipped)


def _clipped(actions: np.ndarray) -> np.ndarray:
    """It stores what its policy drew, and a wrapper clips that for the environment."""
    return actions.clip(-1, 1) if actions.dtype.kind == "f" else actions
