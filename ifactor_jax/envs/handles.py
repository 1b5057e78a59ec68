"""The parent's side of a worker, and a stand-in that needs no process."""

import contextlib
import multiprocessing
import time
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.shared_memory import SharedMemory
from typing import Any

import cloudpickle
import numpy as np

from ..errors import EnvFailure, InputError
from ..settings.environments import EnvConfig
from . import worker
from .base import Env, MakeEnv, Outcome
from .worker import Command, Failure, Greeting

Hurried = Callable[[], bool]  # whether the run has been told to stop

_LEAST_TO_START = 300.0  # seconds, however short `env.timeout` is
_WHEN_HURRIED = 10.0


class Remote:
    """A spawned process with `count` environments. Call `greet` before anything else."""

    def __init__(self, make_env: MakeEnv, count: int, config: EnvConfig, name: str) -> None:
        self.count, self.name, self._timeout = count, name, config.timeout
        self.views: dict[str, np.ndarray] = {}
        self._memory: dict[str, SharedMemory] = {}
        self._stuck = False
        try:
            pickled = cloudpickle.dumps(make_env)
        except Exception as error:  # an object's own __reduce__ may raise anything
            raise InputError(
                f"make_env cannot be sent to a worker: {error}. Create the environment inside it, "
                "or set env.in_process."
            ) from error
        # Forking would copy JAX's threads and any GL context in an unusable state.
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        # A daemon could not start processes of its own, as some simulators do.
        self._process = context.Process(None, worker.serve, name, (theirs, pickled, count, config))
        self._process.start()
        theirs.close()

    def greet(self, hurried: Hurried) -> Greeting:
        patience = max(self._timeout, _LEAST_TO_START)
        greeting = self._receive(patience, hurried)
        try:
            for key, array in greeting.spec.zeros(self.count).observation.items():
                self._memory[key] = memory = SharedMemory(create=True, size=array.nbytes)
                part = greeting.spec.observation[key]
                self.views[key] = worker.shared_view(memory, self.count, part)
            self.send({key: memory.name for key, memory in self._memory.items()})
            self._receive(patience, hurried)
        finally:
            # Once nameless, the memory goes with its last process, however that ends.
            for memory in self._memory.values():
                memory.unlink()
        return greeting

    def send(self, message: Any) -> None:
        with contextlib.suppress(OSError):  # `answer` reports a dead worker
            self._pipe.send(message)

    def answer(self, hurried: Hurried) -> list[Outcome | None]:
        return self._receive(self._timeout, hurried)

    def dismiss(self) -> None:
        self._pipe.close()

    def close(self, deadline: float) -> None:
        """After `dismiss`. At the deadline, on the monotonic clock, the process is killed."""
        self._process.join(0 if self._stuck else max(0, deadline - time.monotonic()))
        assert self._process.pid
        worker.end_group(self._process.pid)
        self._process.kill()  # it may not have its own group yet
        self._process.join()
        self.views = {}
        for memory in self._memory.values():
            memory.close()

    def _receive(self, patience: float, hurried: Hurried) -> Any:
        # Counting polls, unlike a clock, forgives a machine that slept or a job that was suspended.
        waited, poll = 0.0, min(patience, 0.5)
        try:
            while not self._pipe.poll(poll):
                waited += poll
                if not self._process.is_alive():  # its children may hold the pipe open
                    raise EOFError
                if waited >= (min(patience, _WHEN_HURRIED) if hurried() else patience):
                    self._stuck = True
                    raise EnvFailure(f"{self.name} gave no answer in {waited:g} seconds.")
            reply = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join(2)
            hint = ' A script must train under `if __name__ == "__main__":`.'
            code = self._process.exitcode
            starting = code == 1 and not self.views
            raise EnvFailure(f"{self.name} died with exit code {code}." + hint * starting) from None
        if isinstance(reply, Failure) and reply.bad_input:
            raise InputError(reply.message)
        if isinstance(reply, Failure):
            raise EnvFailure(f"{self.name} failed:\n{reply.message}")
        return reply


class Local:
    """Environments in this process, behind the methods of `Remote`."""

    def __init__(self, make_env: MakeEnv, count: int, config: EnvConfig, name: str) -> None:
        worker.choose_renderer(config)
        self.count, self.name = count, name
        self._envs: list[Env] = [make_env() for _ in range(count)]
        self.views = dict(self._envs[0].spec.zeros(count).observation)

    def greet(self, hurried: Hurried) -> Greeting:
        return Greeting.of(self._envs[0])

    def send(self, message: Sequence[Command]) -> None:
        self._commands = message

    def answer(self, hurried: Hurried) -> list[Outcome | None]:
        try:
            return worker.obey(self._envs, self._commands, self.views)
        except Exception as error:
            raise EnvFailure(f"The environment failed:\n{traceback.format_exc()}") from error

    def dismiss(self) -> None:
        pass

    def close(self, deadline: float) -> None:
        worker.close_all(self._envs)
