"""Fitting a run's forecaster once its training has ended."""

from collections.abc import Callable

import jax
import numpy as np

from .. import forecasting
from ..agents import make_agent
from ..common.console import say
from ..common.trees import joined
from ..config import Config
from ..data.dataset import Dataset
from ..devices import hosts
from ..forecasting import Fitted, Series
from ..method import WorldModelAgent
from ..records import EnvSpec
from ..storage import Progress, RunFolder, checkpoints, replay_files
from ..storage.forecaster_file import read_forecaster, write_forecaster

_NEWEST = 200_000  # steps


def series_of(dataset: Dataset) -> Series:
    """Its newest steps. One with no observation of its own is a gap in every sensor."""
    dataset = dataset[-_NEWEST:]
    is_gap = np.zeros(dataset.steps.observation["vector"].shape, bool)
    if dataset.is_gap is not None:
        is_gap |= dataset.is_gap
    if dataset.is_unseen is not None:
        is_gap[dataset.is_unseen] = True
    return Series.of(dataset.steps, is_gap)


def fit_on_dataset(
    config: Config, spec: EnvSpec, folder: RunFolder, training: Dataset
) -> Fitted | None:
    """An offline run's, unless it is up to date."""
    return _up_to_date(config, spec, folder, lambda _: training)


def fit_on_replay(folder: RunFolder) -> Fitted | None:
    """The same for an online run, from its stored replay."""
    if not hosts.is_leader():
        return None
    config, spec = folder.required_config(), folder.stored_spec()

    def replay(progress: Progress) -> Dataset:
        chunks = [x for x in progress.chunks if (progress.ticks - x[1]) * config.envs < _NEWEST]
        read = replay_files.read_chunks(folder.replay, chunks, spec, config.envs)
        steps = joined((x.showing(["vector"]) for x in read), 1)
        newest = slice(-max(_NEWEST // config.envs, 1), None)
        steps.is_first[:, newest][:, 0] = True
        return Dataset(jax.tree.map(lambda x: x[:, newest].reshape(-1, *x.shape[2:]), steps))

    return _up_to_date(config, spec, folder, replay)


def _up_to_date(
    config: Config, spec: EnvSpec, folder: RunFolder, steps: Callable[[Progress], Dataset]
) -> Fitted | None:
    """None for a run with no vector or no world model, or whose steps do not allow one."""
    if "vector" not in spec.observation or not folder.has_checkpoint():
        return None
    if fitted := read_forecaster(folder, number := folder.checkpoint_numbers()[0]):
        return fitted
    if not isinstance(agent := make_agent(config, spec), WorldModelAgent):
        return None
    saved = checkpoints.require(folder, agent)
    if not saved.state.updates:
        return None
    if not forecasting.can_fit(series := series_of(dataset := steps(saved.progress))):
        return None
    say("forecaster", f"fitting it on {len(series.ages):,} steps")
    blocks = np.zeros(series.sensors.shape[1], int)
    for sensor in agent.world.separators[-1].evidence(saved.state.agent.in_use.world).sensors:
        blocks[sensor.entry] = sensor.block - 1
    is_discrete = spec.discrete or bool(dataset.action_values)
    fitted = forecasting.fit(
        series, blocks, is_discrete, config.model.forecast_updates, config.seed
    )
    write_forecaster(folder, fitted, number)
    return fitted
