"""Image networks that work on blurred frames, at half the resolution.

Two sharp images of a thin pole are equally far apart whether it has moved by two pixels or by
twenty. Once they are blurred, their distance grows with the movement, so a state is easier to find.
"""

import functools
import math
from typing import Any, NamedTuple, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from .base import cpu_barrier, levels_to_unit

STRIDE = 2  # pixels between two samples of a blurred frame
_REACH = 4.0  # stds, beyond which a row is left out
_GAIN = 8.0  # blurring leaves little contrast, and the networks learn faster with more
_FINE = 256  # steps to a level, in `Blurred`


class Blurred(NamedTuple):
    """Frames that are blurred already. Whatever blurs frames here takes these in their place."""

    levels: jax.Array  # [..., H / 2, W / 2, C] uint16, which take half the frames' memory

    @classmethod
    def of(cls, image: jax.Array, std: float) -> Self:
        """From uint8 images [..., H, W, C]."""
        return cls(jnp.round((_blur(image, std) + 0.5) * (255 * _FINE)).astype(jnp.uint16))


class BlurredEncoder(nn.Module):
    """Gives `net` the blurred frames. `std` is the blur's, in pixels."""

    net: nn.Module
    std: float

    def __call__(self, image: jax.Array | Blurred, centre: jax.Array | None = None) -> jax.Array:
        return self.net(_GAIN * blurred(image, centre, self.std))


class BlurredDecoder(nn.Module):
    """Features [..., F] -> images [..., H, W, C], from a `net` that decodes blurred frames."""

    net: Any
    std: float

    def __call__(self, features: jax.Array) -> jax.Array:
        return (self.net(features) / _GAIN).repeat(STRIDE, -2).repeat(STRIDE, -3)

    def squared_error(
        self,
        features: jax.Array,
        image: jax.Array | Blurred,
        centre: jax.Array | None = None,
        weight: jax.Array | None = None,
    ) -> jax.Array:
        """[]: that of `net` against the blurred frames, summed over their samples."""
        target = _GAIN * blurred(image, centre, self.std)
        return self.net.squared_error(features, target, None, weight) / _GAIN**2


def blurred(image: jax.Array | Blurred, centre: jax.Array | None, std: float) -> jax.Array:
    """Images [..., H, W, C] less `centre`, under a Gaussian blur: [..., H / 2, W / 2, C] floats."""
    x = levels_to_unit(image.levels / _FINE) if isinstance(image, Blurred) else _blur(image, std)
    return x if centre is None else x - _blur(centre, std)


@functools.partial(jax.jit, static_argnums=1)  # so that XLA computes it once for all its readers
def _blur(image: jax.Array, std: float) -> jax.Array:
    *leading, height, width, depth = image.shape
    x = _blur_rows(cpu_barrier(image).reshape(-1, height, width * depth), std)
    weights = _gaussian(np.arange(width) - _centres(width)[:, None], std)
    # With the channels inside the matrix, the frames need no transposing.
    across = np.kron(weights / weights.sum(1, keepdims=True), np.eye(depth, dtype=np.float32))
    x = (x.reshape(-1, width * depth) @ across.T).reshape(*leading, height // STRIDE, -1, depth)
    return levels_to_unit(x) if image.dtype == jnp.uint8 else x


def _blur_rows(x: jax.Array, std: float) -> jax.Array:
    """[N, H, W] -> [N, H / 2, W], as a sum of shifted frames. A matmul would transpose them."""
    count, height, width = x.shape
    samples = height // STRIDE
    reach = STRIDE * min(math.ceil(_REACH * std / STRIDE), samples)
    taps = _gaussian(np.arange(-reach, reach + STRIDE) - _centres(STRIDE), std)
    totals = np.convolve(np.ones(height, np.float32), taps)[reach + 1 :: STRIDE][:samples]
    margin = jnp.zeros((count, reach, width), x.dtype)
    x = jnp.concatenate([margin, x, margin], 1).reshape(count, -1, STRIDE, width)
    shifted = (x[:, i // STRIDE :, i % STRIDE][:, :samples] for i in range(len(taps)))
    return functools.reduce(jnp.add, map(jnp.multiply, taps, shifted)) * (1 / totals[:, None])


def _centres(side: int) -> np.ndarray:
    """[side / 2]: where the samples lie, in pixels."""
    return np.arange(0, side, STRIDE) + (STRIDE - 1) / 2


def _gaussian(distances: np.ndarray, std: float) -> np.ndarray:
    """Weights of which the largest is 1, however narrow the blur."""
    squares = np.square(distances)
    return np.exp((squares.min() - squares) / (2 * std**2)).astype(np.float32)
