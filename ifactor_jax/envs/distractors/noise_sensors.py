"""Sensors that have nothing to do with the task, as arithmetic on NumPy's or JAX's arrays."""

from typing import NamedTuple

import numpy as np

from ...records import Array

_SHORTEST, _LONGEST, _LONGEST_DRIVEN = 3, 500, 50  # time constants, in env steps
_SHARED = 12  # sources that several sensors mix
_DRIVEN_NOISE = 0.5  # what is left of a source's own noise if the action drives it
_LOUD = 0.2  # the share of sensors with a scale from 10 to 1,000


class Sources(NamedTuple):
    """Two low-pass filters in a row, [sources] each. Checkpoints store these fields by name."""

    rough: Array
    smooth: Array


class NoiseSensors:
    """`count` smooth signals, which depend on nothing but their own noise and the actions.

    Every third is driven by the action. Every second mixes a few shared sources, and the others
    read one of their own. All that is fixed by the two sizes. The caller draws the noise.

    Attributes:
        sources: how many there are.
        driven: [count] bool, the sensors that the action moves.
    """

    def __init__(self, count: int, action_size: int) -> None:
        generator = np.random.default_rng([count, action_size])
        index = np.arange(count)
        self.driven, is_mixed = index % 3 == 0, index % 2 == 1
        self._driven = np.concatenate([self.driven[~is_mixed], np.arange(_SHARED) % 3 == 0])
        self.sources = len(self._driven)

        longest = np.where(self._driven, _LONGEST_DRIVEN, _LONGEST)
        steps = _SHORTEST * (longest / _SHORTEST) ** generator.random(self.sources)
        self._keep = np.exp(-1 / steps)
        self._noise = np.where(self._driven, _DRIVEN_NOISE, 1.0)
        directions = _unit_rows(generator.standard_normal((self.sources, action_size)))
        self._push = self._driven[:, None] * directions

        weights = np.zeros((count, self.sources))
        weights[~is_mixed, :-_SHARED] = np.eye(self.sources - _SHARED)
        is_alike = self.driven[is_mixed, None] == self._driven[-_SHARED:]
        # Cubes leave most of a mixture to two or three of its sources.
        weights[is_mixed, -_SHARED:] = is_alike * generator.standard_normal(is_alike.shape) ** 3
        powers = np.where(generator.random((count, 1)) < _LOUD, 2, 0)
        self._mixing = 10 ** generator.uniform(powers - 1, powers + 1) * _unit_rows(weights)

    def start(self, noise: Array) -> Sources:
        """From standard normal noise [2, sources], as if it had long been running at rest."""
        rough, other = self._noise * noise
        return Sources(rough, (rough + self._keep * other) / (1 + self._keep))

    def advance(self, state: Sources, action: Array, noise: Array) -> Sources:
        """One env step, from an action [A] in [-1, 1] and standard normal noise [sources]."""
        force = self._push @ action + self._noise * noise
        rough = self._keep * state.rough + np.sqrt(1 - self._keep**2) * force
        return Sources(rough, self._keep * state.smooth + (1 - self._keep) * rough)

    def read(self, state: Sources) -> Array:
        """The readings [count]."""
        return self._mixing @ state.smooth

    def factors(self, state: Sources) -> dict[str, Array]:
        """The sources that some sensor reads, for scoring."""
        is_read = self._mixing.any(0)
        kinds = {"driven_noise": is_read & self._driven, "free_noise": is_read & ~self._driven}
        return {name: state.smooth[which] for name, which in kinds.items() if which.any()}


def _unit_rows(matrix: np.ndarray) -> np.ndarray:
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)
