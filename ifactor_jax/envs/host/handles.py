"""The parent's side of a worker, and a stand-in that needs no process."""

import contextlib
import multiprocessing
import time
from collections.abc import Callable, Sequence
from multiprocessing.shared_memory import SharedMemory
from typing import Any

import cloudpickle
import numpy as np

from ...config import EnvConfig
from ...errors import EnvFailure, InputError
from . import worker
from .base import MakeEnv, Outcome
from .worker import Command, Failure, Handshake

ShouldStop = Callable[[], bool]  # whether the run has been told to stop

_MIN_STARTUP_SECONDS = 300.0  # seconds, however short `env.timeout` is
_WHEN_STOPPING = 10.0


class Remote:
    """A spawned process with `count` environments. Call `handshake` before anything else."""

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

    def handshake(self, should_stop: ShouldStop) -> Handshake:
        patience = max(self._timeout, _MIN_STARTUP_SECONDS)
        handshake = self._receive(patience, should_stop)
        try:
            for key, array in handshake.spec.zeros(self.count).observation.items():
                self._memory[key] = memory = SharedMemory(create=True, size=array.nbytes)
                part = handshake.spec.observation[key]
                self.views[key] = worker.shared_view(memory, self.count, part)
            self.send({key: memory.name for key, memory in self._memory.items()})
            self._receive(patience, should_stop)
        finally:
            # Once nameless, the memory goes with its last process, however that ends.
            for memory in self._memory.values():
                memory.unlink()
        return handshake

    def send(self, message: Any) -> None:
        with contextlib.suppress(OSError):  # `answer` reports a dead worker
            self._pipe.send(message)

    def answer(self, should_stop: ShouldStop) -> list[Outcome | None]:
        return self._receive(self._timeout, should_stop)

    def disconnect(self) -> None:
        self._pipe.close()

    def close(self, deadline: float) -> None:
        """After `disconnect`. At the deadline, on the monotonic clock, the process is killed."""
        self._process.join(0 if self._stuck else max(0, deadline - time.monotonic()))
        assert self._process.pid
        worker.end_group(self._process.pid)
        self._process.kill()  # it may not have its own group yet
        self._process.join()
        self.views = {}
        for memory in self._memory.values():
            memory.close()

    def _receive(self, patience: float, should_stop: ShouldStop) -> Any:
        # Counting polls, unlike a clock, forgives a machine that slept or a job that was suspended.
        waited, poll = 0.0, min(patience, 0.5)
        try:
            while not self._pipe.poll(poll):
                waited += poll
                if not self._process.is_alive():  # its children may hold the pipe open
                    raise EOFError
                if waited >= (min(patience, _WHEN_STOPPING) if should_stop() else patience):
                    self._stuck = True
                    raise EnvFailure(f"{self.name} gave no answer in {waited:g} seconds.")
            reply = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join(2)
            hint = ' A script must train under `if __name__ == "__main__":`.'
            code = self._process.exitcode
            starting = code == 1 and not self.views
            raise EnvFailure(f"{self.name} died with exit code {code}." + hint * starting) from None
        if isinstance(reply, Failure):
            raise _error(self.name, reply)
        return reply


class Local:
    """Environments in this process, behind the methods of `Remote`."""

    def __init__(self, make_env: MakeEnv, count: int, config: EnvConfig, name: str) -> None:
        worker.choose_renderer(config)
        self.count, self.name = count, name
        self._envs = list(worker.copies(make_env, count))
        self.views = dict(self._envs[0].spec.zeros(count).observation)

    def handshake(self, should_stop: ShouldStop) -> Handshake:
        return Handshake.of(self._envs)

    def send(self, message: Sequence[Command]) -> None:
        self._commands = message

    def answer(self, should_stop: ShouldStop) -> list[Outcome | None]:
        try:
            return worker.step_envs(self._envs, self._commands, self.views)
        except (Exception, SystemExit) as error:
            raise _error("The environment", Failure.of(error)) from error

    def disconnect(self) -> None:
        pass

    def close(self, deadline: float) -> None:
        worker.close_all(self._envs)


def _error(name: str, failure: Failure) -> Exception:
    message, bad_input = failure
    return InputError(message) if bad_input else EnvFailure(f"{name} failed:\n{message}")
