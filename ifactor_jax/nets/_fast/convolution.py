"""Unpadded 2-D convolutions, as matmuls.

On a CPU, XLA's own are several times slower than the matmuls, and slower again inside a scan. The
matmuls work on patches, which are K² / stride² times the size of their map, so give them a few
frames at a time. Patches are never kept for the backward pass. Their maps are float32, and only
their factors take the kernel's dtype, since multiplying is all that a CPU does fast in bfloat16.

A convolution, its transpose and its kernel's gradient are three contractions of the same
three arrays, and the gradients of each are the other two:

    fine    [N, H, W, C]    the larger map
    kernel  [K, K, C, D]
    coarse  [N, h, w, D]    the smaller map, h = (H - K) // stride + 1
"""

import functools
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.ad_checkpoint import checkpoint_name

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


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _convolve(fine: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    return _filtered(_patches(fine, kernel, stride), kernel)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _transposed(coarse: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    patches = contract(_rows(coarse).astype(kernel.dtype), 1, _rows(kernel), 1)
    return _overlap_add(patches.reshape(*coarse.shape[:-1], *kernel.shape[:-1]), stride)


def _filtered(patches: jax.Array, kernel: jax.Array) -> jax.Array:
    return contract(_rows(patches), 1, _rows(kernel), 0).reshape(*patches.shape[:-1], -1)


def _kernel_gradient(patches: jax.Array, coarse: jax.Array, kernel: jax.Array) -> jax.Array:
    gradient = contract(_rows(coarse).astype(kernel.dtype), 0, _rows(patches), 0)
    # The barrier keeps XLA from swapping the factors, which would halve the matmul's speed.
    return lax.optimization_barrier(gradient).T.reshape(kernel.shape).astype(kernel.dtype)


def _convolve_backward(
    stride: int, inputs: tuple[jax.Array, jax.Array], coarse: jax.Array
) -> tuple[jax.Array, jax.Array]:
    fine, kernel = inputs
    reached = _transposed(coarse, kernel, stride)
    unread = [(0, full - part) for full, part in zip(fine.shape, reached.shape, strict=True)]
    patches = _patches(fine, kernel, stride)
    return jnp.pad(reached, unread), _kernel_gradient(patches, coarse, kernel)


def _transposed_backward(
    stride: int, inputs: tuple[jax.Array, jax.Array], fine: jax.Array
) -> tuple[jax.Array, jax.Array]:
    coarse, kernel = inputs
    patches = _patches(fine, kernel, stride)
    return _filtered(patches, kernel), _kernel_gradient(patches, coarse, kernel)


_convolve.defvjp(lambda x, w, s: (_convolve(x, w, s), (x, w)), _convolve_backward)
_transposed.defvjp(lambda y, w, s: (_transposed(y, w, s), (y, w)), _transposed_backward)


def _rows(x: jax.Array) -> jax.Array:
    return x.reshape(-1, x.shape[-1])


def _patches(fine: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """[N, H, W, C] -> [N, h, w, K K C], in the kernel's dtype.

    XLA copies stacked slices a run at a time, where it would gather one number at a time.
    """
    (height, width, channels), size = fine.shape[1:], len(kernel)

    def windows(x: jax.Array, cells: int, cell: int) -> jax.Array:
        """[N, M, cells, cell] -> [N, windows, M, K cell]."""
        x = lax.optimization_barrier(x).reshape(*x.shape[:2], -1)
        starts = range(0, cells - size + 1, stride)
        return jnp.stack([x[..., start * cell : (start + size) * cell] for start in starts], 1)

    return windows(windows(fine.astype(kernel.dtype), width, channels), height, size * channels)


def _overlap_add(patches: jax.Array, stride: int) -> jax.Array:
    """[N, h, w, K, K, C] -> [N, H, W, C]: the sum of the patches, each in its place."""
    count, rows, columns, size, _, channels = patches.shape
    # Cut into squares of the stride, the patches' squares at one offset tile the map.
    squares, run = math.ceil(size / stride), stride * channels
    patches = patches.reshape(count, rows, columns, size, size * channels)
    total = jnp.zeros((), patches.dtype)
    for down, across in itertools.product(range(squares), repeat=2):
        tiles = patches[..., down * stride : (down + 1) * stride, across * run : (across + 1) * run]
        padding = [(0, 0), (down, squares - 1 - down), (0, stride - tiles.shape[3])]
        padding += [(across, squares - 1 - across), (0, run - tiles.shape[4])]
        total += lax.pad(
            tiles.swapaxes(2, 3), np.zeros((), tiles.dtype), [(*x, 0) for x in padding]
        )
    # Fused with what follows, the sum would be computed one number at a time.
    fine = lax.optimization_barrier(total).reshape(
        count, (rows + squares - 1) * stride, -1, channels
    )
    return fine[:, : (rows - 1) * stride + size, : (columns - 1) * stride + size]
