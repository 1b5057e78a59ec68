"""The Control Suite's distractors: a video behind the scene, a noisy sensor, a shaking image."""

import functools
import math
from typing import Any, Protocol

import numpy as np

from .walk import Walk

SENSED_DOMAINS = ("cheetah", "walker", "reacher")

_GREY_FLOORS = ("cheetah", "walker")
_STOCK_DARK = 38  # the stock checker's dark squares have less red than this
JITTER = 120 / 64  # image sides for each unit of the walk
_COMPONENTS, _COMPONENT_FRAMES = 4, 500


class Distractor(Protocol):
    """What changes the images of a Control Suite task, and nothing else of it."""

    def reset(self, seed: int) -> None:
        """Starts an episode."""

    def advance(self) -> None:
        """Follows one env step."""

    def render(self, camera: Any) -> np.ndarray:
        """A new image [H, W, 3] uint8, from a camera of dm_control."""

    def factors(self) -> dict[str, np.ndarray]:
        """Its true state by name, for scoring."""


class FrameComponents:
    """A frame's number -> its leading principal components within a video [N, ...]."""

    def __init__(self, video: np.ndarray) -> None:
        self._video = video

    @functools.cached_property
    def _axes(self) -> np.ndarray:
        some = self._video[:: 1 + len(self._video) // _COMPONENT_FRAMES]
        some = some.reshape(len(some), -1) / 255
        return np.linalg.svd(some - some.mean(0), False)[2][:_COMPONENTS]

    def __call__(self, index: int) -> np.ndarray:
        return self._axes @ (self._video[index].ravel() / 255)


def recolour(model: Any, domain: str) -> None:
    """Gives a MuJoCo model colours in which blue marks the background. Call it before rendering."""
    grey = domain in _GREY_FLOORS
    dark, light = ((26,) * 3, (51,) * 3) if grey else ((26, 26, 102), (51, 51, 204))
    for texture in map(model.ptr.texture, range(model.ntex)):
        if texture.name not in ("grid", "skybox"):
            continue
        shape = (texture.height.item(), texture.width.item(), 3)
        pixels = model.tex_data[texture.adr.item() :][: np.prod(shape)].reshape(shape)
        if texture.name == "skybox":
            pixels[pixels[..., 0] == 255] = 0
        else:
            pixels[:] = np.where(pixels[..., :1] < _STOCK_DARK, dark, light)
            pixels[[0, -1]] = pixels[:, [0, -1]] = dark
    for material in map(model.ptr.material, range(model.nmat)):
        if material.name == "decoration" and not grey:
            material.rgba[:3] = (0.7, 0.5, 0.3)


def is_background(scene: Any, domain: str) -> Any:
    """A recoloured image [H, W, 3], NumPy's or JAX's -> [H, W] bool: where the video goes."""
    red, green, blue = (scene[..., channel] for channel in range(3))
    if domain == "walker":  # its grey floor goes too
        return (blue >= red) & (blue >= green)
    return (blue > red) & (blue > green)


def sensed_patch(frame: Any) -> Any:
    """The part of a video's frame that corrupts a sensor: rows and columns 8-23 of 64."""
    eighth = max(1, len(frame) // 8)
    return frame[eighth : 3 * eighth, eighth : 3 * eighth]


def shifted(image: np.ndarray, down: float, across: float) -> np.ndarray:
    """A uint8 image [H, W, C] moved by fractions of a pixel, bilinearly, with black behind it."""
    height, width, depth = image.shape
    rows, columns = math.floor(down), math.floor(across)
    whole = np.zeros((height + 1, width + 1, depth), np.float32)
    (to_y, from_y), (to_x, from_x) = _overlap(rows + 1, height), _overlap(columns + 1, width)
    whole[to_y, to_x] = image[from_y, from_x]
    between = whole[1:] + (down - rows) * (whole[:-1] - whole[1:])
    between = between[:, 1:] + (across - columns) * (between[:, :-1] - between[:, 1:])
    return (between + 0.5).astype(np.uint8)


def _overlap(offset: int, size: int) -> tuple[slice, slice]:
    """Where a line of `size` lands in one of `size + 1`, and which part of it does."""
    start = max(offset, 0)
    stop = max(start, min(offset + size, size + 1))
    return slice(start, stop), slice(start - offset, stop - offset)


class VideoBackground:
    """A `Distractor` that plays a video [N, H, W] or [N, H, W, 3], from a random start."""

    def __init__(self, video: np.ndarray, domain: str, jitter: bool) -> None:
        self._video, self._domain, self._jitter = video, domain, jitter
        self._components = FrameComponents(video)
        self.reset(0)

    def reset(self, seed: int) -> None:
        generator = np.random.default_rng(seed)
        self._index = int(generator.integers(len(self._video)))
        self._walk = Walk(2, generator) if self._jitter else None

    def advance(self) -> None:
        self._index = (self._index + 1) % len(self._video)
        if self._walk:
            self._walk.advance()

    def sensor_noise(self) -> float:
        """In [-0.5, 0.5]: the brightness of a patch of the frame."""
        patch = sensed_patch(self._video[self._index])
        return int(patch.sum()) / (255 * patch.size) - 0.5

    def render(self, camera: Any) -> np.ndarray:
        return self.draw(camera.render())

    def draw(self, scene: np.ndarray) -> np.ndarray:
        """The rendered scene [H, W, 3] uint8, with the video in place of its blue pixels."""
        image = scene.copy()
        mask = is_background(image, self._domain)
        frame = np.broadcast_to(np.atleast_3d(self._video[self._index]), image.shape)
        for channel in range(3):  # NumPy is slow to broadcast a mask over three bytes
            np.copyto(image[..., channel], frame[..., channel], where=mask)
        if not self._walk:
            return image
        across, down = (JITTER * len(image) * self._walk.position).tolist()
        return shifted(image, down, across)

    def factors(self) -> dict[str, np.ndarray]:
        """The frame's leading principal components, and the image's shift."""
        background = self._components(self._index)
        return {"background": background} | ({"camera": self._walk.position} if self._walk else {})


class NoisySensor:
    """Physics as a task's reward reads it, with the background's noise on one reading."""

    def __init__(self, physics: Any, background: VideoBackground) -> None:
        self._physics, self._background = physics, background

    def __getattr__(self, name: str) -> Any:
        return getattr(self._physics, name)

    def speed(self) -> float:
        return self._physics.speed() + 10 * self._background.sensor_noise()

    def torso_height(self) -> float:
        return self._physics.torso_height() + 1.2 * self._background.sensor_noise()

    def finger_to_target_dist(self) -> float:
        radii = self._physics.named.model.geom_size[["target", "finger"], 0].sum()
        return self._physics.finger_to_target_dist() + radii * self._background.sensor_noise()
