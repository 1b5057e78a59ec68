"""Unpadded 2-D convolutions in plain JAX: XLA's own, and the same as matmuls.

On a CPU the gradient of XLA's takes 6 times as long as that of the matmuls, and inside a scan 30
times. The matmuls sum in float32.

    fine    [N, H, W, C]    the larger map
    kernel  [K, K, C, D]
    coarse  [N, h, w, D]    the smaller map, h = (H - K) // stride + 1
"""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def by_xla(fine: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """The coarse map."""
    axes, strides = ("NHWC", "HWIO", "NHWC"), (stride, stride)
    fine = fine.astype(kernel.dtype)
    return lax.conv_general_dilated(fine, kernel, strides, "VALID", dimension_numbers=axes)


def transposed_by_xla(coarse: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """The fine map."""
    padding = [(len(kernel) - 1, len(kernel) - 1)] * 2
    coarse = coarse.astype(kernel.dtype)
    return lax.conv_transpose(coarse, kernel, (stride, stride), padding, transpose_kernel=True)


def by_matmul(fine: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """The coarse map."""
    return filtered(patches_of(fine, kernel, stride), kernel)


def transposed_by_matmul(coarse: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """The fine map."""
    rows = rows_of(coarse).astype(kernel.dtype)
    patches = jnp.inner(rows, rows_of(kernel), preferred_element_type=jnp.float32)
    return _overlap_add(patches.reshape(*coarse.shape[:-1], *kernel.shape[:-1]), stride)


def filtered(patches: jax.Array, kernel: jax.Array) -> jax.Array:
    """The coarse map, from the fine one's patches."""
    product = jnp.dot(rows_of(patches), rows_of(kernel), preferred_element_type=jnp.float32)
    return product.reshape(*patches.shape[:-1], -1)


def rows_of(x: jax.Array) -> jax.Array:
    """[..., C] -> [rows, C]."""
    return x.reshape(-1, x.shape[-1])


def patches_of(fine: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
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
