"""SAC's environments: a run's own, seen through some blocks of its frozen world model."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..envs.base import MakeEnv, Outcome, Split
from ..envs.dmc import from_states
from ..envs.suites import Environment, Task, environment
from ..errors import InputError
from ..learner.agent import make_agent
from ..learner.state import counter_key
from ..models.blocks import BlockModel, block_features
from ..records import ArraySpec, EnvSpec
from ..seeds import Purpose
from ..settings.fields import override
from ..settings.schema import Config
from . import checkpoints, placement
from .run_folder import RunFolder

Posterior = tuple[Any, Callable[..., Any]]

_loaded: dict[Any, Posterior] = {}  # the environments of a worker share one model


class Encoded:
    """An `Env` whose observation is (h, z) of `blocks`, from the model in `folder`."""

    def __init__(self, make_env: MakeEnv, folder: RunFolder, blocks: tuple[int, ...]) -> None:
        self._env = make_env()
        if (key := (folder.path, blocks)) not in _loaded:
            _loaded[key] = _load(folder, blocks, self._env.spec)
        self._start, self._filter = _loaded[key]
        self.reset(0)
        vector = ArraySpec(self._features.shape, "float32")
        self.spec = dataclasses.replace(self._env.spec, observation={"vector": vector})

    def reset(self, seed: int) -> None:
        self._env.reset(seed)
        self._latent, self._seed, self._tick = self._start, np.uint32(seed), 0
        self._take_in(np.zeros(self._env.spec.action_size))

    def step(self, action: np.ndarray) -> Outcome:
        outcome = self._env.step(action)
        if not outcome.diverged:
            self._take_in(action)
        return outcome

    def observe(self) -> Mapping[str, np.ndarray]:
        return {"vector": np.asarray(self._features)}

    def _take_in(self, action: np.ndarray) -> None:
        step = self._env.spec.zeros(1)
        step.action[0], step.observation["image"][0] = action, self._env.observe()["image"]
        self._latent, self._features = self._filter(self._latent, step, self._seed, self._tick)
        self._tick += 1


def source_of(config: Config, task: Task = None) -> Environment:
    """The environment of any online run."""
    if not config.is_sac:
        return environment(config, task=task)
    if not config.sac.run:
        return functools.partial(from_states, config.task, config.env)
    folder = RunFolder(config.sac.run)
    if (folder.stored_result() or {}).get("updates") != config.sac.updates:
        raise InputError(f"{folder.path} has been trained further since SAC began on its blocks.")
    seen = environment(override(folder.required_config(), {"eval.footage": config.eval.footage}))
    assert callable(seen)
    parts = (seen.training, seen.evaluation) if isinstance(seen, Split) else (seen, seen)
    return Split(*(functools.partial(Encoded, x, folder, config.sac.blocks) for x in parts))


def _load(folder: RunFolder, blocks: tuple[int, ...], spec: EnvSpec) -> Posterior:
    """The first state, and the compiled step of the posterior."""
    placement.enable_compilation_cache()
    agent = make_agent(folder.required_config(), spec)
    world, params = agent.world, checkpoints.require(folder, agent).state.world.params
    assert isinstance(world, BlockModel)

    @jax.jit
    def advance(params: Any, latent: Any, step: Any, seed: Any, tick: Any) -> tuple[Any, Any]:
        latent = world.filter(params, latent, step, counter_key(seed, Purpose.ACT, tick))
        return latent, jnp.concatenate([block_features(latent, i - 1)[0] for i in blocks])

    return world.rssm.initial(1), functools.partial(advance, jax.device_put(params))
