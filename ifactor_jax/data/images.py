"""Frames as people save them, made square uint8 RGB."""

import numpy as np
from PIL import Image

from ..records import Array

Span = tuple[float, float]  # the pixels that become black and white

LEVELS: Span = (0, 255)
_CHANNELS = {1: "grey images", 3: "RGB images", 4: "RGB images, without their fourth channel"}
_MIN_GREY_SIDE = 8  # a smaller matrix is taken for a vector


def is_image(shape: tuple[int, ...]) -> bool:
    """Whether an observation of that shape is read as an image."""
    if len(shape) == 2:
        return min(shape) >= _MIN_GREY_SIDE
    return len(shape) == 3 and (shape[0] in _CHANNELS or shape[-1] in _CHANNELS)


def channels(shape: tuple[int, ...]) -> int:
    """Those of an image of that shape."""
    return 1 if len(shape) == 2 else shape[-1] if shape[-1] in _CHANNELS else shape[0]


def describe(shape: tuple[int, ...]) -> str:
    """How an image of that shape is read."""
    return _CHANNELS[channels(shape)]


def to_rgb(frames: np.ndarray, side: int, span: Span) -> np.ndarray:
    """[N, ...] -> [N, side, side, 3], with the two ends of `span` as black and white."""
    frames = colours(frames)
    are_levels = frames.dtype == np.uint8 and span == LEVELS
    if are_levels and frames.shape[1:] == (side, side, 3):
        return frames
    squares = np.empty((len(frames), side, side, 3), np.uint8)
    for index, frame in enumerate(frames):
        frame = frame if are_levels else levels(frame, span)
        picture = Image.fromarray(np.broadcast_to(frame, (*frame.shape[:2], 3)))
        squares[index] = np.asarray(picture.resize((side, side), Image.Resampling.BILINEAR))
    return squares


def levels(pixels: Array, span: Span) -> Array:
    """As uint8, in NumPy or JAX. NaN is black."""
    (low, high), xp = span, pixels.__array_namespace__()
    scaled = (pixels - np.float32(low)) * xp.float32(255 / (high - low))
    return xp.rint(xp.nan_to_num(scaled).clip(0, 255)).astype(np.uint8)


def as_pixels(frames: np.ndarray, side: int) -> np.ndarray:
    """Images [N, ...] of any layout and scale, as uint8 [N, side, side, 3]."""
    extremes = extremes_of(frames)
    return to_rgb(frames, side, depth_span(frames, extremes) or usual_span(extremes))


def extremes_of(frames: np.ndarray) -> Span:
    """The least and the greatest pixel. Depth's holes, and its mark for "far", do not count."""
    pixels = colours(frames)
    if not _may_be_depth(frames):
        return float(pixels.min()), float(pixels.max())
    if not len(pixels := pixels[np.isfinite(pixels)]):
        return np.inf, -np.inf
    low, high = float(pixels.min()), float(pixels.max())
    below = float(pixels.max(initial=low, where=pixels < high))
    return low, below if high > 255.5 and high > 2 * below > 2 * low else high


def usual_span(extremes: Span) -> Span:
    """That of pixels: 0-1 or 0-255. Added noise may have pushed them a little out of 0-1."""
    low, high = extremes
    if low < -0.25 or high > 255.5:
        raise ValueError(
            f"pixels must lie in 0-1 or 0-255, not from {low:g} to {high:g}. If the observations "
            "are not images, flatten them."
        )
    return likely_span(np.array(high))


def likely_span(pixels: Array) -> Span:
    """0-1 or 0-255, without a check, so that JAX can trace it."""
    return 0, 1 + 254 * (pixels.max() >= 2)


def depth_span(frames: np.ndarray, extremes: Span) -> Span | None:
    """A grey camera's own range, if it is not of uint8 and fills neither usual one.

    Numbers of both signs are no depths.
    """
    low, high = extremes
    fills = any(low >= 0 and top / 2 < high - low and high <= top for top in (1, 255))
    is_blank = low >= high and low >= 0 and high <= 255
    if fills or is_blank or (low < -0.25 and high > 0) or not _may_be_depth(frames):
        return None
    return low, high if high > low else low + 1


def may_have_holes(name: str, shape: tuple[int, ...]) -> bool:
    """Whether it is a depth camera, which gives NaN or infinity where it sees nothing."""
    return is_image(shape) and any(word in name.lower() for word in ("depth", "distance", "rgbd"))


def _may_be_depth(frames: np.ndarray) -> bool:
    return frames.dtype not in (np.uint8, bool) and colours(frames).shape[-1] == 1


def colours(frames: Array) -> Array:
    """[N, H, W, 1 or 3], without alpha."""
    if frames.ndim == 3:
        return frames[..., None]
    return (frames if frames.shape[-1] in _CHANNELS else frames.transpose(0, 2, 3, 1))[..., :3]
