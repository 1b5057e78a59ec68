"""The driver in which the host steps the environments, between or during scans of updates."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import jax

from ...common.trees import stacked
from ...devices import hosts
from ...devices.placement import copied
from ...envs.host import ShouldStop
from ...records import Params
from .. import schedule
from ..run import Run, StepStats
from .host_collector import Rollout
from .online import OnlineDriver


class HostDriver(OnlineDriver):
    """A scan runs once every run owes one, and a run that owes one waits for it.

    So a run takes the same steps, in the same order, with or without the other seeds.
    """

    def compile(self, runs: Sequence[Run]) -> jax.stages.Compiled | None:
        if runs[0].config.steps < runs[0].config.train.prefill:
            return None
        first = range(0, self.placement.scan_length, self.placement.scan_length)
        sources = tuple(next(self.of(run).replay.sources(first)) for run in runs)
        return self.train_step.lower([run.state for run in runs], sources).compile()

    def is_behind(self, run: Run) -> bool:
        return self._scans_owed(run) > 0 and (run.at_budget or not self.placement.overlap)

    def advance(self, runs: Sequence[Run], should_stop: ShouldStop) -> None:
        scans = min(map(self._scans_owed, runs))
        # Overlap may put off one round of updates, and no more.
        per_round = runs[0].config.train.round_updates // self.placement.scan_length
        lag = per_round if self.placement.overlap else 0
        if scans > lag:
            self.learn(runs, scans - lag, should_stop)
            return
        collecting = [run for run in runs if self._scans_owed(run) == scans and not run.at_budget]
        params = [run.policy_params() for run in collecting]
        if scans:  # they consume the parameters while the policy still acts
            params = copied(params)
        jobs = [(run, own, should_stop) for run, own in zip(collecting, params, strict=True)]
        # On a GPU the caller's thread launches a scan's kernels, so learning needs its own.
        with ThreadPoolExecutor(1 + len(jobs)) as threads:
            learning = threads.submit(self.learn, runs, scans, should_stop)
            with self.timer("collect"):
                others = [threads.submit(self.collect, *job) for job in jobs[1:]]
                # An environment in this process is stepped by the thread that made it.
                rollouts = [self.collect(*job) for job in jobs[:1]] + [x.result() for x in others]
            learning.result()
        failure = next((rollout.failure for rollout in rollouts if rollout.failure), None)
        if not failure or hosts.count() == 1:  # storing needs all hosts, and one has failed
            for run, rollout in zip(collecting, rollouts, strict=True):
                with self.timer("store"):
                    self._store(run, rollout)
        if failure:
            raise failure

    def collect(self, run: Run, params: Params, should_stop: ShouldStop) -> Rollout:
        """Steps the environments up to the first vector step at which anything can be due."""
        now, first = run.progress.env_steps, run.progress.ticks
        length = schedule.rollout_length(run.config, now, first, run.schedule.next_stop(now))
        randomly = schedule.acts_randomly(run.config, now, run.inherited)
        indices = range(first, first + length)
        return self.of(run).collector.collect(params, indices, randomly, should_stop)

    def learn(self, runs: Sequence[Run], scans: int, should_stop: ShouldStop) -> None:
        """Makes that many scans of updates, for all runs at once."""
        if not scans:
            return
        length = self.placement.scan_length
        with self.timer("learn"):
            for run in runs:
                self.of(run).replay.prepare(run.agent.policy_params(run.state.agent))
        feeds = [
            self.of(run).replay.sources(range(run.updates, run.updates + scans * length, length))
            for run in runs
        ]
        with self.timer("learn"):
            for sources in zip(*feeds, strict=True):
                results = self.train_step([run.state for run in runs], sources)
                for run, (state, metrics) in zip(runs, results, strict=True):
                    run.record_updates(state, metrics)
                if should_stop():
                    break

    def _store(self, run: Run, rollout: Rollout) -> None:
        if rollout.steps:
            self.of(run).replay.append(stacked(rollout.steps, 1))
        for by_host in zip(*hosts.gather(rollout.stats), strict=True):
            total = StepStats(*map(sum, zip(*by_host, strict=True)))
            run.record_steps(total._replace(vector_steps=1))

    def _scans_owed(self, run: Run) -> int:
        return self.updates_owed(run) // self.placement.scan_length
