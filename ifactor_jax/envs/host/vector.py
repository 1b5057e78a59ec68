"""Many environments in worker processes, stepped together."""

import atexit
import dataclasses
import itertools
import os
import time
from collections.abc import Sequence
from typing import Self

import numpy as np

from ...common.console import warn
from ...config import EnvConfig
from ...errors import EnvFailure, InputError, RunError
from ...records import Transition
from .base import Command, MakeEnv, Outcome, Reset
from .local import Local, ShouldStop, check_alike
from .worker import CLOSING_SECONDS, Remote

MAX_FAILURES, _WITHIN_STEPS = 3, 1000  # of one worker


def usable_cores() -> int:
    """How many cores this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class VectorEnv:
    """`count` environments, over `config.workers` processes or in this one.

    Attributes:
        latest: each environment's current step, [count, ...]. Before its first reset an
            environment counts as finished.
        restarts: how many workers were replaced after they failed, died or hung.
        should_stop: once it returns true, a worker that does not answer is soon given up.
    """

    def __init__(self, make_env: MakeEnv, count: int, config: EnvConfig) -> None:
        self.count, self.restarts = count, 0
        self.should_stop: ShouldStop = lambda: False
        self._make_env, self._config, self._steps = make_env, config, 0
        workers = 1 if config.in_process else min(count, config.workers or usable_cores())
        edges = [index * count // workers for index in range(workers + 1)]
        self._rows = [slice(*pair) for pair in itertools.pairwise(edges)]
        self._failures: list[list[int]] = [[] for _ in range(workers)]  # the steps of recent ones
        self._workers: list[Remote | Local] = []
        atexit.register(self.close)
        try:
            self._workers.extend(map(self._start, range(workers)))
            handshakes = [x.handshake(self.should_stop) for x in self._workers]
            self.spec, self.packing, self.renderer = handshakes[-1]
            for handshake in handshakes:
                check_alike(self.spec, handshake.spec)
        except BaseException:
            self.close()
            raise
        self.latest = self.spec.finished(count)

    def advance(self, commands: Sequence[Command]) -> list[Outcome | None]:
        """Gives each environment its command, and makes `latest` a new record.

        Every environment of a replaced worker has a `lost` outcome, and needs a reset.
        """
        if not all(np.isfinite(c).all() for c in commands if isinstance(c, np.ndarray)):
            raise RunError("The policy chose an action that is not finite.")
        self._steps += 1
        for worker, rows in zip(self._workers, self._rows, strict=True):
            worker.send(commands[rows])
        outcomes = [x for index in range(len(self._workers)) for x in self._answer(index)]
        observation = {
            key: np.concatenate([worker.seen[key] for worker in self._workers])
            for key in self.spec.observation
        }
        step = Transition(
            self.spec.centred(observation), *(np.copy(field) for field in self.latest[1:])
        )
        for row, (command, outcome) in enumerate(zip(commands, outcomes, strict=True)):
            if outcome is not None:
                step.is_first[row] = isinstance(command, Reset)
                step.action[row] = command if isinstance(command, np.ndarray) else 0.0
                step.reward[row] = outcome.reward
                step.is_last[row], step.is_terminal[row] = outcome.is_last, outcome.is_terminal
        self.latest = step
        return outcomes

    def centre_on(self, offset: Sequence[float]) -> None:
        """From now on, takes `offset` [D] off each vector before that becomes float32."""
        self.spec = dataclasses.replace(self.spec, vector_offset=tuple(offset))

    def try_out(self, with_step: bool) -> tuple[float, ...]:
        """Resets the first environment and steps it once, and refuses one that cannot do that.

        Returns:
            The offset that a Gymnasium environment's vector needs, if any.
        """
        idle = [None] * (self._workers[0].count - 1)
        commands: list[Command] = [Reset(0), np.zeros(self.spec.action_size, np.float32)]
        for attempts_left in reversed(range(1 if self._config.in_process else MAX_FAILURES)):
            try:
                for command in commands[: 1 + with_step]:
                    self._workers[0].send([command, *idle])
                    self._workers[0].answer(self.should_stop)
                break
            except EnvFailure as failure:
                if not attempts_left:
                    raise InputError(f"A first reset and step did not work. {failure}") from failure
            self._restart(0)
        if not self.packing or "vector" not in self.spec.observation:
            return ()
        return self.packing.observations.offset(self._workers[0].seen["vector"][0])

    def close(self) -> None:
        atexit.unregister(self.close)
        workers, self._workers = self._workers, []
        _end(workers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self, index: int) -> Remote | Local:
        kind, rows = Local if self._config.in_process else Remote, self._rows[index]
        name = "The environment" if self._config.in_process else f"Environment worker {index}"
        return kind(self._make_env, rows.stop - rows.start, self._config, name)

    def _answer(self, index: int) -> list[Outcome | None]:
        try:
            return self._workers[index].answer(self.should_stop)
        except (EnvFailure, InputError) as failure:
            self._replace(index, failure)
            return [Outcome(is_last=True, lost=True)] * self._workers[index].count

    def _replace(self, index: int, failure: Exception) -> None:
        """Whatever the cause, it gives up with an `EnvFailure`, after which a run is saved."""
        if self._config.in_process or self.should_stop():
            raise EnvFailure(str(failure)) from failure.__cause__
        recent = [step for step in self._failures[index] if step > self._steps - _WITHIN_STEPS]
        self._failures[index] = [*recent, self._steps]
        if len(self._failures[index]) >= MAX_FAILURES:
            raise EnvFailure(
                f"A worker was lost {MAX_FAILURES} times within {_WITHIN_STEPS:,} steps. {failure}"
            )
        warn(f"{failure}\nIt is being replaced, and its episodes begin anew.")
        self.restarts += 1
        try:
            self._restart(index)
        except (EnvFailure, InputError, OSError) as again:
            self._replace(index, again)

    def _restart(self, index: int) -> None:
        _end([self._workers[index]])
        self._workers[index] = self._start(index)
        check_alike(self.spec, self._workers[index].handshake(self.should_stop).spec)


def _end(workers: Sequence[Remote | Local]) -> None:
    """They close side by side, within one time limit."""
    for worker in workers:
        worker.disconnect()
    deadline = time.monotonic() + CLOSING_SECONDS
    for worker in workers:
        worker.join(deadline)
