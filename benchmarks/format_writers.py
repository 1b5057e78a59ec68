"""One system with known dynamics, saved in each format's own layout and time convention.

A step adds the action to the state. It is rewarded with the sum of the new state, and the camera
shows the step's number. The last episode ends in a terminal state.
"""

import itertools
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import av
import gymnasium
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

LENGTHS = (7, 12, 9)  # in actions


class Played(NamedTuple):
    states: np.ndarray  # [T + 1, D]
    taken: np.ndarray  # [T, D]: in each state
    rewards: np.ndarray  # [T]: what followed
    terminal: bool

    @property
    def frames(self) -> np.ndarray:
        levels = (16 * np.arange(len(self.states)) + 8).astype(np.uint8)
        return np.broadcast_to(levels[:, None, None, None], (len(levels), 32, 48, 3)).copy()

    @property
    def ends(self) -> np.ndarray:
        return np.arange(len(self.taken)) == len(self.taken) - 1


Episodes = Sequence[Played]


def play(lengths: Sequence[int] = LENGTHS, size: int = 2) -> Episodes:
    generator, episodes = np.random.default_rng(0), []
    for number, length in enumerate(lengths, 1):
        taken = (generator.integers(-64, 64, (length, size)) / 64).astype(np.float32)
        states = np.vstack([np.resize(np.array([5, -3], np.float32), size), taken]).cumsum(0)
        episodes.append(Played(states, taken, states[1:].sum(1), number == len(lengths)))
    return episodes


SHORT = play()


def later(x: np.ndarray) -> np.ndarray:
    return np.concatenate([0 * x[:1], x])


def minari(path: Path, played: Episodes = SHORT) -> Path:
    box = gymnasium.spaces.Box(-np.inf, np.inf, played[0].taken.shape[1:])
    storage = MinariStorage.new(path / "data", gymnasium.spaces.Dict(state=box), box)
    storage.update_episodes(
        EpisodeBuffer(
            observations={"state": x.states},
            actions=x.taken,
            rewards=list(x.rewards),
            terminations=list(x.ends & x.terminal),
            truncations=list(x.ends & (not x.terminal)),
        )
        for x in played
    )
    return path


def d4rl(path: Path, played: Episodes = SHORT, has_next: bool = True) -> Path:
    columns: dict[str, Callable[[Played], np.ndarray]] = {
        "observations": lambda x: x.states[:-1],
        "actions": lambda x: x.taken,
        "rewards": lambda x: x.rewards,
        "terminals": lambda x: x.ends & x.terminal,
        "timeouts": lambda x: x.ends & (not x.terminal),
    } | ({"next_observations": lambda x: x.states[1:]} if has_next else {})
    with h5py.File(path / "a.hdf5", "w") as file:
        for name, column in columns.items():
            file[name] = np.concatenate([column(x) for x in played])
        file["metadata/algorithm"] = "random"
    return path / "a.hdf5"


def robomimic(path: Path, played: Episodes = SHORT) -> Path:
    with h5py.File(path / "a.hdf5", "w") as file:
        for number, x in enumerate(played, 8):  # as text, 10 sorts before 8
            demo = file.create_group(f"data/demo_{number}")
            demo["actions"], demo["rewards"], demo["dones"] = x.taken, x.rewards, 1 * x.ends
            for group, rows in (("obs", slice(-1)), ("next_obs", slice(1, None))):
                demo[f"{group}/state"], demo[f"{group}/front"] = x.states[rows], x.frames[rows]
                demo[f"{group}/wrist"] = 255 - x.frames[rows]
    return path / "a.hdf5"


def _ours(x: Played) -> dict[str, Any]:
    first = np.arange(len(x.states)) == 0
    flags = {"is_first": first, "is_last": first[::-1], "is_terminal": first[::-1] & x.terminal}
    return {"image": x.frames, "state": x.states, "reward": later(x.rewards), **flags}


def dreamer_v3(path: Path, played: Episodes = SHORT) -> Path:
    """One stream, whose chunks cut through episodes, and whose names do not sort in its order."""
    rows = [_ours(x) | {"action": np.vstack([x.taken, 0 * x.taken[:1]])} for x in played]
    stream = {name: np.concatenate([x[name] for x in rows]) for name in rows[0]}
    stream["stepid"], stream["dyn/deter"] = np.zeros((2, len(stream["reward"]), 20), np.uint8)
    count = len(stream["reward"])
    edges = (0, 5, *range(23, count, 1024), count)
    for start, stop in itertools.pairwise(edges):
        name = f"20260101T000000F0-{count - start}-{count - stop}-{stop - start}.npz"
        chunk: dict[str, Any] = {key: x[start:stop] for key, x in stream.items()}
        np.savez(path / name, **chunk)
    return path


def vd4rl(path: Path, played: Episodes = SHORT) -> Path:
    for number, x in enumerate(played):
        name = f"20220101T{number:06d}-{number:032x}-{len(x.states)}.npz"
        np.savez(path / name, **_ours(x), action=later(x.taken), discount=np.ones(len(x.states)))
    return path


