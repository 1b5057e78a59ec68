"""The squared error of a wide linear layer, without ever computing its output.

A patch has eight times as many pixels as the cell that decodes it has channels. With

    |x W - t|² = x (W Wᵀ) xᵀ - 2 x (t Wᵀ)ᵀ + |t|²

only the target t is that wide, and it is read by one matmul each way. The plain form takes three,
and as many passes over the output and its gradient.
"""

from typing import Any

import jax
import jax.numpy as jnp

from .matmuls import matmul


def linear_error(
    cells: jax.Array, kernel: jax.Array, bias: jax.Array, target: jax.Array, dtype: Any
) -> jax.Array:
    """`Ops.linear_error`."""
    inputs = jnp.pad(cells, ((0, 0), (0, 1)), constant_values=1)
    # The terms nearly cancel, so all are computed from the same rounded numbers.
    matrix, target = jnp.vstack([kernel, bias]).astype(dtype), target.astype(dtype)
    cross = matmul(target, -2 * matrix.T)
    gram = _exact_matmul(matrix, matrix.T)
    varying = inputs * (_exact_matmul(inputs, gram) + cross)
    return varying.sum(-1) + jnp.square(target.astype(jnp.float32)).sum(-1)


def _exact_matmul(x: jax.Array, y: jax.Array) -> jax.Array:
    return jnp.dot(x.astype(jnp.float32), y.astype(jnp.float32), precision="highest")
