"""The mutual information of samples, as a number: how much better x lets us predict y.

Every coordinate is replaced by its normal scores, which no unit, offset or monotone warp changes.
Each of y's is then predicted with x and without, by a linear map, and by a mixture of Gaussians on
top of it. The estimate is the difference of their log-likelihoods on rows that they have not seen.
"""

import warnings
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from ..common.early_stopping import Descent, best_of
from ..common.trees import stacked
from ..errors import InputError
from ..records import Array

_FOLDS, _LEAST_ROWS, _MOST_ROWS = 4, 40, 20_000
_WIDTH, _COMPONENTS = 32, 6
_BATCH, _ROUND, _ROUNDS = 64, 100, 30


class _Problem(NamedTuple):
    """Predicting one coordinate from some columns, with one fold held out."""

    reads: Any  # [C]: 1 for those columns
    target: Any  # []: its place in y
    linear: Any  # [C]
    std: Any  # []: of what the linear map leaves
    fold: Any  # []


def mutual_information(x: Array, y: Array, given: Array | None = None) -> float:
    """I(x; y), or I(x; y | given), in nats. Each is [N, ...] of numbers in any units.

    The rows must be independent draws, or a time series that is long beside its memory. It warns
    where N is too small for the result. It takes some seconds, and cannot be traced.
    """
    from scipy import stats  # which would slow every command's start

    random = np.random.default_rng(0)
    x, y, given = _tables({"x": x, "y": y, "given": given}, random)
    x, y = sorted((x, y), key=lambda table: -table.shape[1])
    if not y.size:
        return 0.0
    count, sizes = len(x), [table.shape[1] for table in (given, x, y)]
    columns = _normal_scores(stats.rankdata(np.hstack([given, x, y]), axis=0))
    # Ties are broken at random, which gives a discrete y a density, and tells nothing of x.
    order = random.permutation(count)
    targets = _normal_scores(stats.rankdata(y[order], "ordinal", axis=0)[order.argsort()])
    folds = np.arange(count) * _FOLDS // count

    def problem(sees_x: bool, target: int, fold: int) -> _Problem:
        reads = np.concatenate([[1] * sizes[0], [sees_x] * sizes[1], np.arange(sizes[2]) < target])
        inputs, own = (columns * reads)[folds != fold], targets[folds != fold, target]
        linear = np.linalg.solve(inputs.T @ inputs + 1e-3 * np.eye(len(reads)), inputs.T @ own)
        variance = np.square(own - inputs @ linear).sum() / max(len(own) - reads.sum(), 1)
        numbers = (reads, linear, np.sqrt(variance + count**-2.0))
        reads, linear, std = (np.asarray(x, np.float32) for x in numbers)
        return _Problem(reads, target, linear, std, fold)

    shape = (2, sizes[2], _FOLDS)
    problems = stacked(problem(bool(a), b, c) for a, b, c in np.ndindex(shape))
    without, with_x = _held_out_costs(problems, columns, targets, random).reshape(shape).mean(2)
    # Each weight that is fitted costs a linear map half a nat over its rows.
    bias = sizes[1] * sizes[2] / 2 / max(np.sum(folds > 0) - sum(sizes), 1)
    estimate = max(0.0, float(np.sum(without - with_x) + bias))
    if bias > 0.1 * max(estimate, 1) or np.max(without - with_x) > np.log(count) / 2:
        warnings.warn(
            f"{count:,} rows are too few for these {sum(sizes)} dimensions, or for so much "
            f"information. The truth may be far from {estimate:.2f} nats.",
            stacklevel=2,
        )
    return estimate


