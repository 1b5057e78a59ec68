"""Weakening one path of a gradient."""

import jax


def scale_gradient(x: jax.Array, factor: jax.Array | float) -> jax.Array:
    """`x`, with its gradient multiplied by `factor`. Unlike optax's, the factor may be traced."""
    fixed = jax.lax.stop_gradient(x)
    return fixed + factor * (x - fixed)
