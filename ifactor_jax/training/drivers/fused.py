"""The driver of runs whose environments, replay buffers and learner all live on the devices."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from ...envs.host import ShouldStop
from ..run import Run, StepStats
from .fused_step import Collection, compiled
from .online import OnlineDriver


class FusedDriver(OnlineDriver):
    """Its train step is a `FusedStep`, so the host only logs, evaluates and saves."""

    def compile(self, runs: Sequence[Run]) -> jax.stages.Compiled | None:
        return compiled(self.train_step, len(runs)).lower(*self._inputs(runs)).compile()

    def is_behind(self, run: Run) -> bool:
        return self.updates_owed(run) > 0

    def advance(self, runs: Sequence[Run], should_stop: ShouldStop) -> None:
        with self.timer("learn"):
            states, collections, learned = compiled(self.train_step, len(runs))(*self._inputs(runs))
            made_updates, metrics = jax.device_get(learned)
        for run, state, after, own in zip(runs, states, collections, metrics, strict=True):
            collector: Any = self.of(run).collector
            collector.carry, collector.env_state = after.carry, after.env_state
            self.of(run).replay.buffer = after.buffer
            run.record_updates(state, {name: x[made_updates].ravel() for name, x in own.items()})
            run.record_steps(StepStats(*(x.item() for x in jax.device_get(after.stats))))

    def _inputs(self, runs: Sequence[Run]) -> tuple[Any, ...]:
        # Updates that are still owed come first, since a periodic task may be waiting for them.
        until = [x.now if self.is_behind(x) else x.schedule.next_stop(x.now) for x in runs]
        collections = list(map(self._collection, runs))
        return [run.state for run in runs], collections, np.array(until, np.int32)

    def _collection(self, run: Run) -> Collection:
        collector: Any = self.of(run).collector
        buffer = self.of(run).replay.buffer
        now = Collection.of(buffer, collector.carry, collector.env_state, run.now)
        return jax.device_put(now, self.train_step.layout())
