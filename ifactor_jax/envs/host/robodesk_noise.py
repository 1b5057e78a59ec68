"""RoboDesk's four distractors. Each starts again with an episode, and moves once an env step."""

import math

import numpy as np

from .robodesk_scene import TV_SIDE

VIDEO_SIDE = TV_SIDE // 2

_STOCK_LOOKAT = np.array([0.0, 0.535, 1.1])
_STOCK_SIGHT = 1.8 * np.array([0.0, 0.5, -math.sqrt(0.75)])  # azimuth 90, elevation -60
_ORBITS = np.sqrt([0.25, 0.5, 1.0])
_TURNS = np.sqrt([5.0, 1.0, 1 / 3]) / 30
_FLICKERS = np.sqrt([1.0, 8.0, 28.0]) / 15
_MEMORY = math.sqrt(0.96)
_TRAVEL = 0.005  # metres that a button goes down


def camera_pose(eye: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, float, float, float]:
    """What it looks at, its distance, azimuth and elevation: the stock pose, drawn back.

    `eye` and `target` [3] are the positions of two random walks.
    """
    moved = 0.65 * target
    x, y, z = _STOCK_SIGHT + moved - 0.3 * eye
    azimuth, elevation = np.degrees([math.atan2(y, x), math.atan2(z, math.hypot(x, y))])
    lookat = _STOCK_LOOKAT + moved + (0.875, 0.4, 0.875)
    return lookat, math.hypot(x, y, z) + 1.15, azimuth, elevation + 13


class Lights:
    """Three lights that circle their `homes` [3, 3] and flicker."""

    def __init__(self, homes: np.ndarray, generator: np.random.Generator) -> None:
        self._homes, self._generator = homes, generator
        self._angles, self._phases = generator.normal(size=(2, 3))
        self._place()

    def advance(self) -> None:
        self._angles += np.clip(_TURNS * (1 + self._generator.normal(size=3) / 2), 0, 0.8)
        self._phases += _FLICKERS
        self._place()

    def _place(self) -> None:
        circle = np.stack([np.sin(self._angles), np.cos(self._angles), np.zeros(3)], -1)
        self.positions = self._homes + _ORBITS[:, None] * circle
        level = 0.3 * np.sin(self._phases) - 0.15 + 0.15 * self._generator.normal(size=3)
        nearness = np.square(self._homes).sum(-1) / np.square(self.positions).sum(-1)
        self.diffuse = np.clip(level, 0, 1) * nearness


class ButtonSensors:
    """`readings` [3] are near 0 for a released button and 1 for a pressed one."""

    def __init__(self, generator: np.random.Generator) -> None:
        self._generator, self._drift = generator, generator.normal(size=3)
        self.advance(np.zeros(3))

    def advance(self, joints: np.ndarray) -> None:
        slow, fast = self._generator.normal(size=(2, 3))
        self._drift = _MEMORY * self._drift + (1 - _MEMORY) * slow
        self.readings = -joints / _TRAVEL + 0.295 * self._drift + 0.0125 * fast

    def lamps(self) -> np.ndarray:
        """[3] in [-1, 1]: lit above 0, and grey below."""
        return np.clip(6 * (self.readings - 0.12) + 0.4, -1, 1)


class TV:
    """Two places of a video [N, 60, 60, 3] side by side, rolling to the right."""

    def __init__(self, video: np.ndarray, generator: np.random.Generator) -> None:
        self._video, self._starts, self._time = video, generator.integers(len(video), size=2), 0

    def advance(self) -> None:
        self._time += 1

    def picture(self, green_reading: float) -> np.ndarray:
        """[120, 120, 3] uint8."""
        frames = self._video[(self._starts + self._time) % len(self._video)].astype(np.float32)
        x = np.clip(127 + 1.366 * (frames - 127), 0, 255)
        edged = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)], "reflect")
        arms = edged[:, :-2, 1:-1] + edged[:, 2:, 1:-1] + edged[:, 1:-1, :-2] + edged[:, 1:-1, 2:]
        x = np.roll(np.hstack(list(np.clip(3 * x - arms / 2, 0, 255))), self._time, 1)
        x[..., 1] += np.clip(0.75 * green_reading, 0, 1) * (255 - x[..., 1])
        return x.round().astype(np.uint8).repeat(2, 0)
