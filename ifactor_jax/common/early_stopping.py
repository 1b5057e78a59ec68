"""Training several small models side by side, and keeping the best weights of each."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax

_PATIENCE = 4  # rounds
_AVERAGING = 0.02
_OPTIMISER = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(1e-2))


class Descent(NamedTuple):
    """Adam at a steady rate. The running mean of its weights is good at any time."""

    weights: Any
    mean: Any
    optimiser: optax.OptState

    @classmethod
    def of_each(cls, weights: Any) -> Self:
        """From weights [K, ...]."""
        return cls(weights, weights, jax.vmap(_OPTIMISER.init)(weights))

    def after(self, loss: Callable[[Any, Any], jax.Array], batches: Any) -> "Descent":
        """One model's, after a step down `loss(weights, batch)` for each of the batches."""

        def update(state: Descent, batch: Any) -> tuple[Descent, None]:
            gradient = jax.tree.map(jnp.nan_to_num, jax.grad(loss)(state.weights, batch))
            change, optimiser = _OPTIMISER.update(gradient, state.optimiser)
            weights = optax.apply_updates(state.weights, change)
            mean = optax.incremental_update(weights, state.mean, _AVERAGING)
            return Descent(weights, mean, optimiser), None

        return jax.lax.scan(update, self, batches)[0]


def best_of(rounds: Iterator[Any], cost: Callable[[Any], Any], least_gain: float) -> Any:
    """Each model's weights of the least held-out `cost` [K], among `rounds` of weights [K, ...].

    It stops once the last few rounds together have lowered the mean cost by less than `least_gain`.
    """
    best = jax.tree.map(np.array, next(rounds))
    least = [np.asarray(cost(best))]
    for weights in rounds:
        now = np.asarray(cost(weights))
        is_better = now < least[-1]
        for kept, new in zip(jax.tree.leaves(best), jax.tree.leaves(weights), strict=True):
            kept[is_better] = np.asarray(new)[is_better]
        least.append(np.where(is_better, now, least[-1]))
        if len(least) > _PATIENCE and np.mean(least[-1 - _PATIENCE] - least[-1]) < least_gain:
            break
    return best
