"""Keeping XLA from fusing two steps on a CPU, where that would work one number at a time."""

import jax


def cpu_barrier(x: jax.Array) -> jax.Array:
    """`x`. On an accelerator a barrier would only add a kernel, so there is none."""
    return jax.lax.platform_dependent(x, cpu=jax.lax.optimization_barrier, default=lambda x: x)
