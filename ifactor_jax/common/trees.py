"""NumPy's operations on rows, for pytrees of arrays on the host."""

from collections.abc import Iterable
from typing import Any, TypeVar

import jax
import numpy as np

T = TypeVar("T")


def joined(trees: Iterable[T], axis: int = 0) -> T:
    """Pytrees of one structure, concatenated."""
    return jax.tree.map(lambda *xs: np.concatenate(xs, axis), *trees)


def stacked(trees: Iterable[T], axis: int = 0) -> T:
    """The same along a new axis."""
    return jax.tree.map(lambda *xs: np.stack(xs, axis), *trees)


def rows(tree: T, index: Any) -> T:
    """`x[index]` of every array."""
    return jax.tree.map(lambda x: np.asarray(x)[index], tree)
