"""A task of the Control Suite as a `DeviceEnv`."""

import functools
import textwrap
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ....common.seeds import Purpose, derive
from ....config import Config, EnvConfig
from ....errors import InputError
from ....records import image_spec
from ...distractors.background import recolour
from ...distractors.distracting_suite import LEVELS
from ...distractors.footage import Video
from ...host import dmc
from ...host.rendering import check_camera, import_suite
from ..base import DeviceEnv, StepResult, batched
from .distracting_suite import DistractingSuite
from .distractors import Distractor, VideoBackground
from .physics import Body, Physics
from .ray_caster import RayCaster
from .rewards import REWARDS, Readings
from .scene import Stage

# A reset takes hundreds of physics steps in some tasks, and a scan would pay for one at every
# step. So dm_control draws this many starts once, and evaluation has others than training.
_STARTS = {Purpose.EPISODE: 2048, Purpose.EVAL_EPISODE: 256}


class State(NamedTuple):
    """That of one environment. Checkpoints store these fields by name."""

    body: Body
    distractor: Any
    steps: jax.Array


class ControlSuite(DeviceEnv):
    """The task named `domain_task`. A distractor plays `videos`: training's, then evaluation's."""

    def __init__(
        self,
        task: str,
        config: EnvConfig,
        videos: tuple[Path, ...] = (),
        purpose: Purpose = Purpose.EPISODE,
    ) -> None:
        suite = import_suite()
        domain, name, camera = dmc.locate(task, config, suite)
        if task not in REWARDS:
            listing = textwrap.fill("Its tasks are: " + ", ".join(REWARDS), 100)
            raise InputError(f"env.backend=mjx lacks {task}, which dm_control has.\n{listing}")
        self._task, self._config, self._videos, self.repeat = task, config, videos, config.repeat
        host = suite.load(domain, name)
        physics, model = host.physics, host.physics.model.ptr
        check_camera(physics, camera)
        if config.recolour:
            recolour(physics.model, domain)
        self._starts = _draw_starts(host, purpose)  # a task also sizes its target in a reset
        physics.reset()
        self._centre, self._reach = dmc.control_range(host)
        self._physics = Physics(model, round(host.control_timestep() / physics.timestep()))
        self._stage = Stage(model, physics.data.ptr, camera)
        self._draw = RayCaster(self._stage, config.image_size)
        self._distractor = self._make_distractor(physics, domain)
        self.spec = image_spec(config.image_size, len(self._centre))

    def for_evaluation(self) -> "ControlSuite":
        return ControlSuite(self._task, self._config, self._videos[-1:], Purpose.EVAL_EPISODE)

    @batched
    def reset(self, key: jax.Array) -> State:
        start_key, distractor_key = jax.random.split(key)
        index = jax.random.randint(start_key, (), 0, len(self._starts.qpos))
        body = jax.tree.map(lambda x: jnp.asarray(x)[index], self._starts)
        return State(body, self._distractor.reset(distractor_key), jnp.zeros((), jnp.int32))

    @batched
    def step(self, state: State, action: jax.Array, key: jax.Array) -> tuple[State, StepResult]:
        control = self._centre + self._reach * action
        body, steps = self._physics.step(state.body, control), state.steps + 1
        noise = self._distractor.sensor_noise(state.distractor)
        readings = Readings(self._stage.model, self._physics.measure(body), control, noise)
        reward = REWARDS[self._task](readings).astype(jnp.float32)
        is_last = steps >= self._config.episode_steps
        result = StepResult(reward, is_last, jnp.zeros_like(is_last), body.has_diverged())
        return State(body, self._distractor.advance(state.distractor, key), steps), result

    @batched
    def observe(self, state: State) -> dict[str, jax.Array]:
        scene = self._stage.scene(self._physics.measure(state.body))
        return {"image": self._distractor.render(state.distractor, scene, self._draw)}

    def _make_distractor(self, physics: Any, domain: str) -> Distractor:
        name = self._config.distractor
        if name == "none":
            return Distractor()
        if name not in LEVELS:
            return VideoBackground(Video(self._videos[0]).frames, domain, name)
        settings = (Video(self._videos[0]), LEVELS[name].scale, self._config.dynamic)
        return DistractingSuite(physics, self._stage, domain, *settings)


def make(config: Config) -> ControlSuite:
    """The environment of `experiments.dmc --env.backend=mjx`."""
    footage = dmc.footage_of(config)
    videos = (footage.training, getattr(footage, config.eval.footage)) if footage else ()
    return _shared(config.task, config.env, videos)


_shared = functools.cache(ControlSuite)  # so that equal environments share compiled programs


def _draw_starts(host: Any, purpose: Purpose) -> Body:
    """[starts, ...], the same for every run."""
    host.task.random.seed(derive(0, purpose, 0))
    starts = []
    for _ in range(_STARTS[purpose]):
        host.reset()
        starts.append(Body.of(host.physics))
    return jax.tree.map(lambda *xs: np.stack(xs), *starts)
