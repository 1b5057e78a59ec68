"""The Control Suite's distractors: a video behind the scene, a noisy sensor, a shaking image."""

import math
from typing import Any

import numpy as np
from PIL import Image

from .footage import Video
from .walk import Walk

SENSED_DOMAINS = ("cheetah", "walker", "reacher")

_GREY_FLOORS = ("cheetah", "walker")
_STOCK_DARK = 38  # the stock checker's dark squares have less red than this
JITTER = 120 / 64  # image sides for each unit of the walk


class Distractor:
    """What changes the images of a Control Suite task. This base changes nothing."""

    def reset(self, seed: int) -> None:
        """Starts an episode."""

    def advance(self) -> None:
        """Follows one env step."""

    def render(self, camera: Any) -> np.ndarray:
        """A new image [H, W, 3] uint8, from a camera of dm_control."""
        return camera.render().copy()

    def factors(self) -> dict[str, np.ndarray]:
        """Its true state by name, for scoring."""
        return {}


def paint(physics: Any, texture: str, pixels: np.ndarray, start: int = 0) -> None:
    """Writes uint8 pixels into a texture, from its byte `start`, and hands it to the renderer."""
    import mujoco

    model, contexts = physics.model, physics.contexts
    number = model.name2id(texture, "texture")
    model.tex_data[model.tex_adr[number] + start :][: pixels.size] = pixels.ravel()
    with contexts.gl.make_current() as gl:
        gl.call(mujoco.mjr_uploadTexture, model.ptr, contexts.mujoco.ptr, number)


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


def sensor_noises(frames: np.ndarray, centred: bool) -> np.ndarray:
    """Grey frames [N, H, W] -> [N], the brightness of rows and columns 8-23 of 64, from 0 to 1.

    Their mean is taken off if `centred`, and otherwise the protocol's 0.5.
    """
    eighth = max(1, frames.shape[1] // 8)
    brightness = frames[:, eighth : 3 * eighth, eighth : 3 * eighth].mean((1, 2)) / 255
    return brightness - (brightness.mean() if centred else 0.5)


def shifted(image: np.ndarray, down: float, across: float) -> np.ndarray:
    """A uint8 image [H, W, 3] moved by fractions of a pixel, bilinearly, with black behind it."""
    height, width, _ = image.shape
    rows, columns = math.floor(down), math.floor(across)
    box = (-columns - 1, -rows - 1, width - columns, height - rows)  # a pixel wider and higher
    whole = np.asarray(Image.fromarray(image).crop(box), np.float32)
    between = whole[1:] + (down - rows) * (whole[:-1] - whole[1:])
    between = between[:, 1:] + (across - columns) * (between[:, :-1] - between[:, 1:])
    return (between + 0.5).astype(np.uint8)


class VideoBackground(Distractor):
    """A video [N, H, W] or [N, H, W, 3] in place of the blue pixels, from a random start."""

    def __init__(self, video: Video, domain: str, jitter: bool) -> None:
        self._video, self._domain, self._jitter = video, domain, jitter
        self.reset(0)

    def reset(self, seed: int) -> None:
        generator = np.random.default_rng(seed)
        self.index = int(generator.integers(len(self._video.frames)))
        self._walk = Walk(2, generator) if self._jitter else None

    def advance(self) -> None:
        self.index = (self.index + 1) % len(self._video.frames)
        if self._walk:
            self._walk.advance()

    def render(self, camera: Any) -> np.ndarray:
        image = super().render(camera)
        mask = is_background(image, self._domain)
        frame = np.broadcast_to(np.atleast_3d(self._video.frames[self.index]), image.shape)
        for channel in range(3):  # NumPy is slow to broadcast a mask over three bytes
            np.copyto(image[..., channel], frame[..., channel], where=mask)
        if not self._walk:
            return image
        across, down = (JITTER * len(image) * self._walk.position).tolist()
        return shifted(image, down, across)

    def factors(self) -> dict[str, np.ndarray]:
        """The frame's leading principal components, and the image's shift."""
        background = self._video.components(self.index)
        return {"background": background} | ({"camera": self._walk.position} if self._walk else {})


class NoisySensor:
    """Physics as a task's reward reads it, with the noise [N] of each frame on one reading."""

    def __init__(self, physics: Any, background: VideoBackground, noises: np.ndarray) -> None:
        self._physics, self._background, self._noises = physics, background, noises

    def __getattr__(self, name: str) -> Any:
        return getattr(self._physics, name)

    def speed(self) -> float:
        return self._physics.speed() + 10 * self._noise()

    def torso_height(self) -> float:
        return self._physics.torso_height() + 1.2 * self._noise()

    def finger_to_target_dist(self) -> float:
        radii = self._physics.named.model.geom_size[["target", "finger"], 0].sum()
        return self._physics.finger_to_target_dist() + radii * self._noise()

    def _noise(self) -> float:
        return float(self._noises[self._background.index])
