"""LeRobot, versions 2 and 3: Parquet tables of steps, with each camera in video files."""

import functools
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...common.files import read_mapping
from ...errors import InputError
from ..arrays import Lazy
from .base import Keys, StoredEpisodes
from .parquet import columns_of, read_table
from .rows.alignment import CLEAR, MAX_FITTED, explained_shares
from .rows.endings import without_time_limit
from .rows.flat import Flat
from .rows.roles import is_clock
from .videos import frame_shape, frames_at

Shape = tuple[int, ...]


class Place(NamedTuple):
    """Where one episode is, below the dataset's folder."""

    number: int
    length: int
    table: str
    videos: Mapping[str, tuple[str, float]]  # each camera's file, and the second where it starts


def lerobot(path: Path) -> Iterator[StoredEpisodes]:
    """A row has the action that was taken there, and `next.reward` if there is a reward."""
    if not (path / "meta" / "info.json").is_file():
        return
    try:
        info = read_mapping(path / "meta" / "info.json")
        features, version = info["features"], info["codebase_version"]
        cameras = {k: frame_shape(x) for k, x in features.items() if x["dtype"] == "video"}
        if version[:2] not in _PLACES:
            raise ValueError(f"it has version {version}, and versions 2 and 3 are known")
        places = sorted(_PLACES[version[:2]](path, info, list(cameras)), key=lambda x: x.number)
        fps, total = float(info["fps"]), int(info.get("total_episodes", 1))
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, IndexError) as error:
        raise InputError(f"Cannot read LeRobot's {path / 'meta'}: {error!r}") from error
    if len(places) < total:
        absent = sorted(set(range(total)) - {x.number for x in places})
        raise InputError(
            f"{path / 'meta'} lists {len(places)} of {total} episodes, but not {absent[0]}. "
            "Download the rest, or correct total_episodes in info.json."
        )
    seen = tuple(x for x in features if x.startswith("observation") and not is_clock(x))
    keys = Keys(seen, ("action",), "next.reward")
    tables = _Tables(path, places)
    episodes = [x for place in places for x in _episodes(path, place, tables, keys, cameras, fps)]
    if features.keys().isdisjoint(("next.terminated", "next.truncated")):
        episodes = without_time_limit(episodes)
    if _is_aligned(features, episodes):
        note = "as HIL-SERL records them, each row has the action and reward that led to it"
        episodes = [x._replace(follows_observation=(), notes=(note, *x.notes)) for x in episodes]
    yield from episodes


class _Tables:
    """Each episode's columns. Tables may hold pictures, so only the last one is kept."""

    def __init__(self, path: Path, places: Sequence[Place]) -> None:
        self._path, self._listed = path, [x.number for x in places]
        self._table = functools.lru_cache(1)(self._checked)
        self.columns = functools.lru_cache(1)(self._columns)

    def _checked(self, file: Path) -> tuple[Any, np.ndarray]:
        table = read_table(file, "lerobot")
        numbers = np.asarray(
            table["episode_index"] if "episode_index" in table.column_names else []
        )
        if len(others := np.setdiff1d(numbers, self._listed)):
            raise InputError(f"{file} has episode {others[0]}, which {self._path / 'meta'} lacks.")
        return table, numbers

    def _columns(self, name: str, number: int, length: int) -> dict[str, Lazy]:
        table, numbers = self._table(file := self._path / name)
        if len(rows := np.flatnonzero(numbers == number)) != length or not length:
            raise InputError(f"{file} has {len(rows)} rows of episode {number}, not {length}.")
        return columns_of(table.take(rows), file)


def _episodes(
    path: Path, place: Place, tables: _Tables, keys: Keys, cameras: Mapping[str, Shape], fps: float
) -> Iterator[StoredEpisodes]:
    """One, unless its timestamps show that frames are missing. They also say which to decode."""
    columns = functools.partial(tables.columns, place.table, place.number, place.length)

    def read(name: str) -> np.ndarray:
        return columns()[name].read()

    arrays = {k: Lazy(x.shape, x.dtype, functools.partial(read, k)) for k, x in columns().items()}
    times = np.arange(place.length) / fps
    times = np.ravel(read("timestamp")).astype(float) if "timestamp" in arrays else times
    arrays["timestamp"] = Lazy(times.shape, times.dtype, times.copy)
    missing = {}
    for name, (file, start) in place.videos.items():
        frames = functools.partial(frames_at, path / file, start + times, fps)
        arrays[name] = Lazy((place.length, *cameras[name]), np.dtype(np.uint8), frames)
        if not (path / file).is_file():
            missing[name] = f"its video {path / file} is missing"
    flat = Flat(f"{path}, episode {place.number}", arrays, is_one_episode=True)
    return (x._replace(missing=missing) for x in flat.episodes(keys, may_be_aligned=True))


def _is_aligned(features: Mapping[str, Any], episodes: Sequence[StoredEpisodes]) -> bool:
    """HIL-SERL's recorder stored the observation after the step. Its later versions do not.

    Its own feature decides, unless the state says otherwise. Without that, the state must be clear.
    """
    is_its_own = "complementary_info.discrete_penalty" in features
    if not features.keys() >= {"next.reward", "next.done", "observation.state", "action"}:
        return is_its_own
    steps: list[list[np.ndarray]] = []
    for episode in episodes:
        if sum(len(x[0]) for x in steps) < MAX_FITTED:
            state, action = (np.asarray(episode.arrays[x]) for x in ("observation.state", "action"))
            state, action = (x.reshape(len(x), -1) for x in (state, action))
            steps.append([state, np.roll(action, 1, 0), np.arange(len(state)) > 0])
    arrays = [np.concatenate(x) for x in zip(*steps, strict=True)]
    if not (shares := explained_shares(*arrays)):
        return is_its_own
    return shares[-1] - shares[0] > (-CLEAR / 2 if is_its_own else CLEAR)


def _places_v2(path: Path, info: Mapping[str, Any], cameras: list[str]) -> Iterator[Place]:
    """Each episode has its own files."""
    lines = (path / "meta" / "episodes.jsonl").read_text(encoding="utf-8-sig").split("\n")
    for episode in map(json.loads, filter(str.strip, lines)):
        number = episode["episode_index"]
        at = {"episode_index": number, "episode_chunk": number // info["chunks_size"]}
        videos = {x: (info["video_path"].format(video_key=x, **at), 0.0) for x in cameras}
        yield Place(number, episode["length"], info["data_path"].format(**at), videos)


def _places_v3(path: Path, info: Mapping[str, Any], cameras: list[str]) -> Iterator[Place]:
    """Episodes follow one another in shared files."""
    for file in (path / "meta" / "episodes").glob("*/*.parquet"):
        table = read_table(file, "lerobot")
        wanted = [name for name in table.column_names if not name.startswith("stats/")]
        for row in table.select(wanted).to_pylist():
            videos = {
                name: (
                    info["video_path"].format(video_key=name, **_file(row, f"videos/{name}")),
                    row[f"videos/{name}/from_timestamp"],
                )
                for name in cameras
            }
            data = info["data_path"].format(**_file(row, "data"))
            yield Place(row["episode_index"], row["length"], data, videos)


_PLACES = {"v2": _places_v2, "v3": _places_v3}


def _file(row: Mapping[str, Any], kind: str) -> dict[str, int]:
    return {name: row[f"{kind}/{name}"] for name in ("chunk_index", "file_index")}
