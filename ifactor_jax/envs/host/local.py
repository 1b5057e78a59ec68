"""The environments of one process, which is the main one or a worker."""

import os
import traceback
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...config import EnvConfig
from ...errors import EnvFailure, InputError
from ...records import EnvSpec
from .base import Command, Env, MakeEnv, Outcome, Reset, close_all

ShouldStop = Callable[[], bool]  # whether the run has been told to stop


class Handshake(NamedTuple):
    """What is known of environments once they are made."""

    spec: EnvSpec
    packing: Any  # the `Packing` of a Gymnasium environment, else None
    renderer: str  # what draws a MuJoCo environment's frames, else empty


class Local:
    """`count` environments, behind the methods of `Remote`. Call `handshake` first.

    Attributes:
        seen: each environment's latest observation, as a record of `layout`.
    """

    def __init__(self, make_env: MakeEnv, count: int, config: EnvConfig, name: str) -> None:
        if config.render_gpu >= 0:
            os.environ["MUJOCO_EGL_DEVICE_ID"] = str(config.render_gpu)
        self.count, self._make_env, self._name = count, make_env, name
        self._envs: list[Env] = []

    def handshake(self, should_stop: ShouldStop) -> Handshake:
        """Makes the environments. All but the first are its siblings, if it has any."""
        self._envs.append(first := self._make_env())
        for _ in range(self.count - 1):
            self._envs.append(other := getattr(first, "sibling", self._make_env)())
            check_alike(first.spec, other.spec)
        self.seen = np.zeros(self.count, layout(first.spec))
        renderer = getattr(first, "renderer", "")
        return Handshake(first.spec, getattr(first, "packing", None), renderer)

    def send(self, commands: Sequence[Command]) -> None:
        self._commands = commands

    def answer(self, should_stop: ShouldStop) -> list[Outcome | None]:
        """Gives each environment the command that was sent."""
        try:
            return [self._obey(row, x) for row, x in enumerate(self._commands)]
        except (Exception, SystemExit) as error:
            raise failure_of(self._name, error) from error

    def disconnect(self) -> None:
        close_all(self._envs)

    def join(self, deadline: float) -> None:
        """There is no process to wait for."""

    def _obey(self, row: int, command: Command) -> Outcome | None:
        env, outcome = self._envs[row], Outcome()
        if command is None:
            return None
        if isinstance(command, Reset):
            env.reset(command.seed)
        else:
            outcome = env.step(command)
        if not outcome.diverged:  # else the last sound observation stands
            for key, value in env.observe().items():
                self.seen[key][row] = value
        return outcome


def layout(spec: EnvSpec) -> np.dtype:
    """One observation, with a field for each of its arrays. The vector is not yet rounded."""
    shapes = spec.observation.items()
    return np.dtype([(k, float if k == "vector" else x.dtype, x.shape) for k, x in shapes], True)


def check_alike(spec: EnvSpec, other: EnvSpec) -> None:
    """Refuses copies of an environment that one agent cannot share."""
    if spec != other:
        raise InputError(
            f"Copies of the environment differ. One has {spec.describe()}, and another "
            f"{other.describe()}."
        )


def failure_of(name: str, error: BaseException) -> InputError | EnvFailure:
    """An error that can cross a pipe. A traceback only helps where we do not name the fault."""
    for kind in (InputError, EnvFailure):
        if isinstance(error, kind):
            return kind(str(error))
    return EnvFailure(f"{name} failed:\n{traceback.format_exc()}")
