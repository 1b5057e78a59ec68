"""Returns of imagined and of stored steps. A step's return includes its own reward."""

import math

import chex
import jax
import jax.numpy as jnp

# A stored return counts as known once the missing future has at most this weight.
_UNKNOWN_WEIGHT = 0.05


def lambda_returns(
    reward: jax.Array, value: jax.Array, discount: jax.Array, lambda_: float
) -> jax.Array:
    """G_t = r_t + discount_t ((1 - lambda) v_{t+1} + lambda G_{t+1}), from G_H = v_H.

    The inputs are [H, ...], with a discount of 0 at a terminal state. Returns G_1 .. G_{H-1}.
    This is equation 7 of docs/method.md.
    """
    chex.assert_equal_shape([reward, value, discount])

    def step(later: jax.Array, now: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        r, next_value, gamma = now
        result = r + gamma * ((1 - lambda_) * next_value + lambda_ * later)
        return result, result

    steps = (reward[:-1], value[1:], discount[:-1])
    return jax.lax.scan(step, value[-1], steps, reverse=True, unroll=16)[1]


def look_ahead(discount: float) -> int:
    """How many later steps make a stored return known."""
    return math.ceil(math.log(_UNKNOWN_WEIGHT) / math.log(discount)) if discount else 0


def stored_returns(
    reward: jax.Array,
    is_last: jax.Array,
    stored: jax.Array,
    discount: float,
    length: int,
    is_terminal: jax.Array | None = None,
) -> tuple[jax.Array, jax.Array]:
    """R_t = r_t + discount r_{t+1} + ... to the episode's end, and whether it is known.

    Args:
        reward, is_last: [L, B], a sequence of `length` steps and its look-ahead.
        stored: [L, B] bool, False from where the replay ends.
        is_terminal: [L, B] bool. If it is given, an episode that ends otherwise is only cut off,
            so the returns before that end are not known. If that leaves none, as in short
            episodes, they are completed as if the mean reward went on.

    Returns:
        Two arrays [length, B].
    """
    chex.assert_equal_shape([reward, is_last, stored])
    ends = is_last & stored
    episode = jnp.cumsum(ends, 0) - ends
    lag = jnp.arange(len(reward)) - jnp.arange(length)[:, None]  # [length, L]
    weight = jnp.where(lag >= 0, discount ** jnp.maximum(lag, 0), 0.0)
    counted = (episode[:length, None] == episode) & stored  # [length, L, B]
    returns = jnp.sum(jnp.where(counted, weight[..., None] * reward, 0.0), 1)
    finished = jnp.any(counted & (is_last if is_terminal is None else is_terminal), 1)
    later_steps = jnp.sum(counted & (lag > 0)[..., None], 1)
    known = finished | (later_steps >= look_ahead(discount))
    completed = jnp.any(counted & is_last, 1) & ~known.any()
    counted_weight = jnp.where(completed, 1 - discount ** (later_steps + 1), 1.0)
    return returns / counted_weight, known | completed
