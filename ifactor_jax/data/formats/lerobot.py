"""LeRobot, versions 2 and 3: Parquet tables of steps, with each camera in video files."""

import functools
import itertools
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...common.files import read_mapping
from ...errors import InputError
from ..archive import Header
from .base import Format, Keys, Lazy, StoredEpisodes, library, one_episode
from .parquet import columns_of, read_table


class Place(NamedTuple):
    """Where one episode is, below the dataset's folder."""

    number: int
    length: int
    table: str
    videos: Mapping[str, tuple[str, float]]  # each camera's file, and the second where it starts


class LeRobotFormat(Format):
    """A row has the action that was taken there, and `next.reward` if there is a reward."""

    follows_observation = ("action", "reward")

    def matches(self, path: Path) -> bool:
        return (path / "meta" / "info.json").is_file()

    def episodes(self, path: Path) -> Iterator[StoredEpisodes]:
        try:
            info = read_mapping(path / "meta" / "info.json")
            features, version = info["features"], info["codebase_version"]
            cameras = [name for name, x in features.items() if x["dtype"] == "video"]
            if version[:2] not in _PLACES:
                raise ValueError(f"it has version {version}, and versions 2 and 3 are known")
            places = sorted(_PLACES[version[:2]](path, info, cameras), key=lambda x: x.number)
            shapes = {name: _frame_shape(features[name]) for name in cameras}
            fps = float(info["fps"])
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError, IndexError) as error:
            raise InputError(f"Cannot read LeRobot's {path / 'meta'}: {error!r}") from error
        seen = tuple(name for name in features if name.startswith("observation"))
        keys = Keys(seen, ("action",), "next.reward")
        table_of = functools.lru_cache(1)(functools.partial(read_table, extra="lerobot"))
        for place in places:
            columns = functools.partial(_columns, table_of, path / place.table, place)
            arrays = {
                name: Lazy(x.header, functools.partial(_column, columns, name))
                for name, x in columns().items()
            }
            missing = {}
            for name, (file, start) in place.videos.items():
                read = functools.partial(_frames, path / file, start, place.length, fps)
                arrays[name] = Lazy(Header((place.length, *shapes[name]), np.dtype("u1")), read)
                if not (path / file).is_file():
                    missing[name] = f"its video {path / file} is missing"
            stored = one_episode(f"{path}, episode {place.number}", arrays, keys)
            yield stored._replace(missing=missing)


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


def _columns(table_of: Callable[[Path], Any], file: Path, place: Place) -> dict[str, Lazy]:
    table = table_of(file)
    numbers: Any = (
        np.asarray(table["episode_index"]) if "episode_index" in table.column_names else []
    )
    rows = np.flatnonzero(np.equal(numbers, place.number))
    if len(rows) != place.length or not len(rows):
        raise InputError(
            f"{file} has {len(rows)} rows of episode {place.number}, not {place.length}."
        )
    return columns_of(table.take(rows), file)


def _column(columns: Callable[[], dict[str, Lazy]], name: str) -> np.ndarray:
    return columns()[name].read()


def _frames(file: Path, start: float, count: int, fps: float) -> np.ndarray:
    """`count` frames from the second `start` on."""
    av, earliest = library("av", file, "lerobot"), start - 0.5 / fps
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