def _tables(arrays: dict[str, Array | None], random: np.random.Generator) -> list[np.ndarray]:
    """[N, columns] each, of at most `_MOST_ROWS` rows, less the columns that never change."""
    tables = {name: np.atleast_1d(x) for name, x in arrays.items() if x is not None}
    for name, table in tables.items():
        if table.dtype.kind not in "biuf" or not np.isfinite(table).all():
            raise InputError(f"mutual_information needs finite numbers, and {name} has others.")
    lengths = {name: len(table) for name, table in tables.items()}
    if len(set(lengths.values())) > 1 or (count := lengths["x"]) < _LEAST_ROWS:
        raise InputError(f"Each needs the same {_LEAST_ROWS} rows or more, not {lengths}.")
    rows = np.sort(random.permutation(count)[:_MOST_ROWS])
    own = (
        np.asarray(tables.get(name, np.zeros(count)))[rows].reshape(len(rows), -1)
        for name in arrays
    )
    return [table[:, (table != table[0]).any(0)].astype(float) for table in own]


def _normal_scores(ranks: np.ndarray) -> np.ndarray:
    scores = special.ndtri(ranks / (len(ranks) + 1))
    return ((scores - scores.mean(0)) / scores.std(0)).astype(np.float32)


def _held_out_costs(
    problems: _Problem, columns: np.ndarray, targets: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """[problems]: the mean of -log p over the held-out fold, less a constant."""
    size, count = len(columns) // _FOLDS, len(problems.fold)
    starts = -(-np.arange(_FOLDS) * len(columns) // _FOLDS)
    held_out = starts[:, None] + np.arange(size)

    def layer(inputs: int, outputs: int, gain: float = 1) -> np.ndarray:
        weights = gain * random.standard_normal((inputs + 1, outputs), np.float32) / inputs**0.5
        return np.stack([weights] * count)

    def rounds() -> Any:
        weights = [layer(columns.shape[1], _WIDTH, 2), layer(_WIDTH, _WIDTH)]
        weights.append(layer(_WIDTH, 3 * _COMPONENTS, 0))
        yield weights  # which is the linear map alone
        weights[-1] = layer(_WIDTH, 3 * _COMPONENTS, 0.3)
        state = Descent.of_each(weights)
        for _ in range(_ROUNDS):
            later = random.integers(size + 1, len(columns), (_ROUND, _BATCH))
            rows = (starts[:, None, None] + later) % len(columns)
            state = _round(state, problems, columns, targets, rows)
            yield state.mean

    def cost(weights: Any) -> np.ndarray:
        return np.asarray(_costs(weights, problems, columns, targets, held_out))

    first = cost(next(rounds()))
    best = cost(best_of(rounds(), cost, least_gain=0.02 * _FOLDS / count))
    # The best of many rounds is a little better by chance alone.
    return np.where(best < first - 3 / size, best, first)


def _cost(weights: Any, problem: _Problem, columns: Any, targets: Any, rows: jax.Array) -> Any:
    hidden = columns[rows] * problem.reads
    error = (targets[rows, problem.target] - hidden @ problem.linear) / problem.std
    for layer in weights[:-1]:
        hidden = jnp.tanh(hidden @ layer[:-1] + layer[-1])
    logits, means, log_stds = jnp.split(hidden @ weights[-1][:-1] + weights[-1][-1], 3, -1)
    log_stds = jnp.maximum(log_stds, -7)
    logs = -jnp.square((error[:, None] - means) * jnp.exp(-log_stds)) / 2 - log_stds
    return jnp.log(problem.std) - jax.nn.logsumexp(logs + jax.nn.log_softmax(logits), -1).mean()


@jax.jit
def _costs(weights: Any, problems: _Problem, columns: Any, targets: Any, rows: jax.Array) -> Any:
    def of_problem(own: tuple[Any, _Problem]) -> Any:
        return _cost(own[0], own[1], columns, targets, rows[own[1].fold])

    return jax.lax.map(of_problem, (weights, problems))


@jax.jit
def _round(states: Descent, problems: _Problem, columns: Any, targets: Any, rows: Any) -> Descent:
    def of_problem(state: Descent, problem: _Problem) -> Descent:
        return state.after(
            lambda x, own: _cost(x, problem, columns, targets, own), rows[problem.fold]
        )

    return jax.vmap(of_problem)(states, problems)
