"""Frames as people save them, made square uint8 RGB."""

import numpy as np
from PIL import Image

from ..records import Array

_CHANNELS = (1, 3, 4)
_MIN_GREY_SIDE = 8  # a smaller matrix is taken for a vector


def is_image(shape: tuple[int, ...]) -> bool:
    """Whether an observation of that shape is read as an image."""
    if len(shape) == 2:
        return min(shape) >= _MIN_GREY_SIDE
    return len(shape) == 3 and (shape[0] in _CHANNELS or shape[-1] in _CHANNELS)


def describe(shape: tuple[int, ...]) -> str:
    """How an observation of that shape is read."""
    if not is_image(shape):
        return "vectors"
    channels = 1 if len(shape) == 2 else shape[-1] if shape[-1] in _CHANNELS else shape[0]
    return {1: "grey images", 3: "RGB images", 4: "RGB images, without their fourth channel"}[
        channels
    ]


def to_rgb(episodes: np.ndarray, size: int, unit: int) -> np.ndarray:
    """[E, T, ...] -> [E, T, size, size, 3]. Pixels are multiplied by `unit`."""
    episodes = colours(episodes)
    if (episodes.dtype, episodes.shape[2:], unit) == (np.uint8, (size, size, 3), 1):
        return episodes
    frames = np.empty((*episodes.shape[:2], size, size, 3), np.uint8)
    for index in np.ndindex(episodes.shape[:2]):
        frame = episodes[index]
        if (frame.dtype, unit) != (np.uint8, 1):
            frame = np.clip(np.rint(frame * np.float32(unit)), 0, 255).astype(np.uint8)
        picture = Image.fromarray(np.broadcast_to(frame, (*frame.shape[:2], 3)))
        frames[index] = np.asarray(picture.resize((size, size), Image.Resampling.BILINEAR))
    return frames


def as_pixels(observations: np.ndarray, side: int) -> np.ndarray:
    """Images [N, ...] of any layout and scale, as uint8 [N, side, side, 3]."""
    return to_rgb(observations[None], side, unit_of(observations[None]))[0]


def unit_of(pixels: np.ndarray) -> int:
    """What brings them to 0-255. Added noise may have pushed them a little out of 0-1."""
    pixels = colours(pixels)
    low, high = float(pixels.min()), float(pixels.max())
    if low < -0.25 or high > 255.5:
        raise ValueError(
            f"pixels must lie in 0-1 or 0-255, not from {low:g} to {high:g}. If the observations "
            "are not images, flatten them."
        )
    return 255 if high < 2 else 1


def colours(episodes: Array) -> Array:
    """[E, T, H, W, 1 or 3], without alpha."""
    if episodes.ndim == 4:
        return episodes[..., None]
    return (episodes if episodes.shape[-1] in _CHANNELS else episodes.transpose(0, 1, 3, 4, 2))[
        ..., :3
    ]
