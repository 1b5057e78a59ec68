"""The process that steps a few environments and writes their observations to shared memory."""

import contextlib
import math
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator, Mapping, Sequence
from multiprocessing.connection import Connection
from multiprocessing.shared_memory import SharedMemory
from typing import Any, NamedTuple

import numpy as np

from ...common.console import Forgiving, warn
from ...config import EnvConfig
from ...errors import InputError
from ...records import ArraySpec, EnvSpec
from .base import Env, MakeEnv, Outcome

CLOSING_SECONDS = 10  # that environments get to close


class Reset(NamedTuple):
    """The command to begin an episode."""

    seed: int


class Failure(NamedTuple):
    """The answer of a worker whose environment raised."""

    message: str
    bad_input: bool

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        """A traceback only helps where the fault is not one that we name."""
        bad_input = isinstance(error, InputError)
        return cls(str(error) if bad_input else traceback.format_exc(), bad_input)


class Handshake(NamedTuple):
    """A worker's first message."""

    spec: EnvSpec
    packing: Any  # the `Packing` of a Gymnasium environment, else None
    renderer: str  # what draws a MuJoCo environment's frames, else empty

    @classmethod
    def of(cls, envs: Sequence[Env]) -> "Handshake":
        env, *others = envs
        for other in others:
            check_alike(env.spec, other.spec)
        return cls(env.spec, getattr(env, "packing", None), getattr(env, "renderer", ""))


Command = Reset | np.ndarray | None  # begin an episode, take an action, or stay as it is
Views = Mapping[str, np.ndarray]  # the observations of one worker, [its environments, ...]


def check_alike(spec: EnvSpec, other: EnvSpec) -> None:
    """Refuses copies of an environment that one agent cannot share."""
    if spec != other:
        raise InputError(
            f"Copies of the environment differ. One has {spec.describe()}, and another "
            f"{other.describe()}."
        )


def shared_view(memory: SharedMemory, count: int, spec: ArraySpec) -> np.ndarray:
    """The shared memory as an array [count, ...]."""
    return np.ndarray((count, *spec.shape), spec.dtype, memory.buf)


def copies(make_env: MakeEnv, count: int) -> Iterator[Env]:
    """The environments of one process. All but the first are its siblings, if it has any."""
    yield (first := make_env())
    make_another = getattr(first, "sibling", make_env)
    yield from (make_another() for _ in range(count - 1))


def serve(pipe: Connection, pickled_make_env: bytes, count: int, config: EnvConfig) -> None:
    """Sends a handshake, attaches to the memory it is given, then answers commands until EOF."""
    parent = os.getppid()
    _set_up_process(config)
    envs: list[Env] = []
    try:
        envs.extend(copies(pickle.loads(pickled_make_env), count))
        pipe.send(Handshake.of(envs))
        memory = {key: SharedMemory(name) for key, name in _next(pipe).items()}
        views = {k: shared_view(memory[k], count, x) for k, x in envs[0].spec.observation.items()}
        pipe.send(None)
        while True:
            commands = _next(pipe)
            # If the parent is killed while a step hangs inside C code, only the kernel can end it.
            signal.alarm(math.ceil(2 * config.timeout) + CLOSING_SECONDS)
            outcomes = step_envs(envs, commands, views)
            signal.alarm(0)
            pipe.send(outcomes)
    except _Disconnected:
        pass
    except Exception as error:
        with contextlib.suppress(ConnectionError):
            pipe.send(Failure.of(error))
    finally:
        close_all(envs)
        if os.getppid() != parent:
            end_group(os.getpid())


def step_envs(
    envs: Sequence[Env], commands: Sequence[Command], views: Views
) -> list[Outcome | None]:
    """Gives each environment its command, and writes the new observations to `views`."""
    outcomes: list[Outcome | None] = [None] * len(envs)
    for row, (env, command) in enumerate(zip(envs, commands, strict=True)):
        if command is None:
            continue
        if isinstance(command, Reset):
            env.reset(command.seed)
        outcomes[row] = outcome = Outcome() if isinstance(command, Reset) else env.step(command)
        if not outcome.diverged:  # else the last sound observation stands
            for key, value in env.observe().items():
                views[key][row] = value
    return outcomes


def close_all(envs: Sequence[Env]) -> None:
    """Closes those environments that have a `close` method."""
    for env in envs:
        try:
            getattr(env, "close", lambda: None)()
        except Exception as error:  # the others must still close, and the run is saved by now
            warn(f"An environment failed to close: {error!r}")


def end_group(worker: int) -> None:
    """Kills that process, and all that it has started."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(worker, signal.SIGKILL)


def choose_renderer(config: EnvConfig) -> None:
    """Chooses the GPU that renders. Call it before the first frame is rendered."""
    if config.render_gpu >= 0:
        os.environ["MUJOCO_EGL_DEVICE_ID"] = str(config.render_gpu)


class _Disconnected(Exception):
    """The parent has closed the pipe. An environment's own EOFError is a failure."""


def _next(pipe: Connection) -> Any:
    try:
        return pipe.recv()
    except (EOFError, ConnectionError):
        raise _Disconnected from None


def _set_up_process(config: EnvConfig) -> None:
    os.setpgid(0, 0)  # so that the processes of its simulators can be ended with it
    # A signal to the whole job is the parent's to handle: it still needs its workers.
    # Unlike SIG_IGN, a handler is not passed on to the programs that an environment starts.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    sys.stdout, sys.stderr = Forgiving(sys.stdout), Forgiving(sys.stderr)
    os.environ["JAX_PLATFORMS"] = "cpu"  # an accelerator belongs to the learner
    if "jax" in sys.modules:
        sys.modules["jax"].config.update("jax_platforms", "cpu")
    choose_renderer(config)
    threading.Thread(target=_die_with_parent, daemon=True).start()


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    time.sleep(CLOSING_SECONDS)
    end_group(os.getpid())
