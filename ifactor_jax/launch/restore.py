"""What a run starts from: its checkpoint, another run's weights, a dataset, or nothing."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import NamedTuple

import jax

from ..agents import Agent, TrainState, init_state
from ..common.console import warn
from ..config import Config
from ..data.episodes import keys_of
from ..data.for_replay import load_for_replay
from ..envs.device.base import DeviceEnv
from ..envs.host import VectorEnv
from ..envs.host.spaces import Packing, spaces_of
from ..errors import InputError
from ..records import EnvSpec, Transition
from ..storage import Episode, Progress, RunFolder, checkpoints, replay_files
from ..storage.checkpoints import Checkpoint
from ..storage.replay_format import recorder_of
from ..training.drivers.device_collector import EnvState
from .warm_start import inherited_offset, warm_start


class Restored(NamedTuple):
    """All that was read for one run. Nothing has been compiled or written yet."""

    progress: Progress
    saved: Checkpoint | None = None
    env_state: EnvState | None = None  # a blank one, for a new run on device environments
    prefill: Transition | None = None  # [S, n, ...], from `train.recordings`; not yet centred
    warm_start: TrainState | None = None  # from `train.init_from`
    offset: tuple[float, ...] | None = None  # the vector's, if weights have been trained with one

    def checkpoint(self, agent: Agent, config: Config) -> Checkpoint:
        """The saved checkpoint, or else one that stands for the start of a new run."""
        if self.saved:
            return self.saved
        state = init_state(agent, config.seed)
        if source := self.warm_start:
            weights = agent.warm_start(state.agent, source.agent)
            state = state.replace(agent=weights, inherited=source.inherited + source.updates)
        carry = jax.device_get(agent.init_carry(config.envs))
        return Checkpoint(state, carry, self.progress, self.env_state)

    def replay(self, folder: RunFolder, spec: EnvSpec, streams: int) -> Iterator[Transition]:
        """The replay buffer's contents, in order, as steps [S, n, ...]."""
        if self.prefill is not None:
            yield self.prefill._replace(observation=spec.centred(self.prefill.observation))
        yield from replay_files.read_chunks(folder.replay, self.progress.chunks, spec, streams)


def restore(
    folder: RunFolder, config: Config, agent: Agent, envs: VectorEnv | DeviceEnv
) -> Restored:
    """Reads and checks everything that an online run in `folder` starts from."""
    spec = envs.spec
    folder.check_spec(spec)
    env_state = EnvState.blank(envs, config.envs) if isinstance(envs, DeviceEnv) else None
    check = functools.partial(_check_replay, folder, config, spec)
    if saved := checkpoints.load(folder, agent, env_state, check):
        return Restored(saved.progress, saved, offset=folder.stored_spec().vector_offset)
    folder.check_has_weights()
    progress, prefill = Progress([] if env_state else [Episode() for _ in range(config.envs)]), None
    packing = getattr(envs, "packing", None)
    if config.train.recordings:
        if recorder := recorder_of(config.train.recordings):
            recorder.check_spec(spec)
        spaces = packing or Packing.of(*spaces_of(spec), config.env.image_size)
        keys = keys_of(config.train.recording_keys, config.train.recording_action_keys)
        prefill = load_for_replay(config.train.recordings, spaces, config.envs, keys)
        progress.ticks = progress.recorded_ticks = prefill.reward.shape[1]
    if not config.train.init_from:
        return Restored(progress, None, env_state, prefill)
    offset = inherited_offset(config, packing)
    weights = warm_start(config, dataclasses.replace(spec, vector_offset=offset))
    return Restored(progress, None, env_state, prefill, weights, offset)


def _check_replay(folder: RunFolder, config: Config, spec: EnvSpec, checkpoint: Checkpoint) -> None:
    """Reads every chunk. With `train.salvage`, drops the newest damaged one and all before it."""
    progress = checkpoint.progress
    for index, chunk in reversed(list(enumerate(progress.chunks))):
        try:
            next(replay_files.read_chunks(folder.replay, [chunk], spec, config.envs))
        except InputError as error:
            if progress.ticks - chunk[1] < config.train.length:
                raise
            if not config.train.salvage:
                raise InputError(f"{error}. --train.salvage resumes without it.") from error
            warn(f"{error}. The replay now starts after it, at step {chunk[1]:,}.")
            del progress.chunks[: index + 1]
            return
