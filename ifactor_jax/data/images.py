"""Frames as people save them, made square uint8 RGB."""

import numpy as np
from PIL import Image

from ..records import Array

_CHANNELS = {1: "grey images", 3: "RGB images", 4: "RGB images, without their fourth channel"}
_MIN_GREY_SIDE = 8  # a smaller matrix is taken for a vector


def is_image(shape: tuple[int, ...]) -> bool:
    """Whether an observation of that shape is read as an image."""
    if len(shape) == 2:
        return min(shape) >= _MIN_GREY_SIDE
    return len(shape) == 3 and (shape[0] in _CHANNELS or shape[-1] in _CHANNELS)


def describe(shape: tuple[int, ...]) -> str:
    """How an image of that shape is read."""
    channels = 1 if len(shape) == 2 else shape[-1] if shape[-1] in _CHANNELS else shape[0]
    return _CHANNELS[channels]


def to_rgb(frames: np.ndarray, side: int, unit: int) -> np.ndarray:
    """[N, ...] -> [N, side, side, 3]. Pixels are multiplied by `unit`."""
    frames = colours(frames)
    if (frames.dtype, frames.shape[1:], unit) == (np.uint8, (side, side, 3), 1):
        return frames
    squares = np.empty((len(frames), side, side, 3), np.uint8)
    for index, frame in enumerate(frames):
        if (frame.dtype, unit) != (np.uint8, 1):
            frame = np.clip(np.rint(frame * np.float32(unit)), 0, 255).astype(np.uint8)
        picture = Image.fromarray(np.broadcast_to(frame, (*frame.shape[:2], 3)))
        squares[index] = np.asarray(picture.resize((side, side), Image.Resampling.BILINEAR))
    return squares


def as_pixels(frames: np.ndarray, side: int) -> np.ndarray:
    """Images [N, ...] of any layout and scale, as uint8 [N, side, side, 3]."""
    return to_rgb(frames, side, unit_of(frames))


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


def colours(frames: Array) -> Array:
    """[N, H, W, 1 or 3], without alpha."""
    if frames.ndim == 3:
        return frames[..., None]
    return (frames if frames.shape[-1] in _CHANNELS else frames.transpose(0, 2, 3, 1))[..., :3]
