"""DreamerV3's replay: chunks `TIME-ID-NEXT_ID-LENGTH.npz`, each linked to the next."""

import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ..archive import Header, read_arrays, read_headers
from .base import FLAGS, Format, Keys, Lazy, StoredEpisodes, one_episode
from .npz import npz_files

_CHUNK = re.compile(r"[^-]+-(?P<own>\w+)-(?P<next>\w+)-(?P<length>\d+)\.npz")
_NOT_SEEN = re.compile(r"action|reward|reset|stepid|id|consec|log_.*|.*/.*")  # such as dyn/deter

Piece = tuple[Path, slice]


class DreamerV3Format(Format):
    """A row has the action that was taken there, but the reward on arriving."""

    follows_observation = ("action",)

    def matches(self, path: Path) -> bool:
        return bool(_chunks(path))

    def episodes(self, path: Path) -> Iterator[StoredEpisodes]:
        @functools.lru_cache(maxsize=16)  # a chunk may hold many short episodes
        def array(file: Path, name: str) -> np.ndarray:
            return read_arrays(file, [name])[name]

        for stream in _streams(_chunks(path)):
            headers = read_headers(stream[0][0])
            seen = tuple(
                x for x in sorted(headers) if x not in FLAGS and not _NOT_SEEN.fullmatch(x)
            )
            for pieces in _episodes(stream, array):
                count = sum(rows.stop - rows.start for _, rows in pieces)
                arrays = {
                    name: Lazy(
                        Header((count, *shape[1:]), dtype),
                        functools.partial(_joined, array, pieces, name),
                    )
                    for name, (shape, dtype) in headers.items()
                }
                name = f"{pieces[0][0]}, from row {pieces[0][1].start}"
                yield one_episode(name, arrays, Keys(seen, ("action",), "reward"))


def _chunks(path: Path) -> dict[Path, re.Match[str]]:
    files = npz_files(path / "replay" if (path / "replay").is_dir() else path)
    named = {file: match for file in files if (match := _CHUNK.fullmatch(file.name))}
    return named if named and "is_first" in read_headers(next(iter(named))) else {}


def _streams(chunks: dict[Path, re.Match[str]]) -> Iterator[list[tuple[Path, int]]]:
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


def _episodes(
    stream: Sequence[tuple[Path, int]], array: Callable[[Path, str], np.ndarray]
) -> Iterator[list[Piece]]:
    pieces: list[Piece] = []
    for file, length in stream:
        is_first = array(file, "is_first")[:length]
        edges = np.union1d(np.flatnonzero(is_first), [0, len(is_first)]).tolist()
        for start, stop in itertools.pairwise(edges):
            if is_first[start] and pieces:
                yield pieces
                pieces = []
            pieces.append((file, slice(start, stop)))
    if pieces:
        yield pieces


def _joined(
    array: Callable[[Path, str], np.ndarray], pieces: Sequence[Piece], name: str
) -> np.ndarray:
    return np.concatenate([array(file, name)[rows] for file, rows in pieces])
