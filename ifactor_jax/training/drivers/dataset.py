"""The driver of an offline run, which samples a fixed dataset."""

import itertools
from collections.abc import Generator, Iterator, Sequence

import jax
import numpy as np

from ...agents import Carry
from ...config import Config
from ...data.dataset import Dataset
from ...data.replay_buffer import ReplayBuffer, Sampler, holding, unseen
from ...devices.replays import draw_batches, fetched_ahead
from ...devices.train_step import Source
from ...envs.host import ShouldStop
from ...records import Batch, Transition
from ..review import overview
from ..run import Run
from .base import Driver, Timer


class DatasetDriver(Driver):
    """`env_steps` counts the steps replayed."""

    def __init__(
        self, dataset: Dataset, sources: Iterator[Source], train_step: jax.stages.Wrapped
    ) -> None:
        self._dataset = dataset
        self._sources, self._next = sources, next(sources)
        self._train_step, self.timer = train_step, Timer()

    def programs(self, runs: Sequence[Run]) -> Iterator[jax.stages.Lowered]:
        yield self._train_step.lower([runs[0].state], [self._next])

    def advance(self, runs: Sequence[Run], should_stop: ShouldStop) -> None:
        (run,) = runs
        run.record_updates(*self._train_step([run.state], [self._next])[0])
        run.progress.env_steps = run.updates * run.config.train.batch * run.config.train.length
        self._next = next(self._sources)

    def overview(self, run: Run) -> Transition:
        steps = self._dataset.steps.showing(run.agent.reviewed)

        def read(start: int, stop: int) -> Transition:
            return jax.tree.map(lambda x: x[None, start:stop], steps)

        return overview(read, range(len(self._dataset)), 1)

    def snapshot(self, run: Run) -> tuple[Carry, None]:
        return jax.device_get(run.agent.init_carry(run.config.envs)), None


def sources(
    dataset: Dataset, config: Config, first: int, scan_length: int
) -> Generator[Source, None, None]:
    """What each scan samples, from update `first` on. The batches are the same either way."""
    if dataset.streams:
        yield from _from_disk(dataset, config, first, scan_length)
    buffer = _as_buffer(dataset.steps)
    while True:
        yield buffer


def _from_disk(dataset: Dataset, config: Config, first: int, scan_length: int) -> Iterator[Batch]:
    """The buffer holds only the rows' numbers. A thread reads the next scan's rows."""
    large = (dataset.steps.observation, dataset.steps.action)
    numbers = np.arange(len(dataset), dtype=np.int32)
    buffer = _as_buffer(dataset.steps._replace(observation={}, action=numbers))

    def fetch(first: int) -> Batch:
        updates = np.arange(first, first + scan_length, dtype=np.int32)
        batches = draw_batches(Sampler.of(config), buffer, np.uint32(config.seed), updates)
        rows = np.asarray(batches.steps.action)
        observation, action = jax.tree.map(lambda x: np.asarray(x[rows]), large)
        steps = batches.steps._replace(observation=observation, action=action)
        return jax.device_get(batches._replace(steps=steps, is_unseen=jax.vmap(unseen)(steps)))

    return fetched_ahead(fetch, itertools.count(first, scan_length))


def _as_buffer(steps: Transition) -> ReplayBuffer:
    stream = jax.tree.map(lambda x: np.asarray(x)[None], steps)
    return jax.device_put(holding(stream))
