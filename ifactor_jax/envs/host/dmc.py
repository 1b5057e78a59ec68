"""DeepMind Control Suite tasks, from pixels or from their own sensors."""

import abc
import dataclasses
import functools
import textwrap
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from ...config import Config, EnvConfig
from ...errors import InputError, suggest
from ...records import EnvSpec
from ..distractors.background import (
    SENSED_DOMAINS,
    Distractor,
    NoisySensor,
    VideoBackground,
    recolour,
    sensor_noises,
)
from ..distractors.distracting_suite import LEVELS, SKY_SIDE, DistractingSuite
from ..distractors.footage import Footage, Video, prepare_footage
from ..distractors.noise_sensors import NoiseSensors
from .base import Outcome, Repeating, shapes_of, truth_of
from .rendering import check_camera, draw_with, import_suite, open_camera, renderer_name

_CAMERAS = {"quadruped": 2}  # camera 0 shows its whole arena
_HINGE = 3  # in MuJoCo's joint types
_UNBOUNDED = 1e9  # dm_control gives limits of ±1e10 to an actuator that has none


class _Task(Repeating):
    """The physics and the reward of the task named `domain_task`.

    With `truth` it also shows the true factors.
    """

    def __init__(self, task: str, config: EnvConfig, suite: ModuleType, truth: bool) -> None:
        self._domain, name, self._camera_index = locate(task, config, suite)
        # The seed matters to lqr, which draws its body on loading.
        settings = {"random": 0, "time_limit": float("inf")}
        self._env = suite.load(self._domain, name, task_kwargs=settings)
        self.config, self._truth, self.steps = config, truth, 0
        self._low, self._high = control_limits(self._env)
        self._centre, self._reach = (self._high + self._low) / 2, (self._high - self._low) / 2
        self.physics = self._env.physics

    @abc.abstractmethod
    def observe(self) -> Mapping[str, np.ndarray]: ...

    @functools.cached_property
    def spec(self) -> EnvSpec:
        shapes = shapes_of(self.observe())
        size, can_terminate = len(self._low), self._domain == "lqr"
        return EnvSpec(shapes, size, can_terminate, action_low=self._low, action_high=self._high)

    def reset(self, seed: int) -> None:
        self._env.task.random.seed(seed)
        self._env.reset()
        self.steps = 0

    def env_step(self, action: np.ndarray) -> Outcome:
        from dm_control.rl.control import PhysicsError

        try:
            result = self._env.step(self._centre + self._reach * action)
        except PhysicsError:
            return Outcome(is_last=True, diverged=True)
        return Outcome(float(result.reward), 1, result.last(), result.discount == 0)

    def _sensors(self) -> dict[str, np.ndarray]:
        """The task's own observation, by name."""
        return {k: np.ravel(x) for k, x in self._env.task.get_observation(self.physics).items()}

    def _state(self) -> dict[str, np.ndarray]:
        """The same, with velocities apart from all else."""
        parts: dict[str, list[np.ndarray]] = {}
        for name, x in self._sensors().items():
            parts.setdefault("speeds" if "vel" in name else "agent", []).append(x)
        return {name: np.concatenate(x) for name, x in parts.items()}

    def _factors(self) -> dict[str, np.ndarray]:
        """With each hinge's cosine and sine: the state may count turns, which no image shows."""
        model = self.physics.model
        angles = self.physics.data.qpos[model.jnt_qposadr[model.jnt_type == _HINGE]]
        pose = {"pose": np.concatenate([np.cos(angles), np.sin(angles)])} if len(angles) else {}
        return self._state() | pose


class DMC(_Task):
    """An `Env` that shows the task's frames.

    A distractor plays `video`. `contexts` are another's to draw with: see `sibling`.
    """

    def __init__(
        self,
        task: str,
        config: EnvConfig,
        video: Path | None = None,
        truth: bool = False,
        contexts: Any = None,
    ) -> None:
        super().__init__(task, config, import_suite(), truth)
        self._make = functools.partial(DMC, task, config, video, truth)
        physics, camera = self.physics, self._camera_index
        check_camera(physics, camera)
        if contexts:
            draw_with(physics, contexts)
        if config.recolour:
            recolour(physics.model, self._domain)
        self._distractor = self._play(Video(video)) if video else Distractor()
        self._camera = open_camera(physics, camera, config.image_size, config.fast_render)
        self.renderer, self._seed = renderer_name(physics), 0

    def sibling(self) -> "DMC":
        """Another of these, for the same thread, which this one must outlive.

        They share one OpenGL context, which is most of an environment's memory and starting time,
        unless each uploads a terrain or a sky of its own.
        """
        uploads = self.physics.model.nhfield or self.config.distractor in LEVELS
        return self._make(None if uploads else self.physics.contexts)

    def reset(self, seed: int) -> None:
        super().reset(seed)
        self._distractor.reset(seed)
        self._seed = seed

    def env_step(self, action: np.ndarray) -> Outcome:
        outcome = super().env_step(action)
        self._distractor.advance()
        return outcome

    def observe(self) -> Mapping[str, np.ndarray]:
        image = self._distractor.render(self._camera)
        if std := self.config.camera_noise:
            noise = np.random.default_rng([self._seed, self.steps]).normal(0, std, image.shape)
            image = np.rint(image + noise).clip(0, 255).astype(np.uint8)
        seen = {"image": image}
        if not self._truth:
            return seen
        return seen | truth_of(**self._factors(), **self._distractor.factors())

    def _play(self, video: Video) -> Distractor:
        name, dynamic = self.config.distractor, self.config.dynamic
        if level := LEVELS.get(name):
            scene = (self.physics, self._domain, self._camera_index)
            return DistractingSuite(*scene, video, level.scale, dynamic)
        background = VideoBackground(video, self._domain, name == "video_jitter")
        if name == "video_sensor":
            noises = sensor_noises(video.frames, self.config.centre_sensor)
            reward, sensor = (
                self._env.task.get_reward,
                NoisySensor(self.physics, background, noises),
            )
            self._env.task.get_reward = lambda _: reward(sensor)
        return background


