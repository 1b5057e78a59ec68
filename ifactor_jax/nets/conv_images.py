"""The paper's image networks: unpadded stride-2 convolutions with ReLU.

Without `centred` they start as the paper's do. With it they suit images less their mean, whose
small values would else fade on the way in and drown on the way out: the weights keep the variance
from layer to layer, and the decoder decodes in finer units.
"""

from collections.abc import Sequence
from typing import Any

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp

from .base import Net, frame_weights, to_unit

Layers = Sequence[tuple[jax.Array, jax.Array]]  # kernels and biases, in float32

_RELU_GAIN = 2.0
_TRANSPOSED_GAIN = 6.0  # most of a kernel misses any one output of a transposed convolution
_PIXEL_UNIT = 0.1


class ConvEncoder(Net):
    """Images [..., H, W, C], uint8 or floats in [-0.5, 0.5] -> embeddings [..., width].

    Attributes:
        channels, kernels, strides: one entry per layer. The defaults suit 64 px.
        width: of the embedding, which has no activation, but is normalised with `norm`.
        centred: scale the starting weights for images less their mean.
    """

    channels: Sequence[int] = (32, 64, 128, 256)
    kernels: Sequence[int] = (4, 4, 4, 4)
    strides: Sequence[int] = (2, 2, 2, 2)
    width: int = 1024
    centred: bool = True

    @nn.compact
    def __call__(self, image: jax.Array, centre: jax.Array | None = None) -> jax.Array:
        """`centre` [H, W, C] is subtracted from every image, on the floats' scale."""
        inputs = (image.shape[-1], *self.channels[:-1])
        gains = [_RELU_GAIN if self.centred else 1.0] * len(inputs)
        layers = _layers(self, self.kernels, inputs, self.channels, self.channels, gains)

        def layer(index: int, x: jax.Array) -> jax.Array:
            kernel, bias = layers[index]
            x = self.ops.convolve(x, kernel.astype(self.dtype), self.strides[index])
            return nn.relu(x + bias)

        def early_layers(x: jax.Array) -> jax.Array:
            x = to_unit(x)
            for index in range(len(layers) - 1):
                x = layer(index, x)
            return x

        # The last kernel is larger than a few frames' maps, so it takes all frames at once.
        x = layer(-1, self.ops.map_frames(early_layers, _frames(image, centre)))
        x = self.normalise(self.dense(self.width, "output")(x.reshape(len(x), -1)))
        return x.reshape(*image.shape[:-3], self.width)


class ConvDecoder(Net):
    """Features [..., F] -> images [..., H, W, C] float32, on the scale [-0.5, 0.5].

    Attributes:
        channels, kernels, strides: one entry per layer. The defaults give 64 px RGB.
        width: of the 1 x 1 map that the first layer expands.
        centred: scale the starting weights and the output for images less their mean.
    """

    channels: Sequence[int] = (128, 64, 32, 3)
    kernels: Sequence[int] = (5, 5, 6, 6)
    strides: Sequence[int] = (2, 2, 2, 2)
    width: int = 1024
    centred: bool = True

    def __call__(self, features: jax.Array) -> jax.Array:
        layers, maps = self._begin(features)
        images = self.ops.map_frames(lambda x: self._expand(layers, x), maps)
        return images.reshape(*features.shape[:-1], *images.shape[1:])

    def squared_error(
        self,
        features: jax.Array,
        image: jax.Array,
        centre: jax.Array | None = None,
        weight: jax.Array | None = None,
    ) -> jax.Array:
        """[]: each frame's summed squared error against `image` less `centre` [H, W, C].

        The frames are averaged, or summed with `weight` [...]. Only the features and the
        parameters get a gradient.
        """

        def error(layers: Layers, maps: jax.Array, targets: Any) -> jax.Array:
            decoded, (frames, weights) = self._expand(layers, maps), targets
            chex.assert_equal_shape([decoded, frames])
            return (weights * jnp.square(decoded - to_unit(frames)).sum((1, 2, 3))).sum()

        targets = (_frames(image, centre), frame_weights(weight, image.shape[:-3]))
        return self.ops.sum_frames(error, *self._begin(features), targets)

    @nn.compact
    def _begin(self, features: jax.Array) -> tuple[Layers, jax.Array]:
        """The later layers, and the first one's maps. On a 1 x 1 map it is a dense layer."""
        x = self.dense(self.width, "input")(features.reshape(-1, features.shape[-1]))
        inputs = (self.width, *self.channels[:-1])
        gains = [_TRANSPOSED_GAIN] * (len(inputs) - 1) + [_PIXEL_UNIT]
        gains = gains if self.centred else [1.0] * len(gains)
        layers = _layers(self, self.kernels, self.channels, inputs, self.channels, gains)
        if self.centred:
            layers[-1] = jax.tree.map(lambda x: _PIXEL_UNIT * x, layers[-1])
        (kernel, bias), *later = layers
        matrix = kernel.reshape(-1, self.width).astype(self.dtype)
        x = jnp.inner(nn.relu(x).astype(self.dtype), matrix)
        return later, x.reshape(-1, *kernel.shape[:-1]) + bias

    @nn.nowrap
    def _expand(self, layers: Layers, x: jax.Array) -> jax.Array:
        for (kernel, bias), stride in zip(layers, self.strides[1:], strict=True):
            x = self.ops.convolve_transposed(nn.relu(x), kernel.astype(self.dtype), stride) + bias
        return x


def _frames(image: jax.Array, centre: jax.Array | None) -> jax.Array:
    frames = image.reshape(-1, *image.shape[-3:])
    return frames if centre is None else to_unit(frames) - centre


def _layers(net: Net, *sizes: Sequence[Any]) -> list[tuple[jax.Array, jax.Array]]:
    """From each layer's side, fine channels, coarse channels, output channels and gain."""
    return [
        (
            net.param(f"kernel_{index}", net.initializer(gain), (side, side, fine, coarse)),
            net.param(f"bias_{index}", nn.initializers.zeros, (outputs,)),
        )
        for index, (side, fine, coarse, outputs, gain) in enumerate(zip(*sizes, strict=True))
    ]
