"""An offline dataset: episodes of any lengths, one after another."""

import dataclasses
from collections.abc import Mapping

import jax
import numpy as np

from ..common.checksums import checksum
from ..records import ArraySpec, EnvSpec, Transition
from .parts import Part


@dataclasses.dataclass(frozen=True)
class Dataset:
    """NumPy arrays of N steps. `steps.is_first` marks where each episode begins.

    Attributes:
        steps: [N, ...], with the observation "image", "vector" or both. Vectors and actions may be
            float64 until `Units` has standardised them.
        factors: the true factors by name, [N, K] each, for scoring only.
        action_values: the integer that each entry stands for, if the actions were made one-hot.
        parts: the stored arrays that make up the observation.
        has_reward: without one, the rewards are 0.
        action_keys: the stored arrays that make up the action.
        is_unseen: [N], if known: the last steps whose observation only repeats the one before.
        notes: where its format has departed from a plain reading of the files.
        is_gap: [N, D], if there are any: where the vector repeats a reading, for lack of one.
        unit_actions: -1 and 1 stand for the limits of the environment that it came from.
    """

    steps: Transition
    factors: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    action_values: tuple[int, ...] = ()
    parts: tuple[Part, ...] = ()
    has_reward: bool = True
    action_keys: tuple[str, ...] = ()
    is_unseen: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    unit_actions: bool = False
    is_gap: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.steps.reward)

    def __getitem__(self, rows: slice | np.ndarray) -> "Dataset":
        """Those steps. The first of them begins an episode."""
        whole = (self.steps, self.is_unseen, self.is_gap)
        steps, is_unseen, is_gap = jax.tree.map(lambda x: x[rows], whole)
        factors = {name: x[rows] for name, x in self.factors.items()}
        steps = steps._replace(is_first=steps.is_first.copy())
        steps.is_first[:1] = True
        return dataclasses.replace(
            self, steps=steps, factors=factors, is_unseen=is_unseen, is_gap=is_gap
        )

    @property
    def observation(self) -> np.ndarray:
        """The image, or else the vector."""
        return self.steps.observation[min(self.steps.observation)]

    @property
    def streams(self) -> bool:
        """Whether its arrays are on disk."""
        return isinstance(self.observation, np.memmap)

    @property
    def spec(self) -> EnvSpec:
        """That of an environment which could have produced it."""
        shapes = {
            key: ArraySpec(x.shape[1:], "uint8" if key == "image" else "float32")
            for key, x in self.steps.observation.items()
        }
        return EnvSpec(shapes, self.steps.action.shape[1], bool(self.steps.is_terminal.any()))

    def fingerprint(self) -> int:
        """The checksum of its steps, with their numbers rounded to float32."""
        crc = 0
        for array in jax.tree.leaves(self.steps):
            for rows in np.array_split(array, 1 + array.nbytes // 2**26):
                crc = checksum(rows.astype("f4") if rows.dtype == float else rows, crc)
        return crc

    def episodes(self) -> np.ndarray:
        """[N]: the number of each step's episode, from 0."""
        return np.cumsum(self.steps.is_first) - 1

    def ages(self) -> np.ndarray:
        """[N]: each step's number within its episode, from 0."""
        return np.arange(len(self)) - np.flatnonzero(self.steps.is_first)[self.episodes()]

    def split(self, share: float) -> tuple["Dataset", "Dataset"]:
        """The rest, and about the last `share`. The cut is between episodes if any is near."""
        wanted = max(1, round(share * len(self)))
        tails = len(self) - np.flatnonzero(self.steps.is_first)
        nearest = tails[np.abs(tails - wanted).argmin()]
        cut = len(self) - (nearest if abs(nearest - wanted) <= wanted / 2 else wanted)
        return self[:cut], self[cut:]

    def clips(self, length: int) -> tuple[np.ndarray, np.ndarray]:
        """Cuts every episode into pieces of at most `length` steps.

        Returns:
            The pieces' rows [T, pieces], and which of them count: a short piece repeats its end.
        """
        starts = np.flatnonzero(self.ages() % length == 0)
        sizes = np.diff(starts, append=len(self))
        offsets = np.arange(sizes.max())[:, None]
        return starts + np.minimum(offsets, sizes - 1), offsets < sizes
