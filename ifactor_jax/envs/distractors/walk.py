"""The smooth random walk that shakes a camera."""

import math

import numpy as np

REACH, PUSH, PULL, DRAG = 0.075, 0.005, 0.1, math.sqrt(0.9)


class Walk:
    """Pushed at random near its centre, and pulled back from further out."""

    def __init__(self, dimensions: int, generator: np.random.Generator) -> None:
        self._generator = generator
        self.position = generator.normal(0, REACH / math.sqrt(dimensions), dimensions)
        self._velocity = generator.normal(0, PUSH, dimensions)

    def advance(self) -> None:
        if math.hypot(*self.position) >= REACH:
            force = -PULL * self.position
        else:
            force = self._generator.normal(0, PUSH, len(self.position))
        self._velocity = (self._velocity + force / 2) * DRAG
        self.position = self.position + self._velocity / 2
