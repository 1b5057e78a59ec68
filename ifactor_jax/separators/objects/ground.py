"""The quiet part of a busy frame, such as a floor before a video, as one more object.

Its pattern slides past a camera that follows the agent, and so tells the agent's speed.
"""

import numpy as np
from scipy import ndimage

from .looks import CELL, EDGE, FEATURES, MID_GREY, TO_COLOUR, Found, Looks, whole_cells

_LEVEL = TO_COLOUR[0].sum()  # one level of grey, as a brightness
_QUIET, _PLAIN = 20 * _LEVEL, 4 * _LEVEL  # limits on how far a cell strays in four frames of five
_AREAS = (0.03, 0.5)  # with more of it the scene is not busy, and the policy sees it anyway


def ground(frames: np.ndarray, maps: list[np.ndarray], known: np.ndarray) -> list[Found]:
    """That of frames [N, H, W, 3], if they have one.

    `maps` [N, h, w] are the objects'. The look takes the lighter half of the pattern. A cell of
    the `known` zone [h, w] need be quiet only half of the time, since a running body bounces.
    """
    pixels = (frames[whole_cells(frames)] - np.float32(MID_GREY)) @ TO_COLOUR[0]
    cells = pixels.reshape(len(frames), len(known), CELL, -1, CELL).mean((2, 4))
    strays = np.abs(cells - np.median(cells, 0))
    is_covered = sum(maps, np.zeros_like(cells)) > 0.1
    usual = np.where(known, *np.quantile(strays * ~is_covered, [0.5, 0.8], 0))
    is_quiet = ndimage.binary_opening(
        (usual < _QUIET) & (is_covered.mean(0) < 0.3), np.ones((2, 2))
    )
    regions, count = ndimage.label(is_quiet & (usual > _PLAIN))
    zone = regions == 1 + np.bincount(regions.ravel(), minlength=2)[1:].argmax()
    if not count or zone.mean() < _AREAS[0] or is_quiet.mean() > _AREAS[1]:
        return []

    reach, brightness = 2 * np.median(usual[zone]), np.eye(FEATURES)[0]
    centre = np.median(cells[:, zone]) + reach
    look = Looks(centre * brightness, np.diag(brightness) * (EDGE / 2) ** 0.5 / reach, EDGE / 2)
    own = np.clip(1 - np.square((cells - centre) / reach) / 2, 0, 1)
    return [Found(look, own, zone, is_ground=True)]