class FromStates(_Task):
    """An `Env` that shows the task's own sensors, in dm_control's order. It needs no OpenGL."""

    def __init__(self, task: str, config: EnvConfig, truth: bool = False) -> None:
        super().__init__(task, config, import_suite(draws=False), truth)
        draw_with(self.physics, None)  # quadruped_escape would start OpenGL at each reset

    @functools.cached_property
    def spec(self) -> EnvSpec:
        names = tuple((name, x.size) for name, x in self._shown().items())
        return dataclasses.replace(super().spec, sensors=names)

    def observe(self) -> Mapping[str, np.ndarray]:
        seen = {"vector": np.concatenate(list(self._shown().values()), dtype=np.float32)}
        return seen | truth_of(**self._factors()) if self._truth else seen

    def _shown(self) -> dict[str, np.ndarray]:
        return self._sensors()


class WithNoiseSensors(FromStates):
    """The same, followed by `env.noise_sensors` that read only noise and the actions."""

    def __init__(self, task: str, config: EnvConfig, truth: bool = False) -> None:
        super().__init__(task, config, truth)
        self._noise = NoiseSensors(config.noise_sensors, len(self._centre))
        self.reset(0)

    def reset(self, seed: int) -> None:
        super().reset(seed)
        self._normal = np.random.default_rng(seed).standard_normal
        self._sources = self._noise.start(self._normal((2, self._noise.sources)))

    def env_step(self, action: np.ndarray) -> Outcome:
        noise = self._normal(self._noise.sources)
        self._sources = self._noise.advance(self._sources, action, noise)
        return super().env_step(action)

    def _shown(self) -> dict[str, np.ndarray]:
        return self._sensors() | {"noise": self._noise.read(self._sources)}

    def _factors(self) -> dict[str, np.ndarray]:
        return super()._factors() | self._noise.factors(self._sources)


class ForSAC(FromStates):
    """The states as `experiments.sac` stores them, with the velocities together."""

    def _shown(self) -> dict[str, np.ndarray]:
        return self._state()


def footage_of(config: Config) -> Footage | None:
    """The videos that a run's distractor plays."""
    env = config.env
    if not env.plays_video:
        return None
    if level := LEVELS.get(env.distractor):
        return prepare_footage(env.videos, SKY_SIDE, "RGB", env.tape_frames, level.clips)
    mode = "RGB" if env.distractor == "video_rgb" else "L"
    return prepare_footage(env.videos, env.image_size, mode, env.tape_frames)


def control_limits(env: Any) -> tuple[Any, Any]:
    """The lowest and the highest controls, [A] each. An actuator that has none gets ±1."""
    limits = env.action_spec()
    bounded = limits.maximum < _UNBOUNDED
    return np.where(bounded, limits.minimum, -1.0), np.where(bounded, limits.maximum, 1.0)


def locate(task: str, config: EnvConfig, suite: ModuleType) -> tuple[str, str, int]:
    """The task's domain, its name there, and its camera."""
    tasks = {f"{domain}_{name}": (domain, name) for domain, name in suite.ALL_TASKS}
    if task not in tasks:
        listing = textwrap.fill("The tasks are: " + ", ".join(sorted(tasks)), 100)
        raise InputError(f"Unknown task {task!r}.{suggest(task, tasks)}\n{listing}")
    domain, name = tasks[task]
    if config.distractor == "video_sensor" and domain not in SENSED_DOMAINS:
        raise InputError(f"video_sensor is defined for {', '.join(SENSED_DOMAINS)}, not {domain}.")
    return domain, name, _CAMERAS.get(domain, 0) if config.camera < 0 else config.camera
