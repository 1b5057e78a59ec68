"""LeRobot, versions 2 and 3: Parquet tables of steps, with each camera in video files."""

import functools
import itertools
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...common.files import read_mapping
from ...errors import InputError, optional
from ..arrays import Lazy
from .base import BOTH, Keys, StoredEpisodes
from .parquet import columns_of, read_table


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
        cameras = {k: _frame_shape(x) for k, x in features.items() if x["dtype"] == "video"}
        if version[:2] not in _PLACES:
            raise ValueError(f"it has version {version}, and versions 2 and 3 are known")
        places = sorted(_PLACES[version[:2]](path, info, list(cameras)), key=lambda x: x.number)
        fps = float(info["fps"])
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, IndexError) as error:
        raise InputError(f"Cannot read LeRobot's {path / 'meta'}: {error!r}") from error
    seen = tuple(name for name in features if name.startswith("observation"))
    keys = Keys(seen, ("action",), "next.reward")
    table_of = functools.lru_cache(1)(read_table)  # tables may hold pictures, so one is kept

    def columns(place: Place) -> dict[str, Lazy]:
        table = table_of(file := path / place.table, "lerobot")
        numbers = table["episode_index"] if "episode_index" in table.column_names else []
        rows = np.flatnonzero(np.asarray(numbers) == place.number)
        if len(rows) != place.length or not len(rows):
            raise InputError(
                f"{file} has {len(rows)} rows of episode {place.number}, not {place.length}."
            )
        return columns_of(table.take(rows), file)

    def column(place: Place, name: str) -> np.ndarray:
        return columns(place)[name].read()

    for place in places:
        arrays = {
            name: Lazy(x.shape, x.dtype, functools.partial(column, place, name))
            for name, x in columns(place).items()
        }
        missing = {}
        for name, (file, start) in place.videos.items():
            read = functools.partial(_frames, path / file, start, place.length, fps)
            arrays[name] = Lazy((place.length, *cameras[name]), np.dtype(np.uint8), read)
            if not (path / file).is_file():
                missing[name] = f"its video {path / file} is missing"
        yield StoredEpisodes(f"{path}, episode {place.number}", arrays, keys, BOTH, missing=missing)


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


def _frame_shape(feature: Mapping[str, Any]) -> tuple[int, ...]:
    shape = feature["shape"]
    height, width = shape[1:] if shape[0] <= 4 < shape[-1] else shape[:2]
    return height, width, 3


def _frames(file: Path, start: float, count: int, fps: float) -> np.ndarray:
    """`count` frames from the second `start` on."""
    av, earliest = optional("av", f"Reading {file}", "lerobot"), start - 0.5 / fps
    try:
        with av.open(str(file)) as video:
            stream = video.streams.video[0]
            video.seek(int(max(earliest, 0) / stream.time_base), stream=stream)
            own = itertools.dropwhile(lambda frame: frame.time < earliest, video.decode(stream))
            frames = [frame.to_ndarray(format="rgb24") for frame in itertools.islice(own, count)]
    except (av.FFmpegError, IndexError) as error:
        raise InputError(f"Cannot read the video {file}: {error}") from error
    if len(frames) < count:
        raise InputError(f"{file} has {len(frames)} frames from {start:g} s on, not {count}.")
    return np.stack(frames)
