"""A task of the Control Suite as a `DeviceEnv`."""

import dataclasses
import functools
import textwrap
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ....common.action_units import ActionUnits
from ....common.seeds import Purpose
from ....config import Config, EnvConfig
from ....errors import InputError
from ....records import Array, ArraySpec, EnvSpec, image_spec
from ...distractors.background import recolour
from ...distractors.distracting_suite import LEVELS
from ...distractors.footage import Video
from ...host import dmc
from ...host.rendering import check_camera, import_suite
from ..base import DeviceEnv, StepResult, batched
from .distracting_suite import DistractingSuite
from .distractors import AddedSensors, CameraNoise, Distractor, VideoBackground
from .physics import Body, Physics
from .ray_caster import RayCaster
from .rewards import REWARDS, Readings
from .scene import Stage
from .sensors import vector
from .starts import starts


class State(NamedTuple):
    """That of one environment. Checkpoints store these fields by name."""

    body: Body
    distractor: Any
    steps: jax.Array
    felt: Array = None  # the last step's `sensordata`, which frames have no use for


class _Task(DeviceEnv):
    """The physics and the reward of the task named `domain_task`."""

    def __init__(self, task: str, config: EnvConfig, suite: ModuleType, purpose: Purpose) -> None:
        self._domain, name, self._camera = dmc.locate(task, config, suite)
        if task not in REWARDS:
            listing = textwrap.fill("Its tasks are: " + ", ".join(REWARDS), 100)
            raise InputError(f"env.backend=mjx lacks {task}, which dm_control has.\n{listing}")
        self._task, self._config, self.repeat = task, config, config.repeat
        self._host = host = suite.load(self._domain, name)
        self._starts = starts(task, host, purpose)
        host.task.random.seed(0)
        host.reset()  # in which a task also sizes its target
        host.physics.reset()
        low, high = dmc.control_limits(host)
        self.spec = EnvSpec({}, len(low), action_low=low, action_high=high)  # until it observes
        self._model = host.physics.model.ptr
        substeps = round(host.control_timestep() / host.physics.timestep())
        self._physics, self._distractor = Physics(self._model, substeps), Distractor()

    @batched
    def reset(self, key: jax.Array) -> State:
        start_key, distractor_key = jax.random.split(key)
        index = jax.random.randint(start_key, (), 0, len(self._starts[0].qpos))
        body, felt = jax.tree.map(lambda x: jnp.asarray(x)[index], self._starts)
        distractor = self._distractor.reset(distractor_key)
        return State(body, distractor, jnp.zeros((), jnp.int32), self._kept(felt))

    @batched
    def step(self, state: State, action: jax.Array, key: jax.Array) -> tuple[State, StepResult]:
        (body, felt), steps = self._physics.step(state.body, action), state.steps + 1
        noise = self._distractor.sensor_noise(state.distractor)
        readings = Readings(self._model, self._physics.measure(body), action, noise)
        reward = REWARDS[self._task](readings).astype(jnp.float32)
        is_last = steps >= self._config.episode_steps
        result = StepResult(reward, is_last, jnp.zeros_like(is_last), body.has_diverged())
        agents = ActionUnits.of(self.spec).to_agent(action)
        distractor = self._distractor.advance(state.distractor, agents, key)
        return State(body, distractor, steps, self._kept(felt)), result

    def _kept(self, felt: jax.Array) -> Array:
        """What the state holds of a step's `sensordata`."""
        return None


class FromStates(_Task):
    """It shows the task's own sensors, and then any noise sensors."""

    def __init__(self, task: str, config: EnvConfig, purpose: Purpose = Purpose.EPISODE) -> None:
        super().__init__(task, config, import_suite(draws=False), purpose)
        own = self._host.task.get_observation(self._host.physics)
        sizes = {name: np.size(x) for name, x in own.items()}
        if config.distractor == "sensors":
            sizes["noise"] = config.noise_sensors
            self._distractor = AddedSensors(config.noise_sensors, self.spec.action_size)
        shapes = {"vector": ArraySpec((sum(sizes.values()),), "float32")}
        self.spec = dataclasses.replace(self.spec, observation=shapes, sensors=tuple(sizes.items()))

    def for_evaluation(self) -> DeviceEnv:
        return _shared(FromStates, self._task, self._config, Purpose.EVAL_EPISODE)

    @batched
    def observe(self, state: State) -> dict[str, jax.Array]:
        now = Readings(self._model, self._physics.measure(state.body, state.felt))
        return {"vector": self._distractor.sense(state.distractor, vector(self._task, now))}

    def _kept(self, felt: jax.Array) -> Array:
        return felt


class ControlSuite(_Task):
    """It shows the task's frames. A distractor plays `videos`: training's, then evaluation's."""

    def __init__(
        self,
        task: str,
        config: EnvConfig,
        videos: tuple[Path, ...] = (),
        purpose: Purpose = Purpose.EPISODE,
    ) -> None:
        super().__init__(task, config, import_suite(), purpose)
        self._videos, physics = videos, self._host.physics
        check_camera(physics, self._camera)
        if config.recolour:
            recolour(physics.model, self._domain)
        self._stage = Stage(self._model, physics.data.ptr, self._camera)
        self._draw = RayCaster(self._stage, config.image_size)
        self._distractor = self._make_distractor(physics, self._domain)
        if config.camera_noise:
            self._distractor = CameraNoise(self._distractor, config.camera_noise)
        shapes = image_spec(config.image_size, self.spec.action_size).observation
        self.spec = dataclasses.replace(self.spec, observation=shapes)

    def for_evaluation(self) -> DeviceEnv:
        return _shared(
            ControlSuite, self._task, self._config, self._videos[-1:], Purpose.EVAL_EPISODE
        )

    @batched
    def observe(self, state: State) -> dict[str, jax.Array]:
        scene = self._stage.scene(self._physics.measure(state.body))
        return {"image": self._distractor.render(state.distractor, scene, self._draw)}

    def _make_distractor(self, physics: Any, domain: str) -> Distractor:
        name = self._config.distractor
        if name == "none":
            return Distractor()
        if name not in LEVELS:
            return VideoBackground(Video(self._videos[0]).frames, domain, self._config)
        settings = (Video(self._videos[0]), LEVELS[name].scale, self._config.dynamic)
        return DistractingSuite(physics, self._stage, domain, *settings)


def make(config: Config) -> DeviceEnv:
    """The environment of `experiments.dmc --env.backend=mjx`."""
    if config.env.observation == "state":
        return _shared(FromStates, config.task, config.env)
    footage = dmc.footage_of(config)
    videos = (footage.training, getattr(footage, config.eval.footage)) if footage else ()
    return _shared(ControlSuite, config.task, config.env, videos)


@functools.cache  # so that equal environments share compiled programs
def _shared(kind: type, *arguments: Any) -> DeviceEnv:
    return kind(*arguments)
