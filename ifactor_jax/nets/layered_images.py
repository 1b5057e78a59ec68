"""Image networks that give the rewarding blocks and the other blocks one network each."""

import math
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from .base import cpu_barrier, frame_weights, to_unit
from .patch_images import PatchDecoder, sort_pixels, unsort_pixels

_MASK_GAIN = 10.0  # a decoder decodes in the units of pixels, which are small for a logit


class Layers(NamedTuple):
    """An image as two, whose differences from its centre add up to its own."""

    front: jax.Array
    back: jax.Array


class TwoEncoders(nn.Module):
    """The two embeddings side by side, for a `BlockRSSM` with `two_embeddings`.

    `back` sees every `stride`th row and column.
    """

    front: nn.Module
    back: nn.Module
    stride: int = 1

    def __call__(self, image: jax.Array | Layers, centre: jax.Array | None = None) -> jax.Array:
        front, back = image if isinstance(image, Layers) else (image, image)
        behind = self.back(*_coarse(back, centre, self.stride))
        return jnp.concatenate([self.front(front, centre), behind], -1)


class LayerDecoder(nn.Module):
    """Features [..., F] -> images [..., H, W, C]: the sum of two, each trained on its own layer.

    Attributes:
        front: decodes the first `split` features.
        back: decodes the rest, or the same ones if there are no more.
        stride: side of the squares that `back` fills with one pixel.
    """

    front: Any
    back: Any
    split: int
    stride: int = 1

    def __call__(self, features: jax.Array) -> jax.Array:
        front, back = self._parts(features)
        return self.front(front) + self.back(back).repeat(self.stride, -2).repeat(self.stride, -3)

    def squared_error(
        self,
        features: jax.Array,
        layers: Layers,
        centre: jax.Array | None = None,
        weight: jax.Array | None = None,
    ) -> Layers:
        """The `squared_error` of each decoder."""
        front, back = self._parts(features)
        return Layers(
            self.front.squared_error(front, layers.front, centre, weight),
            self.back.squared_error(back, *_coarse(layers.back, centre, self.stride), weight),
        )

    @nn.nowrap
    def _parts(self, features: jax.Array) -> tuple[jax.Array, jax.Array]:
        front, back = jnp.split(features, [self.split], -1)
        return front, back if back.shape[-1] else front


class MaskedDecoder(nn.Module):
    """Features [..., F] -> images [..., H, W, C]: a foreground, laid over a background.

    Attributes:
        front: decodes the first `split` features, with the mask's logit as one more channel.
        back: decodes the rest. If it has that channel too, the two logits are added.
    """

    front: Any
    back: Any
    split: int

    def __call__(self, features: jax.Array) -> jax.Array:
        image = self._decode(features).swapaxes(1, 2)
        if isinstance(self.front, PatchDecoder):
            shape = (*self.front.shape[:2], image.shape[-1])
            image = unsort_pixels(image, shape, self.front.patches)
        else:
            side = math.isqrt(image.shape[1])
            image = image.reshape(-1, side, side, image.shape[-1])
        return image.reshape(*features.shape[:-1], *image.shape[1:])

    def squared_error(
        self,
        features: jax.Array,
        image: jax.Array,
        centre: jax.Array | None = None,
        weight: jax.Array | None = None,
    ) -> jax.Array:
        """[]: as the `squared_error` of the decoders that it holds."""
        weights, decoded = frame_weights(weight, image.shape[:-3]), self._decode(features)
        _, channels, pixels = decoded.shape

        def planes(x: jax.Array) -> jax.Array:
            x = sort_pixels(x, self.front.patches) if isinstance(self.front, PatchDecoder) else x
            x = x.reshape(-1, pixels, channels).swapaxes(1, 2)
            return to_unit(cpu_barrier(x)).reshape(-1, math.prod(image.shape[-3:]))

        target = planes(image) - (0 if centre is None else planes(centre))
        error = jnp.square(decoded.reshape(target.shape) - jax.lax.stop_gradient(target)).sum(-1)
        return (weights * error).sum()

    def _decode(self, features: jax.Array) -> jax.Array:
        """[M, C, P], for M patches or frames of P pixels.

        With the channels last, a CPU would apply the mask three numbers at a time.
        """

        def planes(decoder: Any, x: jax.Array) -> jax.Array:
            if isinstance(decoder, PatchDecoder):
                return decoder.planes(x)
            image = decoder(x.reshape(-1, x.shape[-1]))
            return image.reshape(len(image), -1, image.shape[-1]).swapaxes(1, 2)

        front, back = map(planes, (self.front, self.back), jnp.split(features, [self.split], -1))
        channels = front.shape[1] - 1
        logit = front[:, channels:] + (back[:, channels:] if back.shape[1] > channels else 0)
        mask = cpu_barrier(nn.sigmoid(_MASK_GAIN * logit))
        return back[:, :channels] + mask * (front[:, :channels] - back[:, :channels])


def _coarse(image: jax.Array, centre: jax.Array | None, stride: int) -> Any:
    if stride == 1:  # which also holds for vectors
        return image, centre
    return jax.tree.map(lambda x: x[..., ::stride, ::stride, :], (image, centre))
