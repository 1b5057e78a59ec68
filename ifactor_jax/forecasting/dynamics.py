"""The sensors' next change, from the last few steps: a linear map, and a sum of small networks.

All is in standard units, and works on NumPy's arrays as on JAX's. Fitting tries many sizes, which
NumPy need not compile.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from ..records import Array

_LIMIT = 1e4  # standard deviations, so that an unstable forecast stays finite


class Past(NamedTuple):
    """The newest sensors, the action that led to them, the sensors before, and so on."""

    numbers: Any  # [..., P]. They end with the oldest sensors.
    known: Any  # [...]: how many of the first are of this episode


class Net(NamedTuple):
    """Two layers of tanh. The last row of each is its bias."""

    first: Any  # [A + P + 1, W]
    second: Any  # [W + 1, W]
    output: Any  # [W + 1, D]

    def __call__(self, inputs: Array) -> Array:
        tanh = inputs.__array_namespace__().tanh
        return _affine(tanh(_affine(tanh(_affine(inputs, self.first)), self.second)), self.output)


class Dynamics(NamedTuple):
    """Stored files have these fields by name."""

    linear: Any  # [A + P + 1, D], from the next action and the past
    nets: tuple[Net, ...]
    root: Any  # [P, P]: the Cholesky factor of the past's covariance
    inverse: Any  # [P, P]: of that

    @property
    def lags(self) -> int:
        inputs, sensors = self.linear.shape
        return (inputs - 1) // (sensors + inputs - 1 - len(self.root))

    @classmethod
    def mean(cls, members: list[Self]) -> Self:
        """One whose change is the mean of theirs."""
        nets = (x._replace(output=x.output / len(members)) for m in members for x in m.nets)
        linear = np.mean([m.linear for m in members], 0)
        return members[0]._replace(linear=linear, nets=tuple(nets))

    def whole(self, past: Past) -> Array:
        """[..., P]: its numbers, with the likeliest ones for the time before the episode.

        So a linear map that has learned on many lags is as good on a few as one that learned on
        those.
        """
        xp, is_known = past.numbers.__array_namespace__(), self._is_known(past)
        likeliest = (past.numbers * is_known @ self.inverse.T * is_known) @ self.root.T
        return xp.where(is_known, past.numbers, likeliest)

    def next(self, numbers: Array, action: Array) -> Array:
        """The sensors [..., D] after a whole past [..., P] and an action [..., A]."""
        inputs = numbers.__array_namespace__().concat([action, numbers], axis=-1)
        change = _affine(inputs, self.linear) + sum(net(inputs) for net in self.nets)
        return (numbers[..., : change.shape[-1]] + change).clip(-_LIMIT, _LIMIT)

    def roll(self, past: Past, actions: np.ndarray) -> np.ndarray:
        """The sensors [H, B, D] under actions [H, B, A], in NumPy."""
        numbers, sensors = past.numbers if self._is_known(past).all() else self.whole(past), []
        for action in actions:
            sensors.append(self.next(numbers, action))
            numbers = pushed(numbers, action, sensors[-1])
        return np.stack(sensors)

    def _is_known(self, past: Past) -> Array:
        return past.known[..., None] > np.arange(len(self.root))


def pushed(numbers: Array, action: Array, sensors: Array) -> Array:
    """The numbers of a past, one step later."""
    parts = [sensors, action, numbers]
    return numbers.__array_namespace__().concat(parts, axis=-1)[..., : numbers.shape[-1]]


def _affine(x: Array, weights: Array) -> Array:
    return x @ weights[:-1] + weights[-1]
