"""The paper's image networks: unpadded stride-2 convolutions with ReLU.

A CPU takes a few frames at a time through all layers, as matmuls. Other devices run their
own convolutions on all frames. The choice is made when the program is lowered, so one trace and
one set of parameters serve every device.

Without `centred` they start as the paper's do. With it they suit images less their mean, whose
small values would else fade on the way in and drown on the way out: the weights keep the variance
from layer to layer, and the decoder decodes in finer units.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax
from jax.ad_checkpoint import checkpoint_name

from ._fast import convolution
from ._fast.chunks import map_chunks, sum_chunks
from .activations import relu
from .base import Net, frame_weights, to_unit

Convolve = Callable[[jax.Array, jax.Array, int], jax.Array]
Layers = Sequence[tuple[jax.Array, jax.Array]]  # kernels and biases, in float32

_RELU_GAIN = 2.0
_TRANSPOSED_GAIN = 6.0  # most of a kernel misses any one output of a transposed convolution
_PIXEL_UNIT = 0.1


class _Form(NamedTuple):
    """One way to compute the layers."""

    convolve: Convolve
    transposed: Convolve
    maps: Any  # the dtype of the feature maps


_MATMULS = _Form(convolution.matmul_convolve, convolution.matmul_convolve_transposed, jnp.float32)


class ConvEncoder(Net):
    """Images [..., H, W, C], uint8 or floats in [-0.5, 0.5] -> embeddings [..., width].

    Attributes:
        channels, kernels, strides: one entry per layer. The defaults suit 64 px.
        width: of the embedding, which has no activation, but is normalised with `norm`.
        centred: scale the starting weights for images less their mean.
        native: use XLA's own convolutions on a CPU too, in place of matmuls.
    """

    channels: Sequence[int] = (32, 64, 128, 256)
    kernels: Sequence[int] = (4, 4, 4, 4)
    strides: Sequence[int] = (2, 2, 2, 2)
    width: int = 1024
    centred: bool = True
    native: bool = dataclasses.field(default=False, kw_only=True)

    @nn.compact
    def __call__(self, image: jax.Array, centre: jax.Array | None = None) -> jax.Array:
        """`centre` [H, W, C] is subtracted from every image, on the floats' scale."""
        inputs = (image.shape[-1], *self.channels[:-1])
        gains = [_RELU_GAIN if self.centred else 1.0] * len(inputs)
        layers = _layers(self, self.kernels, inputs, self.channels, self.channels, gains)
        count = len(layers)

        def encode(form: _Form, indices: range, x: jax.Array) -> jax.Array:
            for index in indices:
                (kernel, bias), x = layers[index], (x if index else to_unit(x)).astype(form.maps)
                x = form.convolve(x, kernel.astype(self.dtype), self.strides[index])
                x = (checkpoint_name(x, "kept") if index else x) + bias
                x = relu(x.astype(form.maps))  # it keeps its output, so the cast comes first
            return x

        def on_cpu(frames: jax.Array) -> jax.Array:
            # The first map is the largest and the cheapest, so it is computed again, not kept.
            early = jax.checkpoint(
                functools.partial(encode, _MATMULS, range(count - 1)),
                policy=jax.checkpoint_policies.save_only_these_names("kept"),
                prevent_cse=False,
            )
            # The last kernel is larger than a chunk's maps, so it takes all frames at once.
            last = range(count - 1, count)
            return encode(_MATMULS, last, map_chunks(early, frames)).astype(self.dtype)

        natively = functools.partial(encode, _native(self), range(count))
        x = _lowered(self, _frames(image, centre), cpu=on_cpu, default=natively)
        x = self.normalise(self.dense(self.width, "output")(x.reshape(len(x), -1)))
        return x.reshape(*image.shape[:-3], self.width)


class ConvDecoder(Net):
    """Features [..., F] -> images [..., H, W, C] float32, on the scale [-0.5, 0.5].

    Attributes:
        channels, kernels, strides: one entry per layer. The defaults give 64 px RGB.
        width: of the 1 x 1 map that the first layer expands.
        centred: scale the starting weights and the output for images less their mean.
        native: use XLA's own convolutions on a CPU too, in place of matmuls.
    """

    channels: Sequence[int] = (128, 64, 32, 3)
    kernels: Sequence[int] = (5, 5, 6, 6)
    strides: Sequence[int] = (2, 2, 2, 2)
    width: int = 1024
    centred: bool = True
    native: bool = dataclasses.field(default=False, kw_only=True)

    def __call__(self, features: jax.Array) -> jax.Array:
        layers, maps = self._begin(features)
        expand = functools.partial(self._expand, _MATMULS, layers)
        images = _lowered(
            self,
            maps,
            cpu=functools.partial(map_chunks, expand),
            default=functools.partial(self._expand, _native(self), layers),
        )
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

        def error(form: _Form, layers: Layers, maps: jax.Array, targets: Any) -> jax.Array:
            decoded, (frames, weights) = self._expand(form, layers, maps), targets
            chex.assert_equal_shape([decoded, frames])
            return (weights * jnp.square(decoded - to_unit(frames)).sum((1, 2, 3))).sum()

        return _lowered(
            self,
            *self._begin(features),
            lax.stop_gradient((_frames(image, centre), frame_weights(weight, image.shape[:-3]))),
            cpu=functools.partial(sum_chunks, functools.partial(error, _MATMULS)),
            default=functools.partial(error, _native(self)),
        )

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
        x = jnp.inner(relu(x).astype(self.dtype), kernel.reshape(-1, self.width).astype(self.dtype))
        return later, x.reshape(-1, *kernel.shape[:-1]) + bias

    @nn.nowrap
    def _expand(self, form: _Form, layers: Layers, x: jax.Array) -> jax.Array:
        for (kernel, bias), stride in zip(layers, self.strides[1:], strict=True):
            x = form.transposed(relu(x.astype(form.maps)), kernel.astype(self.dtype), stride) + bias
        return x


def _native(net: Net) -> _Form:
    return _Form(convolution.native_convolve, convolution.native_convolve_transposed, net.dtype)


def _lowered(
    net: ConvEncoder | ConvDecoder,
    *inputs: Any,
    cpu: Callable[..., Any],
    default: Callable[..., Any],
) -> jax.Array:
    if net.native:
        return default(*inputs)
    return lax.platform_dependent(*inputs, cpu=cpu, default=default)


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
