"""The paper's image networks: unpadded stride-2 convolutions with ReLU."""

from collections.abc import Sequence

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp

from .base import Net, to_unit
from .convolution import convolve, convolve_transposed


class ConvEncoder(Net):
    """Images [..., H, W, C], uint8 or floats in [-0.5, 0.5] -> embeddings [..., width].

    Attributes:
        channels, kernels, strides: one entry per layer. The defaults suit 64 px.
        width: of the embedding, a linear function of the last map.
    """

    channels: Sequence[int] = (32, 64, 128, 256)
    kernels: Sequence[int] = (4, 4, 4, 4)
    strides: Sequence[int] = (2, 2, 2, 2)
    width: int = 1024

    @nn.compact
    def __call__(self, image: jax.Array) -> jax.Array:
        x = to_unit(image).reshape(-1, *image.shape[-3:])
        layers = zip(self.channels, self.kernels, self.strides, strict=True)
        for index, (depth, size, stride) in enumerate(layers):
            kernel, bias = _weights(self, index, (size, size, x.shape[-1], depth), depth)
            x = nn.relu(convolve(x.astype(self.dtype), kernel, stride) + bias)
        x = self.dense(self.width, "output")(x.reshape(len(x), -1))
        return x.reshape(*image.shape[:-3], self.width)


class ConvDecoder(Net):
    """Features [..., F] -> images [..., H, W, C] float32, on the scale [-0.5, 0.5].

    Attributes:
        channels, kernels, strides: one entry per layer. The defaults give 64 px RGB.
        width: of the 1 x 1 map that the first layer expands.
    """

    channels: Sequence[int] = (128, 64, 32, 3)
    kernels: Sequence[int] = (5, 5, 6, 6)
    strides: Sequence[int] = (2, 2, 2, 2)
    width: int = 1024

    @nn.compact
    def __call__(self, features: jax.Array) -> jax.Array:
        x = self.dense(self.width, "input")(features.reshape(-1, 1, 1, features.shape[-1]))
        layers = zip(self.channels, self.kernels, self.strides, strict=True)
        for index, (depth, size, stride) in enumerate(layers):
            kernel, bias = _weights(self, index, (size, size, depth, x.shape[-1]), depth)
            x = convolve_transposed(nn.relu(x).astype(self.dtype), kernel, stride) + bias
        return x.reshape(*features.shape[:-1], *x.shape[1:])

    def squared_error(self, features: jax.Array, image: jax.Array) -> jax.Array:
        """[...]: the squared error against `image`, summed over pixels and channels."""
        decoded = self(features)
        chex.assert_equal_shape([decoded, image])
        return jnp.square(decoded - to_unit(image)).reshape(*image.shape[:-3], -1).sum(-1)


def _weights(net: Net, index: int, shape: Sequence[int], depth: int) -> tuple[jax.Array, jax.Array]:
    kernel = net.param(f"kernel_{index}", net.initializer(), shape)
    bias = net.param(f"bias_{index}", nn.initializers.zeros, (depth,))
    return kernel.astype(net.dtype), bias  # float32, as in `Net.dense`
