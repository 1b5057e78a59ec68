"""A worker process, from both sides. Commands cross a pipe, and observations shared memory."""

import contextlib
import functools
import math
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Sequence
from multiprocessing.connection import Connection
from multiprocessing.shared_memory import SharedMemory
from typing import Any

import cloudpickle
import numpy as np

from ...common.console import Forgiving
from ...config import EnvConfig
from ...errors import EnvFailure, InputError
from .base import Command, MakeEnv, Outcome
from .local import Handshake, Local, ShouldStop, failure_of, layout

CLOSING_SECONDS = 10  # that environments get to close
_STARTUP_SECONDS = 300.0  # at least, however short `env.timeout` is
_STOPPING_SECONDS = 10.0  # that an answer may take once the run has been told to stop


class Remote:
    """A spawned process with `count` environments. Call `handshake` first."""

    def __init__(self, make_env: MakeEnv, count: int, config: EnvConfig, name: str) -> None:
        self.count, self._timeout = count, config.timeout
        self._has_answered = self._is_stuck = False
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
        self._process = context.Process(None, _serve, name, (theirs, pickled, count, config, name))
        self._process.start()
        theirs.close()

    def handshake(self, should_stop: ShouldStop) -> Handshake:
        patience = max(self._timeout, _STARTUP_SECONDS)
        handshake = self._receive(patience, should_stop)
        record = layout(handshake.spec)
        self._memory = SharedMemory(create=True, size=self.count * record.itemsize)
        try:
            self.send(self._memory)
            self._receive(patience, should_stop)
        finally:  # once nameless, the memory goes with its last process, however that ends
            self._memory.unlink()
        self.seen = np.ndarray(self.count, record, self._memory.buf)
        return handshake

    def send(self, message: Sequence[Command] | SharedMemory) -> None:
        with contextlib.suppress(OSError):  # `answer` reports a dead worker
            self._pipe.send(message)

    def answer(self, should_stop: ShouldStop) -> list[Outcome | None]:
        return self._receive(self._timeout, should_stop)

    def disconnect(self) -> None:
        """Has the worker close its environments, and end."""
        self._pipe.close()

    def join(self, deadline: float) -> None:
        """After `disconnect`. At the deadline, on the monotonic clock, the process is killed."""
        self._process.join(0 if self._is_stuck else max(0, deadline - time.monotonic()))
        assert self._process.pid
        _end_group(self._process.pid)
        self._process.kill()  # it may not have its own group yet
        self._process.join()

    def _receive(self, patience: float, should_stop: ShouldStop) -> Any:
        # Counting polls, unlike a clock, forgives a machine that slept or a job that was suspended.
        name, waited, poll = self._process.name, 0.0, min(patience, 0.5)
        try:
            while not self._pipe.poll(poll):
                waited += poll
                if not self._process.is_alive():  # its children may hold the pipe open
                    raise EOFError
                if waited >= (min(patience, _STOPPING_SECONDS) if should_stop() else patience):
                    self._is_stuck = True
                    raise EnvFailure(f"{name} gave no answer in {waited:g} seconds.")
            reply = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join(2)
            hint = ' A script must train under `if __name__ == "__main__":`.'
            code = self._process.exitcode
            starting = code == 1 and not self._has_answered
            raise EnvFailure(f"{name} died with exit code {code}." + hint * starting) from None
        self._has_answered = True
        if isinstance(reply, Exception):
            raise reply
        return reply


def _serve(pipe: Connection, pickled: bytes, count: int, config: EnvConfig, name: str) -> None:
    """Sends a handshake, attaches to the memory it is given, then answers commands until EOF."""
    parent = os.getppid()
    _set_up_process()
    # Unpickling may import a simulator, so it waits until `Local` has chosen the renderer.
    load = functools.cache(lambda: pickle.loads(pickled))
    envs = Local(lambda: load()(), count, config, name)
    try:
        pipe.send(envs.handshake(lambda: False))
        memory = pipe.recv()
        envs.seen = np.ndarray(count, envs.seen.dtype, memory.buf)
        pipe.send(None)
        while True:
            envs.send(pipe.recv())
            # If the parent is killed while a step hangs inside C code, only the kernel can end it.
            signal.alarm(math.ceil(2 * config.timeout) + CLOSING_SECONDS)
            outcomes = envs.answer(lambda: False)
            signal.alarm(0)
            pipe.send(outcomes)
    except Exception as error:
        with contextlib.suppress(ConnectionError):  # the error is then that the pipe has closed
            pipe.send(failure_of(name, error))
    finally:
        envs.disconnect()
        if os.getppid() != parent:
            _end_group(os.getpid())


def _set_up_process() -> None:
    os.setpgid(0, 0)  # so that the processes of its simulators can be ended with it
    # A signal to the whole job is the parent's to handle: it still needs its workers.
    # Unlike SIG_IGN, a handler is not passed on to the programs that an environment starts.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    sys.stdout, sys.stderr = Forgiving(sys.stdout), Forgiving(sys.stderr)
    os.environ["JAX_PLATFORMS"] = "cpu"  # an accelerator belongs to the learner
    if "jax" in sys.modules:
        sys.modules["jax"].config.update("jax_platforms", "cpu")
    threading.Thread(target=_die_with_parent, daemon=True).start()


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    time.sleep(CLOSING_SECONDS)
    _end_group(os.getpid())


def _end_group(worker: int) -> None:
    """Kills that process, and all that it has started."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(worker, signal.SIGKILL)
