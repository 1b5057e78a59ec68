"""What the training loop needs of a source of data."""

import collections
import contextlib
import time
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import jax

from ...agents import Carry
from ...envs.host import ShouldStop
from ...records import Params, Transition
from ..evaluation import Evaluation
from ..run import Run


class Timer(collections.Counter):
    """Seconds by phase. With overlap, collecting and learning count the same time."""

    @contextlib.contextmanager
    def __call__(self, phase: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.update({phase: time.perf_counter() - started})


class Driver(Protocol):
    """Feeds the train step: from host environments, device environments, or a dataset."""

    timer: Timer

    def programs(self, runs: Sequence[Run]) -> Iterator[jax.stages.Lowered]:
        """Lowers whatever `advance` would take long to compile."""

    def advance(self, runs: Sequence[Run], should_stop: ShouldStop) -> None:
        """Collects or learns some more, but takes no run past its schedule's `next_stop`."""

    def is_behind(self, run: Run) -> bool:
        """Whether the run owes updates that must come before a log, an evaluation or a save."""
        return False

    def evaluate(self, run: Run, params: Params, should_stop: ShouldStop) -> Evaluation | None:
        """Plays the evaluation episodes. None if it was told to stop, or has no environment."""
        return None

    def overview(self, run: Run) -> Transition | None:
        """The steps [N, ...] that the run's agent is to review. None before there are any."""

    def snapshot(self, run: Run) -> tuple[Carry, Any]:
        """Starts saving the new replay data. Returns a checkpoint's `carry` and `env_state`."""
