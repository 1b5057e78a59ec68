"""DeepMind Control Suite tasks, from pixels."""

import dataclasses
import logging
import os
import sys
import textwrap
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np

from ..errors import InputError, suggest
from ..records import TRUTH, ArraySpec, image_spec
from ..settings.schema import EnvConfig
from .base import Outcome

_CAMERAS = {"quadruped": 2}  # camera 0 shows its whole arena
_UNBOUNDED = 1e9  # dm_control gives limits of ±1e10 to an actuator that has none
_GL_PACKAGES = {"egl": "libegl1 libegl-mesa0 libgl1-mesa-dri", "osmesa": "libosmesa6"}


class DMC:
    """An `Env` for the task named `domain_task`. With `truth` it also shows the true factors."""

    def __init__(self, task: str, config: EnvConfig, truth: bool = False) -> None:
        suite = import_suite()
        domain, name, camera = locate(task, config, suite)
        # The seed matters to lqr, which draws its body on loading.
        self._env = suite.load(domain, name, task_kwargs={"random": 0, "time_limit": float("inf")})
        self._config, self._truth, self._steps = config, truth, 0
        limits = self._env.action_spec()
        bounded = limits.maximum < _UNBOUNDED
        self._centre = np.where(bounded, (limits.maximum + limits.minimum) / 2, 0.0)
        self._reach = np.where(bounded, (limits.maximum - limits.minimum) / 2, 1.0)
        self.spec = image_spec(config.image_size, limits.shape[0], can_terminate=domain == "lqr")
        self._camera = _open_camera(self._env.physics, camera, config)
        factors = {key: ArraySpec(x.shape, "float32") for key, x in self._factors().items()}
        self.spec = dataclasses.replace(self.spec, observation={**self.spec.observation, **factors})

    def reset(self, seed: int) -> None:
        self._env.task.random.seed(seed)
        self._env.reset()
        self._steps = 0

    def step(self, action: np.ndarray) -> Outcome:
        from dm_control.rl.control import PhysicsError

        control, reward, start = self._centre + self._reach * action, 0.0, self._steps
        end = min(start + self._config.repeat, self._config.episode_steps)
        while self._steps < end:
            self._steps += 1
            try:
                result = self._env.step(control)
            except PhysicsError:
                return Outcome(reward, self._steps - start, is_last=True, diverged=True)
            reward += float(result.reward)
            if result.last():
                return Outcome(reward, self._steps - start, True, result.discount == 0)
        return Outcome(reward, end - start, is_last=end == self._config.episode_steps)

    def observe(self) -> Mapping[str, np.ndarray]:
        return {"image": self._camera.render().copy()} | self._factors()

    def _factors(self) -> dict[str, np.ndarray]:
        """What the task would show an agent that learns from states, with velocities apart."""
        parts: dict[str, list[np.ndarray]] = {}
        if self._truth:
            for name, x in self._env.task.get_observation(self._env.physics).items():
                parts.setdefault("speeds" if "vel" in name else "agent", []).append(np.ravel(x))
        return {TRUTH + name: np.concatenate(x, dtype=np.float32) for name, x in parts.items()}


def import_suite() -> ModuleType:
    """dm_control picks its GL backend on import, so that is chosen first."""
    if sys.platform == "linux":
        os.environ.setdefault("MUJOCO_GL", "egl")
    # Mesa's software renderer is faster without threads on so small an image.
    os.environ.setdefault("LP_NUM_THREADS", "0")
    try:
        from dm_control import suite
    except Exception as error:  # a missing library surfaces as any of several types
        raise _gl_error(error) from error
    # The suite's own models draw deprecation notices, on which users cannot act.
    logging.getLogger("absl").addFilter(lambda record: "deprecated" not in record.getMessage())
    return suite


def locate(task: str, config: EnvConfig, suite: ModuleType) -> tuple[str, str, int]:
    """The task's domain, its name there, and its camera."""
    tasks = {f"{domain}_{name}": (domain, name) for domain, name in suite.ALL_TASKS}
    if task not in tasks:
        listing = textwrap.fill("The tasks are: " + ", ".join(sorted(tasks)), 100)
        raise InputError(f"Unknown task {task!r}.{suggest(task, tasks)}\n{listing}")
    domain, name = tasks[task]
    return domain, name, _CAMERAS.get(domain, 0) if config.camera < 0 else config.camera


def simplify_rendering(model: Any, size: int) -> None:
    """What `env.fast_render` does. It must come before the first frame."""
    model.vis.global_.offwidth = model.vis.global_.offheight = size
    model.light_castshadow[:] = 0
    model.mat_reflectance[:] = 0
    quality = model.vis.quality
    quality.shadowsize = 0
    quality.numslices, quality.numstacks, quality.numquads = 10, 4, 4


def _open_camera(physics: Any, index: int, config: EnvConfig) -> Any:
    from dm_control.mujoco import Camera

    model, size = physics.model, config.image_size
    if index >= model.ncam:
        raise InputError(f"env.camera is {index}, but this task has cameras 0 to {model.ncam - 1}.")
    if config.fast_render:
        simplify_rendering(model, size)
    try:
        camera = Camera(physics, size, size, index)
        camera.render()
    except Exception as error:
        raise _gl_error(error) from error
    return camera


def _gl_error(error: Exception) -> InputError:
    backend = os.environ.get("MUJOCO_GL", "glfw")
    packages = _GL_PACKAGES.get(backend)
    advice = (
        f"Install its OpenGL libraries; on Debian or Ubuntu: sudo apt-get install {packages}"
        if packages
        else "Unset MUJOCO_GL, or set it to egl or osmesa to render without a screen."
    )
    return InputError(
        f"dm_control cannot render with MUJOCO_GL={backend} ({type(error).__name__}: {error}).\n"
        + advice
    )
