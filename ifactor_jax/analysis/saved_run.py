"""A run's newest world model, with episodes to examine it on."""

from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from ..agents import TrainState, init_state
from ..common.seeds import Purpose, derive
from ..config import Config, override
from ..data.dataset import Dataset
from ..envs.device.base import DeviceEnv
from ..envs.host.from_gym import Task
from ..envs.sources import environment
from ..errors import InputError
from ..launch.offline_data import DataRecord, OfflineData, load_data, read_episodes
from ..method import WorldModelAgent, agent_with_model
from ..storage import RunFolder, checkpoints
from ..storage.latent_files import latent_arrays
from .forecasts import Labelled
from .fresh_episodes import FreshEpisodes
from .states import Model, block_latents

_MAX_STREAMED = 100_000  # the last steps of each part of a dataset on disk, which are analysed


class SavedRun(NamedTuple):
    """`fit` and `test` each give one or more datasets, and share no step."""

    model: Model
    untrained: Model  # as it was before it saw any data
    updates: int
    fit: list[Dataset] | FreshEpisodes
    test: list[Dataset] | FreshEpisodes
    forecaster: Labelled | None = None


def load_run(
    logdir: Path | str,
    *,
    episodes: int = 0,
    seed: int = 0,
    data: Path | str | None = None,
    make_env: Task | DeviceEnv = None,
) -> SavedRun:
    """Opens the newest checkpoint.

    Args:
        episodes, seed: of the new episodes in `fit` and in `test`, for a run that has an
            environment. 0 episodes is the usual number. They are played when they are asked for.
        data: where the dataset of an offline run is, if it has moved.
        make_env: what a run of `train` was given, or a run's `module:NAME`.
    """
    folder = RunFolder(logdir)
    config = folder.required_config()
    if not config.is_online:
        config = override(config, {"offline.data": str(data or config.offline.data)})
        return with_data(config, folder, load_data(config, folder))
    agent = agent_with_model(config, folder.stored_spec())
    source = environment(config, scoring=True, task=make_env)
    state = checkpoints.require(folder, agent).state
    params = jax.device_put(agent.policy_params(state.agent))
    fit, test = (
        FreshEpisodes(source, config, agent, params, episodes, derive(seed, Purpose.ANALYSIS, part))
        for part in range(2)
    )
    return SavedRun(*_models(agent, state), fit, test, Labelled.of(folder))


def with_data(config: Config, folder: RunFolder, data: OfflineData) -> SavedRun:
    """`load_run`, for an offline run whose dataset is already loaded."""
    agent = agent_with_model(config, data.record.spec(config))
    models = _models(agent, checkpoints.require(folder, agent).state)
    fit, test = (x[-_MAX_STREAMED:] if x.streams else x for x in (data.training, data.held_out))
    return SavedRun(*models, [fit], [test], Labelled.of(folder))


def encode_recordings(logdir: Path | str, data: Path | str) -> dict[str, np.ndarray]:
    """The latents [N, F] of a new dataset under an offline run's model, as in its latents.npz."""
    folder = RunFolder(logdir)
    config = folder.required_config()
    if config.is_online:
        raise InputError(
            f"encode_recordings needs a run of experiments.offline, not {config.suite}."
        )
    record = DataRecord.read(folder)
    dataset = record.units.apply(read_episodes(config, data, record), str(data))
    spec = record.spec(config)
    if dataset.spec.observation != spec.observation:
        raise InputError(f"{data} has {dataset.spec.describe()}, and the run {spec.describe()}.")
    agent = agent_with_model(config, spec)
    model = Model(agent.world, checkpoints.require(folder, agent).state.agent.in_use.world)
    return latent_arrays(block_latents(model, dataset), dataset)


def _models(agent: WorldModelAgent, state: TrainState) -> tuple[Model, Model, int]:
    first = init_state(agent, int(state.seed))
    trained, untrained = (Model(agent.world, x.agent.in_use.world) for x in (state, first))
    return trained, untrained, int(state.updates)
