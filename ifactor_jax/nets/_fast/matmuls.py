"""Matmuls that sum in float32, in the forms that a CPU computes fastest."""

import jax
import jax.numpy as jnp

from ..base import cpu_barrier


def contract(left: jax.Array, left_axis: int, right: jax.Array, right_axis: int) -> jax.Array:
    """The float32 product of two matrices over those axes.

    Use it in place of `.T`: on a CPU, XLA multiplies in float32 if a factor was just transposed.
    """
    axes = (((left_axis,), (right_axis,)), ((), ()))
    return jax.lax.dot_general(left, right, axes, preferred_element_type=jnp.float32)


def matmul(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """[..., F] @ [F, G] in the kernel's dtype, summed in float32."""
    rows = x.reshape(-1, x.shape[-1]).astype(kernel.dtype)
    return _matmul(rows, kernel).reshape(*x.shape[:-1], -1)


@jax.custom_vjp
def _matmul(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return contract(x, 1, kernel, 0)


def _forward(x: jax.Array, kernel: jax.Array) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    # A thin float32 matmul is faster with its kernel transposed first, which a scan does once.
    return _matmul(x, kernel), (x, kernel.T if kernel.dtype == jnp.float32 else kernel)


def _backward(saved: tuple[jax.Array, ...], d_y: jax.Array) -> tuple[jax.Array, ...]:
    x, kernel = saved
    d_y = d_y.astype(x.dtype)
    d_x = contract(d_y, 1, kernel, 0 if kernel.dtype == jnp.float32 else 1)
    return d_x.astype(x.dtype), _kernel_gradient(x, d_y).astype(x.dtype)


def _kernel_gradient(x: jax.Array, d_y: jax.Array) -> jax.Array:
    """xᵀ d_y. If one factor is much the thinner, a CPU is twice as fast with it on the left."""
    if x.shape[1] < 4 * d_y.shape[1]:
        return contract(x, 0, d_y, 0)
    return cpu_barrier(contract(d_y, 0, x, 0)).T


_matmul.defvjp(_forward, _backward)
