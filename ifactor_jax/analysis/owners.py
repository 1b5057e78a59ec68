"""Drawing over a frame the block that each of its pixels goes to."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..common.figures import observation_rows

# Okabe and Ito's blue, orange, green and purple, which the colour-blind can tell apart.
COLOURS = np.array([[0, 114, 178], [230, 159, 0], [0, 158, 115], [204, 121, 167]])
_OPACITY = 0.6


def tinted(frames: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """uint8 frames [N, H, W, 3] in grey, under the colours of their pixels' blocks [N, H, W]."""
    grey = frames.mean(-1, keepdims=True)
    return np.rint(grey + _OPACITY * (COLOURS[owners] - grey)).astype(np.uint8)


def owners_figure(rows: Mapping[str, np.ndarray], blocks: int = len(COLOURS)) -> Figure:
    """`observation_rows`, with a legend for those images that are `tinted`."""
    figure = observation_rows(rows)
    patches = [Patch(color=x / 255, label=f"block {i}") for i, x in enumerate(COLOURS[:blocks], 1)]
    figure.legend(handles=patches, loc="outside lower center", ncols=blocks, frameon=False)
    return figure
