"""Unpadded 2-D convolutions: matrix products on a CPU, native ones elsewhere.

XLA's CPU convolutions are several times slower than the same sums written as matrix products,
and slower again inside a scan. The platform is chosen when the program is lowered, so one trace
and one set of parameters serve every device.

A convolution, its transpose and its kernel's gradient are three contractions of the same
three arrays, and the gradients of each are the other two:

    fine    [N, H, W, C]    the larger map
    kernel  [K, K, C, D]
    coarse  [N, h, w, D]    the smaller map, h = (H - K) // stride + 1
"""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

Shape = tuple[int, ...]

# Patches are K² / stride² times the size of their map. They are built for a few frames at a
# time, so that they stay in cache, and are never kept for the backward pass.
_PATCH_ELEMENTS = 2**21


def convolve(fine: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """[N, H, W, C] and [K, K, C, D] -> [N, h, w, D]."""
    return lax.platform_dependent(
        fine,
        kernel,
        cpu=lambda x, w: matmul_convolve(x, w, stride),
        default=lambda x, w: native_convolve(x, w, stride),
    )


def convolve_transposed(coarse: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """[N, h, w, D] and [K, K, C, D] -> [N, H, W, C], with H = (h - 1) stride + K."""
    return lax.platform_dependent(
        coarse,
        kernel,
        cpu=lambda y, w: matmul_convolve_transposed(y, w, stride),
        default=lambda y, w: native_convolve_transposed(y, w, stride),
    )


def native_convolve(fine: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    return lax.conv_general_dilated(
        fine, kernel, (stride, stride), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def native_convolve_transposed(coarse: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    padding = [(len(kernel) - 1, len(kernel) - 1)] * 2
    return lax.conv_transpose(coarse, kernel, (stride, stride), padding, transpose_kernel=True)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def matmul_convolve(fine: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    size, _, _, depth = kernel.shape

    def chunk(frames: jax.Array) -> jax.Array:
        patches = _patches(frames, size, stride)
        product = patches.reshape(-1, patches.shape[-1]) @ kernel.reshape(-1, depth)
        return product.reshape(*patches.shape[:-1], depth)

    return _map_chunks(chunk, fine, _chunk_size(fine.shape, size, stride))


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def matmul_convolve_transposed(coarse: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    size, _, channels, depth = kernel.shape
    count, rows, columns, _ = coarse.shape
    shape = (count, (rows - 1) * stride + size, (columns - 1) * stride + size, channels)
    matrix = kernel.reshape(-1, depth).T

    def chunk(frames: jax.Array) -> jax.Array:
        patches = (frames.reshape(-1, depth) @ matrix).reshape(
            -1, rows, columns, size, size * channels
        )
        strips = _overlap_add(patches.swapaxes(2, 3), stride)  # [n, H, w, K C]
        strips = strips.reshape(-1, columns, size, channels)
        return _overlap_add(strips, stride).reshape(-1, *shape[1:])

    return _map_chunks(chunk, coarse, _chunk_size(shape, size, stride))


def _kernel_gradient(fine: jax.Array, coarse: jax.Array, size: int, stride: int) -> jax.Array:
    channels, depth = fine.shape[-1], coarse.shape[-1]
    frames = _chunk_size(fine.shape, size, stride)

    def add(total: jax.Array, maps: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        patches = _patches(maps[0], size, stride).reshape(-1, size * size * channels)
        rows = maps[1].reshape(-1, depth)
        return total + jnp.dot(rows.T, patches, preferred_element_type=jnp.float32), None

    start = jnp.zeros((depth, size * size * channels), jnp.float32)
    total, _ = lax.scan(add, start, (_chunks(fine, frames), _chunks(coarse, frames)))
    return total.T.reshape(size, size, channels, depth).astype(fine.dtype)


def _convolve_backward(
    stride: int, inputs: tuple[jax.Array, jax.Array], coarse: jax.Array
) -> tuple[jax.Array, jax.Array]:
    fine, kernel = inputs
    reached = matmul_convolve_transposed(coarse, kernel, stride)
    unread = [(0, full - part) for full, part in zip(fine.shape, reached.shape, strict=True)]
    return jnp.pad(reached, unread), _kernel_gradient(fine, coarse, len(kernel), stride)


def _transposed_backward(
    stride: int, inputs: tuple[jax.Array, jax.Array], fine: jax.Array
) -> tuple[jax.Array, jax.Array]:
    coarse, kernel = inputs
    return (
        matmul_convolve(fine, kernel, stride),
        _kernel_gradient(fine, coarse, len(kernel), stride),
    )


matmul_convolve.defvjp(lambda x, w, s: (matmul_convolve(x, w, s), (x, w)), _convolve_backward)
matmul_convolve_transposed.defvjp(
    lambda y, w, s: (matmul_convolve_transposed(y, w, s), (y, w)), _transposed_backward
)


def _patches(fine: jax.Array, size: int, stride: int) -> jax.Array:
    """[n, H, W, C] -> [n, h, w, K K C]."""
    count, height, width, channels = fine.shape
    rows, columns = (height - size) // stride + 1, (width - size) // stride + 1
    # A patch is K runs of K C adjacent numbers; this lists where each run starts.
    row = stride * jnp.arange(rows)[:, None, None] + jnp.arange(size)
    starts = (row * width + stride * jnp.arange(columns)[:, None]) * channels
    runs = jax.vmap(
        lambda frame: jax.vmap(lambda at: lax.dynamic_slice(frame, [at], [size * channels]))(
            starts.ravel()
        )
    )(fine.reshape(count, -1))
    return runs.reshape(count, rows, columns, -1)


def _overlap_add(windows: jax.Array, stride: int) -> jax.Array:
    """[n, h, K, ...] -> [n, H, ...]: the sum of the windows, each `stride` past the last."""
    count, length, size, *rest = windows.shape
    if length == 1:
        return windows[:, 0]
    parts = math.ceil(size / stride)
    total = jnp.zeros((), windows.dtype)
    for part in range(parts):
        piece = windows[:, :, part * stride : (part + 1) * stride]
        padding = [(0, 0), (part, parts - 1 - part), (0, stride - piece.shape[2])]
        total = total + jnp.pad(piece, padding + [(0, 0)] * len(rest))
    return total.reshape(count, -1, *rest)[:, : (length - 1) * stride + size]


def _chunk_size(fine: Shape, size: int, stride: int) -> int:
    """Frames per chunk: a divisor of their number where a good one exists."""
    count, height, width, channels = fine
    positions = ((height - size) // stride + 1) * ((width - size) // stride + 1)
    most = min(count, max(1, _PATCH_ELEMENTS // (positions * size * size * channels)))
    return next((n for n in range(most, most // 4, -1) if count % n == 0), most)


def _chunks(x: jax.Array, frames: int) -> jax.Array:
    padded = jnp.pad(x, [(0, -len(x) % frames)] + [(0, 0)] * (x.ndim - 1))
    return padded.reshape(-1, frames, *x.shape[1:])


def _map_chunks(function: Callable[[jax.Array], jax.Array], x: jax.Array, frames: int) -> jax.Array:
    y = lax.map(function, _chunks(x, frames))
    return y.reshape(-1, *y.shape[2:])[: len(x)]
