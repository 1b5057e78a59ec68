"""A run's newest world model, with episodes to examine it on."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..analysis.states import Model, block_latents
from ..envs.suites import Task, environment
from ..errors import InputError
from ..learner.acting import Weights
from ..learner.agent import Agent, make_agent
from ..learner.state import TrainState, init_state
from ..models.blocks import BlockModel
from ..recordings.recording import Recording
from ..seeds import Purpose, derive
from ..settings.fields import override
from ..settings.schema import Config
from . import checkpoints, placement
from .fresh_episodes import FreshEpisodes
from .latent_files import latent_arrays
from .offline_data import DataRecord, OfflineData, load_data, read_episodes
from .run_folder import RunFolder


class SavedRun(NamedTuple):
    """`fit` and `test` each give one or more recordings, and share no step."""

    model: Model
    untrained: Model  # as it was before its first update
    updates: int
    fit: list[Recording] | FreshEpisodes
    test: list[Recording] | FreshEpisodes


def load_run(
    logdir: Path | str,
    *,
    episodes: int = 0,
    seed: int = 0,
    data: Path | str | None = None,
    make_env: Task = None,
) -> SavedRun:
    """Opens the newest checkpoint.

    Args:
        episodes, seed: of the fresh episodes on each side, for a run that has an environment.
            0 episodes is the usual number. They are played when they are asked for.
        data: where the recordings of an offline run are, if they have moved.
        make_env: the function that a run of `train` was given, or a run's `module:NAME`.
    """
    folder = RunFolder(logdir)
    config = folder.required_config()
    if config.suite == "offline":
        config = override(config, {"offline.data": str(data or config.offline.data)})
        return with_data(config, folder, load_data(config, folder))
    source = environment(config, scoring=True, task=make_env)
    agent = make_agent(config, folder.stored_spec())
    state = checkpoints.require(folder, agent).state
    weights = placement.for_acting(Weights.of(state))
    fit, test = (
        FreshEpisodes(source, agent, weights, episodes, derive(seed, Purpose.ANALYSIS, side))
        for side in range(2)
    )
    return SavedRun(*_models(agent, state), fit, test)


def with_data(config: Config, folder: RunFolder, data: OfflineData) -> SavedRun:
    """`load_run`, for an offline run whose data is at hand."""
    agent = make_agent(config, data.whole.spec)
    models = _models(agent, checkpoints.require(folder, agent).state)
    return SavedRun(*models, [data.training], [data.held_out])


def encode_recordings(logdir: Path | str, data: Path | str) -> dict[str, np.ndarray]:
    """The latents of new recordings under an offline run's model, named as in its latents.npz."""
    folder = RunFolder(logdir)
    config = folder.required_config()
    if config.suite != "offline":
        raise InputError(
            f"encode_recordings needs a run of experiments.offline, not {config.suite}."
        )
    record = DataRecord.read(folder)
    recording = record.units.apply(read_episodes(config, data), str(data))
    spec = dataclasses.replace(recording.spec, can_terminate=record.can_terminate)
    agent = make_agent(config, spec)
    model = _model(agent, checkpoints.require(folder, agent).state)
    return latent_arrays(block_latents(model, recording), recording)


def _models(agent: Agent, state: TrainState) -> tuple[Model, Model, int]:
    return _model(agent, state), _model(agent, init_state(agent)), int(state.updates)


def _model(agent: Agent, state: TrainState) -> Model:
    assert isinstance(agent.world, BlockModel)
    return Model(agent.world, state.world.params)
