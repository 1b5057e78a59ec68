"""The environments of `experiments.sac`: true states, or the blocks of a frozen world model."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .. import registry
from ..agents import counter_key
from ..common.seeds import Purpose
from ..config import Config, override
from ..devices.compilation_cache import enable_compilation_cache
from ..envs.device.base import DeviceEnv
from ..envs.device.vector import AsHostEnv
from ..envs.host import MakeEnv, Outcome, Split
from ..envs.host.base import close_all
from ..envs.host.dmc import ForSAC
from ..envs.sources import environment
from ..errors import InputError
from ..method import agent_with_model
from ..method.parts import State
from ..records import Array, ArraySpec, EnvSpec, Params, Transition
from ..storage import RunFolder, checkpoints


class FrozenFeatures:
    """An `Env` whose observation is (h, z) of `blocks`, from the model of the run at `path`."""

    def __init__(
        self, make_env: MakeEnv, path: Path, blocks: tuple[int, ...], parts: list[tuple[Any, ...]]
    ) -> None:
        for part in parts:  # a worker does not know those that came from outside the package
            registry.register(*part)
        self._env = make_env()
        self._start, self._posterior = _load(path, blocks, self._env.spec)
        self._centred = RunFolder(path).stored_spec().centred
        self.reset(0)
        vector = ArraySpec(self._features.shape, "float32")
        self.spec = dataclasses.replace(self._env.spec, observation={"vector": vector})

    def reset(self, seed: int) -> None:
        self._env.reset(seed)
        self._latent, self._seed, self._index = self._start, np.uint32(seed), 0
        self._update(np.zeros(self._env.spec.action_size))

    def step(self, action: np.ndarray) -> Outcome:
        outcome = self._env.step(action)
        if not outcome.diverged:
            self._update(action)
        return outcome

    def observe(self) -> Mapping[str, np.ndarray]:
        return {"vector": np.asarray(self._features)}

    def close(self) -> None:
        close_all([self._env])

    def _update(self, action: np.ndarray) -> None:
        step = self._env.spec.zeros(1)
        step.action[0], seen = action, self._centred(self._env.observe())
        for key, array in step.observation.items():
            array[0] = seen[key]
        self._latent, self._features = self._posterior(self._latent, step, self._seed, self._index)
        self._index += 1


def make(config: Config, scoring: bool, task: Any = None) -> MakeEnv:
    """The frozen run's own environment, seen through its model, or else the task's states."""
    if not config.sac.run:
        return functools.partial(ForSAC, config.task, config.env)
    folder = RunFolder(config.sac.run)
    if (folder.stored_result() or {}).get("updates") != config.sac.updates:
        raise InputError(f"{folder.path} has been trained further since SAC began on its blocks.")
    frozen = override(folder.required_config(), {"eval.footage": config.eval.footage})
    seen: Any = environment(frozen, task=task)
    if isinstance(seen, DeviceEnv):
        seen = Split(*(functools.partial(AsHostEnv, x) for x in (seen, seen.for_evaluation())))
    parts = (seen.training, seen.evaluation) if isinstance(seen, Split) else (seen, seen)
    registry.require(*frozen.parts)
    model = (folder.path, config.sac.blocks, [(*x, registry.load(*x)) for x in frozen.parts])
    return Split(*(functools.partial(FrozenFeatures, x, *model) for x in parts))


@functools.cache  # the environments of a worker share one model
def _load(path: Path, blocks: tuple[int, ...], spec: EnvSpec) -> tuple[State, Callable[..., Any]]:
    """The first state, and the compiled step of the posterior."""
    enable_compilation_cache()
    folder = RunFolder(path)
    folder.check_spec(spec)
    agent = agent_with_model(folder.required_config(), spec)
    params = checkpoints.require(folder, agent).state.agent.in_use.world

    @jax.jit
    def posterior(
        params: Params, latent: State, step: Transition, seed: Array, index: Array
    ) -> Any:
        latent = agent.world.observe_step(
            params, latent, step, counter_key(seed, Purpose.ACT, index)
        )
        return latent, jnp.concatenate([latent.block(block - 1)[0] for block in blocks])

    return agent.world.initial(1), functools.partial(posterior, jax.device_put(params))
