"""Many environments in spawned worker processes, stepped together."""

import atexit
import contextlib
import multiprocessing
import os
from collections.abc import Sequence
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from multiprocessing.shared_memory import SharedMemory
from typing import Any, NamedTuple, Self

import numpy as np

from ..errors import InputError, RunError
from ..records import EnvSpec, Transition
from .base import MakeEnv, Outcome
from .worker import Command, Failure, Reset, serve, shared_view


class _Worker(NamedTuple):
    process: BaseProcess
    pipe: Connection
    rows: range


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class VectorEnv:
    """`count` environments over `workers` processes; 0 means one per core.

    Attributes:
        latest: each environment's current step, [count, ...]. Before its first reset an
            environment counts as finished.
    """

    def __init__(
        self, make_env: MakeEnv, count: int, workers: int = 0, timeout: float = 300.0
    ) -> None:
        self.count, self.timeout = count, timeout
        self._workers: list[_Worker] = []
        self._memory: dict[str, SharedMemory] = {}
        atexit.register(self.close)
        try:
            self._spawn(make_env, min(count, workers or usable_cores()))
            self.spec: EnvSpec = [self._receive(worker) for worker in self._workers][-1]
            self.latest = self.spec.finished(count)
            self._share_memory()
        except BaseException:
            self.close()
            raise

    def advance(self, commands: Sequence[Command]) -> list[Outcome | None]:
        """Gives each environment its command, and makes `latest` a new record."""
        if not all(np.isfinite(c).all() for c in commands if isinstance(c, np.ndarray)):
            raise RunError("The policy chose an action that is not finite.")
        outcomes = [
            outcome
            for reply in self._exchange([[commands[i] for i in w.rows] for w in self._workers])
            for outcome in reply
        ]
        observation = {
            key: shared_view(self._memory[key], self.count, part).copy()
            for key, part in self.spec.observation.items()
        }
        step = Transition(observation, *(np.copy(field) for field in self.latest[1:]))
        for row, (command, outcome) in enumerate(zip(commands, outcomes, strict=True)):
            if outcome is not None:
                step.is_first[row] = isinstance(command, Reset)
                step.action[row] = 0.0 if isinstance(command, Reset) else command
                step.reward[row] = outcome.reward
                step.is_last[row], step.is_terminal[row] = outcome.is_last, outcome.is_terminal
        self.latest = step
        return outcomes

    def close(self) -> None:
        atexit.unregister(self.close)
        for worker in self._workers:
            worker.pipe.close()
        for worker in self._workers:
            worker.process.join(2)
            worker.process.kill()
            worker.process.join()
        for memory in self._memory.values():
            memory.close()
        self._workers, self._memory = [], {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _spawn(self, make_env: MakeEnv, workers: int) -> None:
        # Forking would copy JAX's threads and any GL context in an unusable state.
        context = multiprocessing.get_context("spawn")
        for index in range(workers):
            rows = range(index * self.count // workers, (index + 1) * self.count // workers)
            ours, theirs = context.Pipe()
            process = context.Process(
                target=serve,
                args=(theirs, make_env, rows, self.count),
                name=f"Environment worker {index}",
                daemon=True,
            )
            process.start()
            theirs.close()
            self._workers.append(_Worker(process, ours, rows))

    def _share_memory(self) -> None:
        try:
            for key, array in self.latest.observation.items():
                self._memory[key] = SharedMemory(create=True, size=array.nbytes)
            names = {key: memory.name for key, memory in self._memory.items()}
            self._exchange([names] * len(self._workers))
        finally:
            # Once nameless, the memory goes with its last process, however that ends.
            for memory in self._memory.values():
                memory.unlink()

    def _exchange(self, messages: Sequence[Any]) -> list[Any]:
        for worker, message in zip(self._workers, messages, strict=True):
            with contextlib.suppress(ConnectionError):  # `_receive` reports a dead worker
                worker.pipe.send(message)
        return [self._receive(worker) for worker in self._workers]

    def _receive(self, worker: _Worker) -> Any:
        process = worker.process
        try:
            if not worker.pipe.poll(self.timeout):
                raise RunError(f"{process.name} gave no answer in {self.timeout:g} seconds.")
            reply = worker.pipe.recv()
        except (EOFError, ConnectionError):
            process.join(2)
            raise RunError(f"{process.name} died with exit code {process.exitcode}.") from None
        if isinstance(reply, Failure) and reply.bad_input:
            raise InputError(reply.message)
        if isinstance(reply, Failure):
            raise RunError(f"{process.name} failed:\n{reply.message}")
        return reply
