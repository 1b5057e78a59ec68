"""What the workers need of one environment."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from ..records import TRUTH, ArraySpec, EnvSpec


class Outcome(NamedTuple):
    """All that a reset or an agent step gives, but the observation."""

    reward: float = 0.0
    env_steps: int = 0  # simulator steps taken
    is_last: bool = False
    is_terminal: bool = False
    diverged: bool = False  # the simulation became unstable, and the episode was cut


class Env(Protocol):
    """An episode must depend on its seed and actions alone: resuming a run plays it again."""

    spec: EnvSpec

    def reset(self, seed: int) -> None: ...

    def step(self, action: np.ndarray) -> Outcome:
        """Applies an action in [-1, 1] for one agent step."""

    def observe(self) -> Mapping[str, np.ndarray]: ...


MakeEnv = Callable[[], Env]  # called in a worker, so it must pickle


@dataclasses.dataclass(frozen=True)
class Split:
    """A `MakeEnv` whose evaluation has environments of its own."""

    training: MakeEnv
    evaluation: MakeEnv

    def __call__(self) -> Env:
        return self.training()

    def for_evaluation(self) -> MakeEnv:
        return self.evaluation


def truth_of(**factors: np.ndarray) -> dict[str, np.ndarray]:
    """True factors, as entries of an observation."""
    return {TRUTH + name: x.astype(np.float32) for name, x in factors.items()}


def shapes_of(observation: Mapping[str, np.ndarray]) -> dict[str, ArraySpec]:
    return {key: ArraySpec(x.shape, x.dtype.name) for key, x in observation.items()}
