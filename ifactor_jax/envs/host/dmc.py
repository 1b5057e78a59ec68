"""DeepMind Control Suite tasks, from pixels."""

import functools
import os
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
)
from ..distractors.distracting_suite import LEVELS, SKY_SIDE, DistractingSuite
from ..distractors.footage import Footage, Video, prepare_footage
from .base import Outcome, Repeating, shapes_of, truth_of
from .rendering import check_camera, draw_with, import_suite, open_camera, renderer_name

_CAMERAS = {"quadruped": 2}  # camera 0 shows its whole arena
_HINGE = 3  # in MuJoCo's joint types
_UNBOUNDED = 1e9  # dm_control gives limits of ±1e10 to an actuator that has none


class DMC(Repeating):
    """An `Env` for the task named `domain_task`.

    A distractor plays `video`. With `truth` it also shows the true factors. Without `pixels`
    it shows the task's own state. `contexts` are another's to draw with: see `sibling`.
    """

    def __init__(
        self,
        task: str,
        config: EnvConfig,
        video: Path | None = None,
        truth: bool = False,
        pixels: bool = True,
        contexts: Any = None,
    ) -> None:
        self._make = functools.partial(DMC, task, config, video, truth, pixels)
        suite = import_suite()
        domain, name, camera = locate(task, config, suite)
        # The seed matters to lqr, which draws its body on loading.
        self._env = suite.load(domain, name, task_kwargs={"random": 0, "time_limit": float("inf")})
        self.config, self._truth, self.steps = config, truth, 0
        self._centre, self._reach = control_range(self._env)
        self.physics = physics = self._env.physics
        check_camera(physics, camera)
        if contexts or not pixels:  # quadruped_escape would start OpenGL at each reset
            draw_with(physics, contexts)
        if config.recolour:
            recolour(physics.model, domain)
        self._distractor = self._play(Video(video), domain, camera) if video else Distractor()
        size, fast = config.image_size, config.fast_render
        self._camera = open_camera(physics, camera, size, fast) if pixels else None
        self.renderer = renderer_name(physics) if pixels else ""
        self.spec = EnvSpec(
            shapes_of(self.observe()), len(self._centre), can_terminate=domain == "lqr"
        )

    def sibling(self) -> "DMC":
        """Another of these, for the same thread, which this one must outlive.

        They share one OpenGL context, which is most of an environment's memory and starting time,
        unless each uploads a terrain or a sky of its own.
        """
        uploads = self.physics.model.nhfield or self.config.distractor in LEVELS
        return self._make(None if uploads else self.physics.contexts)

    def reset(self, seed: int) -> None:
        self._env.task.random.seed(seed)
        self._env.reset()
        self._distractor.reset(seed)
        self.steps = 0

    def env_step(self, action: np.ndarray) -> Outcome:
        from dm_control.rl.control import PhysicsError

        try:
            result = self._env.step(self._centre + self._reach * action)
        except PhysicsError:
            return Outcome(is_last=True, diverged=True)
        self._distractor.advance()
        return Outcome(float(result.reward), 1, result.last(), result.discount == 0)

    def observe(self) -> Mapping[str, np.ndarray]:
        if self._camera is None:
            return {"vector": np.concatenate(list(self._state().values()), dtype=np.float32)}
        seen = {"image": self._distractor.render(self._camera)}
        if not self._truth:
            return seen
        return seen | truth_of(**self._state(), **self._pose(), **self._distractor.factors())

    def _play(self, video: Video, domain: str, camera: int) -> Distractor:
        name, dynamic = self.config.distractor, self.config.dynamic
        if level := LEVELS.get(name):
            return DistractingSuite(self.physics, domain, camera, video, level.scale, dynamic)
        background = VideoBackground(video, domain, name == "video_jitter")
        if name == "video_sensor":
            reward, sensor = self._env.task.get_reward, NoisySensor(self.physics, background)
            self._env.task.get_reward = lambda _: reward(sensor)
        return background

    def _pose(self) -> dict[str, np.ndarray]:
        """Each hinge's cosine and sine. The state may count whole turns, which no image shows."""
        model = self.physics.model
        angles = self.physics.data.qpos[model.jnt_qposadr[model.jnt_type == _HINGE]]
        return {"pose": np.concatenate([np.cos(angles), np.sin(angles)])} if len(angles) else {}

    def _state(self) -> dict[str, np.ndarray]:
        """What the task shows an agent that learns from states, with velocities apart."""
        parts: dict[str, list[np.ndarray]] = {}
        for name, x in self._env.task.get_observation(self.physics).items():
            parts.setdefault("speeds" if "vel" in name else "agent", []).append(np.ravel(x))
        return {name: np.concatenate(x) for name, x in parts.items()}


def footage_of(config: Config) -> Footage | None:
    """The videos that a run's distractor plays."""
    env = config.env
    if env.distractor == "none":
        return None
    if level := LEVELS.get(env.distractor):
        return prepare_footage(env.videos, SKY_SIDE, "RGB", env.tape_frames, level.clips)
    mode = "RGB" if env.distractor == "video_rgb" else "L"
    return prepare_footage(env.videos, env.image_size, mode, env.tape_frames)


def control_range(env: Any) -> tuple[np.ndarray, np.ndarray]:
    """The controls [A] that an action of 0 stands for, and what one of 1 adds to them."""
    limits = env.action_spec()
    bounded = limits.maximum < _UNBOUNDED
    centre = np.where(bounded, (limits.maximum + limits.minimum) / 2, 0.0)
    return centre, np.where(bounded, (limits.maximum - limits.minimum) / 2, 1.0)


def from_states(task: str, config: EnvConfig) -> DMC:
    """The task with its true states. A worker then needs no OpenGL library."""
    if not config.in_process:
        os.environ.setdefault("MUJOCO_GL", "off")
    return DMC(task, config, pixels=False)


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
