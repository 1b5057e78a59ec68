"""Drawing over a frame the block that each of its pixels goes to."""

from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..common.figures import observation_rows
from ..data.dataset import Dataset
from ..records import Array, tile_cameras
from .states import Model

# Okabe and Ito's blue, orange, green and purple, which the colour-blind can tell apart.
_COLOURS = np.array([[0, 114, 178], [230, 159, 0], [0, 158, 115], [204, 121, 167]])
_OPACITY = 0.6


class Shares(NamedTuple):
    """uint8 images [N, H, cameras x W, 3]."""

    frames: np.ndarray
    tinted: np.ndarray  # the same in grey, under the colour of each pixel's block

    @classmethod
    def of(cls, frames: np.ndarray, owners: Array) -> "Shares":
        """From frames [N, H, W, C], and their pixels' blocks [N, H, W, cameras]."""
        colours = tile_cameras(_COLOURS[np.asarray(owners)].reshape(frames.shape))
        frames = tile_cameras(frames)
        grey = frames.mean(-1, keepdims=True)
        return cls(frames, np.rint(grey + _OPACITY * (colours - grey)).astype(np.uint8))


def shares_of(model: Model, recording: Dataset, count: int = 8, seed: int = 0) -> Shares | None:
    """Those of some of its frames, if the model gives each pixel to one block."""
    rows = np.sort(np.random.default_rng(seed).permutation(len(recording))[:count])
    frames = recording[rows].observation
    owners = model.world.separators[0].owners(model.params, jnp.asarray(frames))
    return None if owners is None else Shares.of(frames, owners)


def owners_figure(rows: Mapping[str, np.ndarray], blocks: int = len(_COLOURS)) -> Figure:
    """`observation_rows`, with a legend for those images that are tinted."""
    figure = observation_rows(rows)
    patches = [Patch(color=x / 255, label=f"block {i}") for i, x in enumerate(_COLOURS[:blocks], 1)]
    figure.legend(handles=patches, loc="outside lower center", ncols=blocks, frameon=False)
    return figure
