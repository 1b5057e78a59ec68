"""Each format's files as NumPy arrays, read by its own library with no check and no conversion."""

from pathlib import Path
from typing import Any

import av
import h5py
import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
from minari.dataset.minari_storage import MinariStorage


def minari(path: Path) -> list[Any]:
    storage = MinariStorage.read(path / "data")
    return list(storage.get_episodes(range(storage.total_episodes)))


def hdf5(path: Path) -> list[np.ndarray]:
    arrays = []

    def read(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            arrays.append(item[()])

    for file in _files(path, "*.hdf5"):
        with h5py.File(file) as opened:
            opened.visititems(read)
    return arrays


def npz(path: Path) -> list[dict[str, np.ndarray]]:
    return [dict(np.load(file)) for file in _files(path, "*.npz")]


def csv(path: Path) -> np.ndarray:
    return np.loadtxt(path, delimiter=",", skiprows=1)


def parquet(path: Path) -> list[np.ndarray]:
    columns = (x for file in _files(path, "*.parquet") for x in pq.ParquetFile(file).read().columns)
    return [np.asarray(pc.list_flatten(x) if x.type.num_fields else x) for x in columns]


def lerobot(path: Path) -> list[np.ndarray]:
    """LeRobot's own reader needs PyTorch, so these are the two libraries under it."""
    arrays = parquet(path)
    for file in _files(path, "*.mp4"):
        with av.open(str(file)) as video:
            arrays.append(np.stack([x.to_ndarray(format="rgb24") for x in video.decode(video=0)]))
    return arrays


def _files(path: Path, pattern: str) -> list[Path]:
    return [path] if path.is_file() else sorted(path.rglob(pattern))
