"""A dataset as windows of three frames, whitened, and split between episodes where it can be."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ..config import MAX_COORDINATES
from ..data.dataset import Dataset
from ..data.units import Units
from ..errors import InputError
from ..records import Array

_VALIDATION, _TEST = 0.04, 0.06
_MAX_HELD_OUT, _MAX_SAMPLED = 6000, 30_000
_MIN_HELD_OUT = 24
_FLAT = 1e-8  # a direction with less of the largest variance than this is rounding


class Windows(NamedTuple):
    """N sequences of three consecutive steps."""

    observation: Array  # [N, 3, D]
    action: Array  # [N, 3, A]
    reward: Array  # [N, 3]
    from_start: Array  # [N] bool: its first frame is its episode's first


@dataclasses.dataclass(frozen=True)
class Data:
    """All that learning may read."""

    train: Windows
    validation: Windows
    test: Windows
    observation: np.ndarray  # [steps, D]: every frame of the dataset, as the model takes it
    test_rows: np.ndarray  # in the dataset, of the test windows' last frames
    block_sizes: tuple[int, ...]

    @functools.cached_property
    def sample(self) -> Windows:
        """Training windows for the linear tests and the MI critics."""
        return Windows(*(x[_evenly(len(x), _MAX_SAMPLED)] for x in self.train))


def make_windows(dataset: Dataset, block_sizes: tuple[int, ...], source: str) -> Data:
    """Observations are reduced to as many principal components as the blocks have coordinates."""
    rest, _ = dataset.split(_TEST)
    training, _ = rest.split(_VALIDATION / (1 - _TEST))
    ages, ends = dataset.ages(), []
    for start, stop in ((0, len(training)), (len(training), len(rest)), (len(rest), len(ages))):
        rows = np.arange(start + 2, stop)
        ends.append(rows[ages[rows] >= 2])
    if min(map(len, ends)) < _MIN_HELD_OUT:
        raise InputError(
            f"There are {sum(map(len, ends))} windows of 3 frames in {source}. The study needs "
            f"about {round(_MIN_HELD_OUT / _VALIDATION)} to train, validate and test on."
        )
    ends[1:] = [rows[_evenly(len(rows), _MAX_HELD_OUT)] for rows in ends[1:]]
    observation, block_sizes = _whitened(dataset.observation, len(training), block_sizes, source)
    steps = Units.of(training).apply(dataset).steps

    def windows(last: np.ndarray) -> Windows:
        rows = last[:, None] + np.arange(-2, 1)
        return Windows(observation[rows], steps.action[rows], steps.reward[rows], ages[last] == 2)

    train, validation, test = map(windows, ends)
    return Data(train, validation, test, observation, ends[2], block_sizes)


def _evenly(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _whitened(
    frames: np.ndarray, training: int, sizes: tuple[int, ...], source: str
) -> tuple[np.ndarray, tuple[int, ...]]:
    vectors = frames.reshape(len(frames), -1)
    sample = vectors[: training : max(1, training // 100_000)].astype(np.float64)
    pca = PCA(min(MAX_COORDINATES, *sample.shape), whiten=True, svd_solver="covariance_eigh")
    with np.errstate(invalid="ignore"):  # constant data is refused below
        whiten = make_pipeline(StandardScaler(with_std=frames.ndim == 2), pca).fit(sample)
    rank = int((pca.explained_variance_ > _FLAT * pca.explained_variance_[0]).sum())
    if not any(sizes):
        sizes = tuple(max(1, len(part)) for part in np.array_split(range(rank), 4))
    if sum(sizes) > rank:
        raise InputError(
            f"The observations of {source} vary in {rank} directions, fewer than the "
            f"{sum(sizes)} coordinates of the four blocks."
        )
    chunks = np.array_split(vectors, 1 + vectors.size // 10**7)
    whitened = np.vstack([whiten.transform(chunk.astype(np.float64)) for chunk in chunks])
    return whitened[:, : sum(sizes)].astype(np.float32), sizes
