"""The paper's finite worlds: each state is one element of a product of small groups."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg

from .transitions import Transitions

_SIDE, _RADIUS, _PLACES = 64, 8, 5
COIL_TURNS = {"coil2": (7, 5), "coil3": (5, 5, 3)}


class Factor(NamedTuple):
    """One group of a direct product, and how its actions act."""

    moves: dict[str, np.ndarray]  # by action: the next value, for each value
    matrices: list[np.ndarray]  # by action: its smallest faithful representation


class World(NamedTuple):
    """The transitions to learn from, and any ground truth, for scoring and supervision."""

    transitions: Transitions
    labels: np.ndarray | None = None  # [S, K]: each factor's value in each row; -1 if unknown
    matrices: np.ndarray | None = None  # [A, d, d]
    changed: Transitions | None = None  # the same scenes, under dynamics with causal edges


def flatland(permuted: bool = False, gated: bool = False) -> World:
    """A disc on a 5 x 5 torus. In the gated world, moves along x are reversed while it is red."""
    colours = (_permutations(3) + 1) * 85 if permuted else 255 * np.eye(3)
    centres = _RADIUS + (_SIDE - 2 * _RADIUS - 1) * np.arange(_PLACES) // (_PLACES - 1)
    rows, columns = np.indices((_SIDE, _SIDE))

    def draw(x: int, y: int, colour: int) -> np.ndarray:
        disc = np.hypot(columns - centres[x], rows - centres[y]) <= _RADIUS
        return (disc[..., None] * colours[colour]).astype(np.uint8)

    last = symmetric("colour", 3) if permuted else cyclic("colour", 3)
    world = product([cyclic("x", _PLACES), cyclic("y", _PLACES), last], draw)
    if not gated:
        return world
    free, red = world.transitions, np.s_[:: len(colours)]  # the colour counts fastest
    successors = free.after.reshape(len(free.table), -1).copy()
    successors[red, :2] = successors[red, 1::-1]
    return world._replace(changed=Transitions.of_successors(free.table, successors, free.names))


def coil(views: np.ndarray, turns: Sequence[int]) -> World:
    """Objects in a row, from their `views` [objects, V, H, W, 3].

    An action turns an object wherever it stands. Were it to turn a slot, it would not commute
    with the swaps.
    """
    orders, count = _permutations(len(turns)), views.shape[1]

    def draw(*state: int) -> np.ndarray:
        return np.hstack([views[i, round(count * state[i] / turns[i])] for i in orders[state[-1]]])

    factors = [cyclic(f"object {i + 1}", n) for i, n in enumerate(turns)]
    return product([*factors, symmetric("order", len(turns))], draw)


def cyclic(name: str, n: int) -> Factor:
    """The group Z_n, with one action in each direction."""
    cos, sin = np.cos(2 * np.pi / n), np.sin(2 * np.pi / n)
    turn = np.array([[cos, -sin], [sin, cos]])
    moves = {f"{name} {step:+}": (np.arange(n) + step) % n for step in (1, -1)}
    return Factor(moves, [turn, turn.T])


def symmetric(name: str, n: int) -> Factor:
    """Every permutation a but the identity takes p to p[a]."""
    values, plane = _permutations(n), scipy.linalg.null_space(np.ones((1, n)))
    moves = {
        f"{name} {''.join(map(str, a + 1))}": (values[:, None, a] == values).all(-1).argmax(1)
        for a in values[1:]
    }
    return Factor(moves, [plane.T @ np.eye(n)[a] @ plane for a in values[1:]])


def product(factors: Sequence[Factor], draw: Callable[..., np.ndarray]) -> World:
    """`draw` takes each factor's value."""
    sizes = [len(next(iter(factor.moves.values()))) for factor in factors]
    labels = np.indices(sizes).reshape(len(sizes), -1).T
    identities = [np.eye(len(factor.matrices[0])) for factor in factors]
    successors, matrices = {}, []
    for k, factor in enumerate(factors):
        for (name, move), matrix in zip(factor.moves.items(), factor.matrices, strict=True):
            moved = labels.copy()
            moved[:, k] = move[labels[:, k]]
            successors[name] = np.ravel_multi_index(tuple(moved.T), sizes)
            matrices.append(scipy.linalg.block_diag(*identities[:k], matrix, *identities[k + 1 :]))
    table = np.stack([draw(*state) for state in labels])
    after = np.stack(list(successors.values()), 1)
    return World(Transitions.of_successors(table, after, [*successors]), labels, np.stack(matrices))


def _permutations(n: int) -> np.ndarray:
    return np.array(list(itertools.permutations(range(n))))
