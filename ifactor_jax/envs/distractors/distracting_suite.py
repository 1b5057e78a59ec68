"""The Distracting Control Suite (Stone et al., 2021): a video sky, other colours, a moved camera.

Each is drawn once an episode. If it is `dynamic` it also changes at every env step.
"""

import contextlib
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .background import Distractor, paint
from .footage import Video


class Level(NamedTuple):
    """How hard a level is."""

    scale: float  # of the colours' and the camera's changes
    clips: int | None  # how many of the training clips it plays; None for all


LEVELS = {"dcs_easy": Level(0.1, 4), "dcs_medium": Level(0.2, 8), "dcs_hard": Level(0.3, None)}

SKY_SIDE = 128  # pixels of the video; the usual cameras see the middle 40% of it
FLOOR_OPACITY = {"reacher": 0.0, "cartpole": 0.3, "finger": 0.3, "ball_in_cup": 0.3}
SEEN_FROM_ABOVE = ("reacher",)  # its camera may pass over the zenith


class Sky:
    """A frame of a random clip on the skybox. It plays either way, and turns at the ends."""

    def __init__(self, physics: Any, video: Video) -> None:
        self._physics, self._video = physics, video
        model = physics.model
        texture = model.name2id("skybox", "texture")
        # A square texture covers each of the six faces.
        model.tex_width[texture] = model.tex_height[texture] = SKY_SIDE
        self._uploaded = self.index = -1

    def reset(self, generator: np.random.Generator) -> None:
        clip = generator.integers(len(self._video.bounds) - 1)
        self._clip = range(*self._video.bounds[clip : clip + 2])
        self.index = int(generator.choice(self._clip))
        self._direction = int(generator.choice((-1, 1)))

    def advance(self) -> None:
        if self.index + self._direction not in self._clip:
            self._direction *= -1
        if self.index + self._direction in self._clip:  # a clip may have a single frame
            self.index += self._direction

    def upload(self) -> None:
        """Hands the frame to the renderer."""
        if self._uploaded != self.index:
            paint(self._physics, "skybox", self._video.frames[self.index])
            self._uploaded = self.index


class Colours:
    """Each material's colour lies within `scale` of its own, in every channel."""

    def __init__(self, model: Any, scale: float) -> None:
        self.rgb, self._step = model.mat_rgba[:, :3], 0.03 * scale
        self.low, self.high = (np.clip(self.rgb + x, 0, 1) for x in (-scale, scale))

    def reset(self, generator: np.random.Generator) -> None:
        self._generator = generator
        self.rgb[:] = generator.uniform(self.low, self.high)

    def advance(self) -> None:
        moved = self._generator.normal(self.rgb, self._step)
        self.rgb[:] = np.clip(moved, self.low, self.high)


class Viewpoint:
    """The camera orbits the point that it looks at, zooms and rolls.

    Its `offset` from the usual pose is a turn about the vertical, a rise and a roll in radians, and
    the change of its distance as a share of that distance.
    """

    def __init__(self, physics: Any, camera: int, scale: float, from_above: bool) -> None:
        self._data, self._camera, self._scale = physics.data, camera, scale
        backward = self._data.cam_xmat[camera].reshape(3, 3)[:, 2]
        self.distance = backward @ (self._data.cam_xpos[camera] - self._data.subtree_com[0])
        angle = math.pi * scale / 2
        self.low = np.array([-angle, -angle, -angle, -0.5 * scale])
        self.high = np.array([angle, angle, angle, 1.5 * scale])
        if not from_above:  # it stays between the horizon and the zenith
            elevation = max(math.asin(np.clip(backward[2], -1, 1)), 0)
            self.low[1] = max(-angle, -elevation)
            self.high[1] = min(angle, math.pi / 2 - elevation)

    def reset(self, generator: np.random.Generator) -> None:
        self._generator = generator
        self.offset = generator.uniform(self.low, self.high)
        self._velocity, self._roll_speed = np.zeros(3), 0.0

    def advance(self) -> None:
        velocity = self._generator.normal(self._velocity, 0.1 * self._scale)  # metres a step
        self._velocity = velocity * min(1, 0.4 * self._scale / np.linalg.norm(velocity))
        top_roll = math.pi * self._scale / 50
        roll_speed = self._generator.normal(self._roll_speed, top_roll / 6)
        self._roll_speed = float(np.clip(roll_speed, -top_roll, top_roll))
        turn, rise, zoom = self._velocity / self.distance
        moved = self.offset + np.array([turn, rise, self._roll_speed, zoom])
        self.offset = np.clip(moved, self.low, self.high)

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """Moves the camera from wherever the simulation has put it, for one frame."""
        from scipy.spatial.transform import Rotation  # it would slow every worker's start

        position, axes = self._data.cam_xpos[self._camera], self._data.cam_xmat[self._camera]
        usual = position.copy(), axes.copy()
        turn, rise, roll, zoom = self.offset
        frame = axes.reshape(3, 3)
        target = position - self.distance * frame[:, 2]
        about_vertical = Rotation.from_euler("z", turn).as_matrix()
        frame[:] = about_vertical @ frame @ Rotation.from_euler("XZ", (-rise, roll)).as_matrix()
        position[:] = target + (1 + zoom) * self.distance * frame[:, 2]
        try:
            yield
        finally:
            position[:], axes[:] = usual


class DistractingSuite(Distractor):
    """All three changes. Make it before the first frame is rendered."""

    def __init__(
        self, physics: Any, domain: str, camera: int, video: Video, scale: float, dynamic: bool
    ) -> None:
        model = physics.model
        model.mat_rgba[model.name2id("grid", "material"), 3] = FLOOR_OPACITY.get(domain, 1.0)
        self._sky, self._colours = Sky(physics, video), Colours(model, scale)
        self._viewpoint = Viewpoint(physics, camera, scale, domain in SEEN_FROM_ABOVE)
        self._video, self._dynamic = video, dynamic
        self.reset(0)

    def reset(self, seed: int) -> None:
        generator = np.random.default_rng(seed)
        for part in (self._sky, self._colours, self._viewpoint):
            part.reset(generator)

    def advance(self) -> None:
        for part in (self._sky, self._colours, self._viewpoint) if self._dynamic else ():
            part.advance()

    def render(self, camera: Any) -> np.ndarray:
        self._sky.upload()
        with self._viewpoint.applied():
            return super().render(camera)

    def factors(self) -> dict[str, np.ndarray]:
        background = self._video.components(self._sky.index)
        return {"background": background, "camera": self._viewpoint.offset}
