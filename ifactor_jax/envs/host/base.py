"""What the workers need of one environment."""

import abc
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ...common.console import warn
from ...config import EnvConfig
from ...records import TRUTH, ArraySpec, EnvSpec


class Reset(NamedTuple):
    """The command to begin an episode."""

    seed: int


Command = Reset | np.ndarray | None  # begin an episode, take an action, or stay as it is


class Outcome(NamedTuple):
    """All that a reset or an agent step gives, but the observation."""

    reward: float = 0.0
    env_steps: int = 0  # simulator steps taken
    is_last: bool = False
    is_terminal: bool = False
    diverged: bool = False  # the simulation became unstable, and the episode was cut
    lost: bool = False  # its worker was replaced, so there was no step and the episode is gone
    success: bool | None = None  # of the episode so far, if the environment says


class Env(Protocol):
    """It may also have the methods `close` and `sibling`, which makes a worker's other copies.

    A resumed run plays an unfinished episode again from its seed and actions, and begins a new one
    if that leads elsewhere.
    """

    @property
    def spec(self) -> EnvSpec: ...

    def reset(self, seed: int) -> None: ...

    def step(self, action: np.ndarray) -> Outcome:
        """Applies an action for one agent step. -1 and 1 stand for the limits in `spec`."""

    def observe(self) -> Mapping[str, np.ndarray]: ...


MakeEnv = Callable[[], Env]  # called in a worker, to which cloudpickle takes it


@dataclasses.dataclass(frozen=True)
class Split:
    """A `MakeEnv` whose evaluation has environments of its own."""

    training: MakeEnv
    evaluation: MakeEnv

    def __call__(self) -> Env:
        return self.training()

    def for_evaluation(self) -> MakeEnv:
        return self.evaluation


class Repeating(abc.ABC):
    """The `step` of an `Env`, with a run's action repeat and time limit, from single env steps."""

    config: EnvConfig
    steps: int  # env steps of the episode so far, which a reset sets to 0

    @abc.abstractmethod
    def env_step(self, action: np.ndarray) -> Outcome: ...

    def step(self, action: np.ndarray) -> Outcome:
        reward, count = 0.0, 0
        while True:
            outcome = self.env_step(action)
            reward, count, self.steps = reward + outcome.reward, count + 1, self.steps + 1
            is_last = outcome.is_last or self.steps == self.config.episode_steps
            if is_last or count == self.config.repeat:
                return outcome._replace(reward=reward, env_steps=count, is_last=is_last)


def close_all(envs: Sequence[Env]) -> None:
    """Closes those environments that have a `close` method."""
    for env in envs:
        try:
            getattr(env, "close", lambda: None)()
        except Exception as error:  # the others must still close, and the run is saved by now
            warn(f"An environment failed to close: {error!r}")


def truth_of(**factors: np.ndarray) -> dict[str, np.ndarray]:
    """True factors, as entries of an observation."""
    return {TRUTH + name: x.astype(np.float32) for name, x in factors.items()}


def shapes_of(observation: Mapping[str, np.ndarray]) -> dict[str, ArraySpec]:
    """The spec of each array of one observation."""
    return {key: ArraySpec(x.shape, x.dtype.name) for key, x in observation.items()}
