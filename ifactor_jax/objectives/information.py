"""The Donsker-Varadhan bound on mutual information, over the valid rows of a batch."""

import chex
import jax
import jax.numpy as jnp


def dv_bound(paired: jax.Array, shuffled: jax.Array, valid: jax.Array) -> jax.Array:
    """mean(paired) - log mean(exp(shuffled)) in nats, or 0 if no row is valid.

    Args:
        paired, shuffled: [N] critic scores of true pairs, and of pairs from different rows.
        valid: [N] bool.
    """
    chex.assert_rank(valid, 1)
    chex.assert_equal_shape([paired, shuffled, valid])
    rows = valid | ~valid.any()  # keeps the unused value, and so the gradient, finite
    log_mean = jax.nn.logsumexp(shuffled.astype(jnp.float32), where=rows) - jnp.log(rows.sum())
    return jnp.where(valid.any(), jnp.mean(paired.astype(jnp.float32), where=rows) - log_mean, 0.0)


def partners(order: jax.Array, valid: jax.Array) -> jax.Array:
    """[N] indices that give each valid row another valid row, and each exactly once.

    Args:
        order: a random permutation of N; a row's partner is the next valid row in it.
    """
    ranked = order[jnp.argsort(~valid[order], stable=True)]
    following = (jnp.arange(len(order)) + 1) % jnp.maximum(valid.sum(), 1)
    return jnp.zeros_like(order).at[ranked].set(ranked[following])


def standardise(x: jax.Array, valid: jax.Array) -> jax.Array:
    """[N] with mean 0 and variance 1 over the valid rows, and 0 in the others."""
    count = jnp.maximum(valid.sum(), 1)
    centred = jnp.where(valid, x - jnp.sum(x, where=valid) / count, 0.0)
    return centred * jax.lax.rsqrt(jnp.square(centred).sum() / count + 1e-8)
