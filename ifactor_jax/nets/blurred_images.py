"""Image networks that work on blurred frames, at half the resolution.

Two sharp images of a thin pole are equally far apart whether it has moved by two pixels or by
twenty. Once they are blurred, their distance grows with the movement, so a state is easier to find.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from .base import to_unit

STRIDE = 2  # pixels between two samples of a blurred frame
_GAIN = 8.0  # blurring leaves little contrast, and the networks learn faster with more


class BlurredEncoder(nn.Module):
    """Gives `net` the blurred frames. `std` is the blur's, in pixels."""

    net: nn.Module
    std: float

    def __call__(self, image: jax.Array, centre: jax.Array | None = None) -> jax.Array:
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
        image: jax.Array,
        centre: jax.Array | None = None,
        weight: jax.Array | None = None,
    ) -> jax.Array:
        """[]: that of `net` against the blurred frames, summed over their samples."""
        target = _GAIN * blurred(image, centre, self.std)
        return self.net.squared_error(features, target, None, weight) / _GAIN**2


def blurred(image: jax.Array, centre: jax.Array | None, std: float) -> jax.Array:
    """Images [..., H, W, C] less `centre`, under a Gaussian blur: [..., H / 2, W / 2, C] floats."""
    *leading, height, width, depth = image.shape
    x = to_unit(image) if centre is None else to_unit(image) - centre
    # With the channels inside the matrix, neither matmul needs a transposed frame.
    across = np.kron(_blur_matrix(width, std), np.eye(depth, dtype=np.float32))
    x = (x.reshape(-1, width * depth) @ across.T).reshape(-1, height, len(across))
    x = jnp.einsum("ih,nhw->niw", _blur_matrix(height, std), x)
    return x.reshape(*leading, height // STRIDE, width // STRIDE, depth)


def _blur_matrix(side: int, std: float) -> np.ndarray:
    """[side / 2, side]: each sample's weights, which sum to 1 at the border too."""
    centres = np.arange(0, side, STRIDE) + (STRIDE - 1) / 2
    squares = np.square(np.arange(side) - centres[:, None])
    weights = np.exp((squares.min() - squares) / (2 * std**2))
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)
