"""The training loop: collect, learn, or both at once, then whatever the counters say is due."""

import collections
import contextlib
import dataclasses
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import jax
from tqdm import tqdm

from ..errors import EnvFailure
from . import hosts
from .bars import progress_bar
from .collector import Stretch
from .placement import Placement
from .run import Run
from .signals import DeferredSignals, Interrupted
from .writer import Writer


@dataclasses.dataclass
class Loop:
    """Drives one run for each seed. They share every scan, and nothing else.

    Attributes:
        seconds: spent in each phase. With overlap, collecting and learning count the same time.
    """

    runs: Sequence[Run]
    train_step: jax.stages.Wrapped
    placement: Placement
    writer: Writer

    def __post_init__(self) -> None:
        self.seconds: dict[str, float] = collections.defaultdict(float)
        self._signals = DeferredSignals()
        self._active = list(self.runs)

    def run(self) -> None:
        """Trains to the budget. A signal, or an environment that fails, saves before it raises."""
        if self.runs[0].config.steps >= self.runs[0].config.train.prefill:
            self._compile()  # now, while a signal can still end the process at no cost
        with self._signals, self._progress_bar() as bar:
            try:
                while self._active:
                    self.turn()
                    self._show(bar)
            except (Interrupted, EnvFailure) as error:
                if isinstance(error, EnvFailure) and hosts.count() > 1:
                    raise  # the other hosts are not at a point of rest
                for run in self._active:
                    run.save()
                self.writer.wait()
                self._signals.check()  # a cluster's signal may be what ended the environment
                raise
            self.writer.wait()  # a first signal now must not cost the last checkpoint

    def turn(self) -> None:
        """Takes the runs from one point of rest to the next.

        A scan runs once every run owes one, and a run that owes one waits for it. So a run takes
        the same steps in the same order with or without the others.
        """
        if number := self._signal():
            raise Interrupted(number)
        self.writer.check()
        self._active = [run for run in self._active if not self._tend(run)]
        if self._active and not self._hurried():
            self._advance()

    def _compile(self) -> None:
        first = range(0, self.placement.scan_length, self.placement.scan_length)
        sources = tuple(next(run.replay.sources(first)) for run in self.runs)
        self.train_step.lower([run.state for run in self.runs], sources).compile()

    def _advance(self) -> None:
        scans = min(map(self._scans_owed, self._active))
        # Overlap may put off one round of updates, and no more.
        lag = self.runs[0].config.train.round_updates // self.placement.scan_length
        lag = lag if self.placement.overlap else 0
        if scans > lag:
            self._learn(scans - lag)
            return
        runs = [r for r in self._active if self._scans_owed(r) == scans and not r.has_all_steps]
        stretches = self._collect_while_learning(runs, scans)
        failure = next((x.failure for x in stretches if x.failure), None)
        if failure and hosts.count() > 1:
            raise failure
        for run, stretch in zip(runs, stretches, strict=True):
            with self._timing("store"):
                run.collected(stretch)
        if failure:
            raise failure

    def _collect_while_learning(self, runs: Sequence[Run], scans: int) -> list[Stretch]:
        with self._timing("store"):
            weights = [run.weights() for run in runs]  # before the scans consume them
        # On a GPU the caller's thread launches a scan's kernels, so learning needs its own.
        with ThreadPoolExecutor(1 + len(runs)) as threads:
            learning = threads.submit(self._learn, scans)
            with self._timing("collect"):
                jobs = [(run, own, self._hurried) for run, own in zip(runs, weights, strict=True)]
                others = [threads.submit(Run.collect, *job) for job in jobs[1:]]
                # An environment in this process is stepped by the thread that made it.
                stretches = [Run.collect(*job) for job in jobs[:1]] + [x.result() for x in others]
            learning.result()
        return stretches

    def _learn(self, scans: int) -> None:
        if not scans:
            return
        runs, length = self._active, self.placement.scan_length
        feeds = [
            r.replay.sources(range(r.updates, r.updates + scans * length, length)) for r in runs
        ]
        with self._timing("learn"):
            for sources in zip(*feeds, strict=True):
                results = self.train_step([run.state for run in runs], sources)
                for run, (state, metrics) in zip(runs, results, strict=True):
                    run.learned(state, metrics)
                if self._signal():
                    break

    def _tend(self, run: Run) -> bool:
        """Logs, evaluates and saves if that is due. Returns whether the run is complete."""
        if self._scans_owed(run) and (run.has_all_steps or not self.placement.overlap):
            return False
        if run.losses_due():
            with self._timing("log"):
                run.log_losses()
        if run.evaluation_due():
            with self._timing("evaluate"):
                run.evaluate(self._hurried)
            if run.evaluation_due():
                return False
        if run.save_due():
            with self._timing("save"):
                run.save()
        return run.has_all_steps

    def _scans_owed(self, run: Run) -> int:
        return run.updates_owed // self.placement.scan_length

    def _hurried(self) -> bool:
        """One host of several cannot stop alone."""
        return bool(self._signals.received) and hosts.count() == 1

    def _signal(self) -> int:
        """The number of a signal that any host has received, or 0."""
        return max(hosts.gather(self._signals.received))

    @contextlib.contextmanager
    def _timing(self, phase: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[phase] += time.perf_counter() - started

    def _progress_bar(self) -> tqdm:
        total = sum(max(run.config.steps, run.progress.env_steps) for run in self.runs)
        done = sum(run.progress.env_steps for run in self.runs)
        return progress_bar(total, done, " steps", hosts.is_leader())

    def _show(self, bar: tqdm) -> None:
        returns = {
            name: "/".join(f"{run.latest[name]:.0f}" for run in self.runs if name in run.latest)
            for name in self.runs[0].latest
        }
        bar.set_postfix(returns, refresh=False)
        bar.update(min(sum(run.progress.env_steps for run in self.runs), bar.total) - bar.n)