def vd4rl_84(path: Path, played: Episodes = SHORT) -> Path:
    for shard, episodes in enumerate((played[:2], played[2:])):
        rows = [_ours(x) | {"action": later(x.taken)} for x in episodes]
        flat = {name: np.concatenate([x[name] for x in rows]) for name in rows[0]}
        with h5py.File(path / f"shard_{shard}.hdf5", "w") as file:
            file["observation"] = np.moveaxis(flat["image"], -1, 1)
            file["action"], file["reward"] = flat["action"], flat["reward"]
            file["discount"] = 1.0 - flat["is_terminal"]
            file["step_type"] = 1.0 - flat["is_first"] + flat["is_last"]
    return path


def drq_v2(path: Path, played: Episodes = SHORT) -> Path:
    for number, x in enumerate(played):
        frames = np.moveaxis(x.frames, -1, 1)
        stack = [frames[np.maximum(np.arange(len(frames)) - age, 0)] for age in (2, 1, 0)]
        np.savez(
            path / f"20220101T000000_{number}_{len(x.taken)}.npz",
            observation=np.concatenate(stack, 1),
            action=later(x.taken),
            reward=later(x.rewards)[:, None],
            discount=1 - np.array(_ours(x)["is_terminal"], np.float32)[:, None],
        )
    return path


def _table(episodes: Episodes, first: int = 0) -> pa.Table:
    def column(rows: Callable[[Played], np.ndarray]) -> np.ndarray:
        return np.concatenate([rows(x) for x in episodes])

    numbers = [np.full(len(x.taken), first + i) for i, x in enumerate(episodes)]
    return pa.table(
        {
            "observation.state": list(column(lambda x: x.states[:-1])),
            "action": list(column(lambda x: x.taken)),
            "next.reward": column(lambda x: x.rewards),
            "episode_index": np.concatenate(numbers),
        }
    )


def parquet(path: Path, played: Episodes = SHORT) -> Path:
    pq.write_table(_table(played), path / "a.parquet")
    return path / "a.parquet"


def csv(path: Path, played: Episodes = SHORT) -> Path:
    names = ["x", "y", *(f"z{i}" for i in range(played[0].taken.shape[1] - 2))]
    lines = [",".join(["time", "episode", *names, *(f"action_{x}" for x in names), "reward"])]
    for number, x in enumerate(played):
        for step, row in enumerate(np.column_stack([x.states[:-1], x.taken, x.rewards])):
            lines.append(",".join(map(str, [step / 10, number, *row.tolist()])))
    (path / "a.csv").write_text("\n".join(lines) + "\n")
    return path / "a.csv"


def _video(file: Path, episodes: Episodes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(file), "w") as video:
        stream = video.add_stream(
            "libx264", 30, options={"crf": "0", "g": "5"}, height=32, width=48
        )
        for frame in np.concatenate([x.frames[:-1] for x in episodes]):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        video.mux(stream.encode())


def _write(table: pa.Table, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, file)


def _info(path: Path, size: int, version: str, name: str) -> None:
    features = {
        "observation.state": {"dtype": "float32", "shape": [size]},
        "observation.images.front": {"dtype": "video", "shape": [32, 48, 3]},
        "action": {"dtype": "float32", "shape": [size]},
    }
    info = {"codebase_version": version, "fps": 30, "chunks_size": 2, "features": features}
    info |= {"data_path": f"data/{name}.parquet", "video_path": f"videos/{{video_key}}/{name}.mp4"}
    (path / "meta").mkdir(exist_ok=True, parents=True)
    (path / "meta/info.json").write_text(json.dumps(info))


def lerobot_v2(path: Path, played: Episodes = SHORT) -> Path:
    size = played[0].taken.shape[1]
    _info(path, size, "v2.1", "chunk-{episode_chunk:03d}/episode_{episode_index:06d}")
    lines = []
    for number, x in enumerate(played):
        name = f"chunk-{number // 2:03d}/episode_{number:06d}"
        _write(_table([x], number), path / f"data/{name}.parquet")
        _video(path / f"videos/observation.images.front/{name}.mp4", [x])
        lines.append(json.dumps({"episode_index": number, "length": len(x.taken)}))
    (path / "meta/episodes.jsonl").write_text("\n".join(lines) + "\n")
    return path


def lerobot_v3(path: Path, played: Episodes = SHORT) -> Path:
    size, lengths = played[0].taken.shape[1], [len(x.taken) for x in played]
    _info(path, size, "v3.0", "chunk-{chunk_index:03d}/file-{file_index:03d}")
    _write(_table(played), path / "data/chunk-000/file-000.parquet")
    camera = "videos/observation.images.front"
    _video(path / f"{camera}/chunk-000/file-000.mp4", played)
    indices = (f"{x}/{y}_index" for x in ("data", camera) for y in ("chunk", "file"))
    places: dict[str, Any] = dict.fromkeys(indices, [0] * len(played))
    places[f"{camera}/from_timestamp"] = np.cumsum([0, *lengths[:-1]]) / 30
    episodes = pa.table({"episode_index": range(len(played)), "length": lengths, **places})
    _write(episodes, path / "meta/episodes/chunk-000/file-000.parquet")
    return path
