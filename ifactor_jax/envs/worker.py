"""The process that steps a few environments and writes their observations to shared memory."""

import contextlib
import signal
import traceback
from collections.abc import Mapping
from multiprocessing.connection import Connection
from multiprocessing.shared_memory import SharedMemory
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..records import ArraySpec
from .base import Env, MakeEnv, Outcome


class Reset(NamedTuple):
    seed: int


class Failure(NamedTuple):
    message: str
    bad_input: bool


Command = Reset | np.ndarray | None  # begin an episode, take an action, or stay as it is


def shared_view(memory: SharedMemory, count: int, spec: ArraySpec) -> np.ndarray:
    return np.ndarray((count, *spec.shape), spec.dtype, memory.buf)


def serve(pipe: Connection, make_env: MakeEnv, rows: range, count: int) -> None:
    """Sends the spec, attaches to the memory it is given, then answers commands until EOF."""
    # A signal to the whole process group is the parent's to handle: it still needs its workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        envs = [make_env() for _ in rows]
        spec = envs[0].spec
        pipe.send(spec)
        memory = {key: SharedMemory(name) for key, name in pipe.recv().items()}
        views = {
            key: shared_view(memory[key], count, part) for key, part in spec.observation.items()
        }
        pipe.send(None)
        while True:
            orders = zip(envs, pipe.recv(), rows, strict=True)
            pipe.send([_obey(env, command, views, row) for env, command, row in orders])
    except (EOFError, ConnectionError):
        return
    except Exception as error:
        bad_input = isinstance(error, InputError)
        with contextlib.suppress(ConnectionError):
            pipe.send(Failure(str(error) if bad_input else traceback.format_exc(), bad_input))


def _obey(env: Env, command: Command, views: Mapping[str, np.ndarray], row: int) -> Outcome | None:
    if command is None:
        return None
    if isinstance(command, Reset):
        env.reset(command.seed)
        outcome = Outcome()
    else:
        outcome = env.step(command)
    if not outcome.diverged:  # else the last sound observation stands
        for key, value in env.observe().items():
            views[key][row] = value
    return outcome
