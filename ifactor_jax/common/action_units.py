"""Actions, between an environment's or a dataset's own units and an agent's."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Self

import numpy as np

from ..records import Array, EnvSpec


@dataclasses.dataclass(frozen=True)
class ActionUnits:
    """An agent's actions are one-hot, or in [-1, 1]. The methods take NumPy's arrays or JAX's.

    Attributes:
        low, high: [A], what -1 and 1 stand for. They are empty for discrete actions.
        choices: the values of each of a discrete action's K numbers. Every combination has an
            entry in the one-hot action, and the last number varies fastest.
    """

    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    choices: tuple[Sequence[int], ...] = ()

    @classmethod
    def of(cls, spec: EnvSpec) -> Self:
        """Those of an environment. If its limits are not known, they are the agent's."""
        if spec.discrete:
            choices = spec.choices or [(0, spec.action_size)]
            return cls(choices=tuple(range(first, first + count) for first, count in choices))
        limits = (-1.0, 1.0) if spec.action_low is None else (spec.action_low, spec.action_high)
        low, high = (np.broadcast_to(np.array(x), spec.action_size).tolist() for x in limits)
        return cls(tuple(low), tuple(high))

    @property
    def width(self) -> int:
        """How many numbers an action has in its own units."""
        return len(self.choices or self.low)

    @property
    def centre(self) -> np.ndarray:
        """[A]: what 0 stands for."""
        return np.add(self.high, self.low) / 2

    @property
    def reach(self) -> np.ndarray:
        """[A]: what 1 adds to that."""
        return np.subtract(self.high, self.low) / 2

    def limits(self, dtype: Array = np.float32) -> tuple[np.ndarray, np.ndarray]:
        """The nearest numbers of that type that are not outside them, where there are any."""
        low, high = np.array([self.low, self.high], dtype)
        low = np.where(low < np.array(self.low), np.nextafter(low, high), low)
        return low, np.where(high > np.array(self.high), np.nextafter(high, low), high)

    def to_agent(self, actions: Array) -> Array:
        """[..., width] -> [..., A]. A discrete action that is no choice has no entry of 1."""
        if self.choices:
            return (actions[..., None, :] == self._combinations()).all(-1).astype(np.float32)
        return (actions - self.centre) / np.where(self.reach > 0, self.reach, 1)

    def to_own(self, actions: Array) -> Array:
        """[..., A] -> [..., width], inside the limits. A lone choice has no last axis."""
        if self.choices:
            chosen = actions.__array_namespace__().asarray(self._combinations())[actions.argmax(-1)]
            return chosen if self.width > 1 else chosen[..., 0]
        scaled = (self.centre + self.reach * actions).astype(actions.dtype)
        return scaled.clip(*self.limits(actions.dtype))

    def describe(self) -> str:
        """The limits or the choices in words, for a message."""
        if self.choices:
            return " x ".join(map(str, self.choices))
        return ", ".join(map("[{:g}, {:g}]".format, self.low, self.high))

    def _combinations(self) -> np.ndarray:
        """[A, K]"""
        return np.array(list(itertools.product(*self.choices)))
