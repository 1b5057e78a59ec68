"""The gradients of convolutions as matmuls, for a CPU.

The matmuls work on patches, which are K² / stride² times the size of their map, so give them a few
frames at a time. Patches are never kept for the backward pass. Their maps are float32, and only
their factors take the kernel's dtype, since multiplying is all that a CPU does fast in bfloat16.

A convolution, its transpose and its kernel's gradient are three contractions of the same
three arrays, and the gradients of each are the other two.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jax.ad_checkpoint import checkpoint_name

from ..convolutions import by_matmul, filtered, patches_of, rows_of, transposed_by_matmul
from .chunks import KEPT
from .matmuls import contract


def convolve(fine: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """`Ops.convolve`."""
    coarse = _convolve(fine, kernel, stride)
    # A first layer makes many channels of a few. Its map is the largest and the cheapest.
    is_first = coarse.shape[-1] > 2 * fine.shape[-1]
    return coarse if is_first else checkpoint_name(coarse, KEPT)


def convolve_transposed(coarse: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """`Ops.convolve_transposed`."""
    return checkpoint_name(_transposed(coarse, kernel, stride), KEPT)


_convolve = jax.custom_vjp(by_matmul, nondiff_argnums=(2,))
_transposed = jax.custom_vjp(transposed_by_matmul, nondiff_argnums=(2,))


def _kernel_gradient(patches: jax.Array, coarse: jax.Array, kernel: jax.Array) -> jax.Array:
    gradient = contract(rows_of(coarse).astype(kernel.dtype), 0, rows_of(patches), 0)
    # The barrier keeps XLA from swapping the factors, which would halve the matmul's speed.
    return lax.optimization_barrier(gradient).T.reshape(kernel.shape).astype(kernel.dtype)


def _convolve_backward(
    stride: int, inputs: tuple[jax.Array, jax.Array], coarse: jax.Array
) -> tuple[jax.Array, jax.Array]:
    fine, kernel = inputs
    reached = _transposed(coarse, kernel, stride)
    unread = [(0, full - part) for full, part in zip(fine.shape, reached.shape, strict=True)]
    patches = patches_of(fine, kernel, stride)
    return jnp.pad(reached, unread), _kernel_gradient(patches, coarse, kernel)


def _transposed_backward(
    stride: int, inputs: tuple[jax.Array, jax.Array], fine: jax.Array
) -> tuple[jax.Array, jax.Array]:
    coarse, kernel = inputs
    patches = patches_of(fine, kernel, stride)
    return filtered(patches, kernel), _kernel_gradient(patches, coarse, kernel)


_convolve.defvjp(lambda x, w, s: (_convolve(x, w, s), (x, w)), _convolve_backward)
_transposed.defvjp(lambda y, w, s: (_transposed(y, w, s), (y, w)), _transposed_backward)
