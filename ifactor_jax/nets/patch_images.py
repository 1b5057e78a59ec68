"""Image networks of non-overlapping patches, cheap enough to train on a laptop.

The pixels are sorted once, so that those of a patch, and the patches of a larger patch, are
adjacent. Every layer is then a reshape and one matmul.
"""

import math
from collections.abc import Sequence

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from .base import Net, cpu_barrier, frame_weights, to_unit

_HIDDEN_GAIN = 2.0
_PIXEL_UNIT = 0.25  # pixels vary less than hidden units, and so need finer steps from Adam


class PatchEncoder(Net):
    """Images [..., H, W, C], uint8 or floats in [-0.5, 0.5] -> embeddings [..., width].

    Attributes:
        channels, patches: one entry per layer, finest first. A layer merges squares of
            `patch` cells a side, so H and W must be multiples of the patches' product.
        width: of the embedding.
    """

    channels: Sequence[int] = (24,)
    patches: Sequence[int] = (8,)
    width: int = 256

    @nn.compact
    def __call__(self, image: jax.Array, centre: jax.Array | None = None) -> jax.Array:
        """`centre` [H, W, C] is subtracted from every image, on the floats' scale."""
        leading, depth = image.shape[:-3], image.shape[-1]
        x = _sorted_frames(image, centre, self.patches)
        for index, (channels, patch) in enumerate(zip(self.channels, self.patches, strict=True)):
            x = x.reshape(-1, patch * patch * depth)
            kernel, bias = _weights(self.dense(channels, f"patch_{index}", _HIDDEN_GAIN), x)
            x = self.activation(self.ops.matmul(x, kernel.astype(self.dtype)) + bias)
            depth = channels
        x = self.dense(self.width, "output")(x.reshape(math.prod(leading), -1))
        return self.activate(x).reshape(*leading, self.width)


class PatchDecoder(Net):
    """Features [..., F] -> images [..., H, W, C] float32, on the scale [-0.5, 0.5].

    Attributes:
        shape: (H, W, C).
        channels, patches, width: those of the `PatchEncoder` that it mirrors.
        splits: where to cut the features. Each part then decodes alone, and the images are added.
    """

    shape: tuple[int, ...] = (64, 64, 3)
    channels: Sequence[int] = (24,)
    patches: Sequence[int] = (8,)
    width: int = 256
    splits: Sequence[int] = ()

    def __call__(self, features: jax.Array) -> jax.Array:
        images = unsort_pixels(self._sorted(features), self.shape, self.patches)
        return images.reshape(*features.shape[:-1], *self.shape)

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
        chex.assert_shape(image, (*features.shape[:-1], *self.shape))
        # Sorting the target is cheaper than unsorting the output and its gradient.
        target, weights = jax.lax.stop_gradient(
            (_sorted_frames(image, centre, self.patches), frame_weights(weight, image.shape[:-3]))
        )
        patches = self._sorted(features)
        errors = jnp.square(patches - target.reshape(patches.shape))
        return weights @ errors.sum(-1).reshape(len(weights), -1).sum(-1)

    def planes(self, features: jax.Array) -> jax.Array:
        """[patches of all frames, C, pixels of a patch]: the outputs, read a channel at a time."""
        return self._sorted(features).reshape(-1, self.shape[-1], self.patches[0] ** 2)

    @nn.compact
    def _sorted(self, features: jax.Array) -> jax.Array:
        """[patches of all frames, the numbers of a patch]."""
        parts = jnp.split(features.reshape(-1, features.shape[-1]), list(self.splits), -1)
        names = [f"_part_{i}" if i else "" for i in range(len(parts))]
        x = jnp.concatenate(list(map(self._finest_cells, parts, names)), -1)
        layer = self.dense(self.patches[0] ** 2 * self.shape[-1], "patch_0", 0.01)
        kernel, bias = _weights(layer, x)
        return self.ops.matmul(x, (_PIXEL_UNIT * kernel).astype(self.dtype)) + _PIXEL_UNIT * bias

    @nn.nowrap
    def _finest_cells(self, x: jax.Array, suffix: str) -> jax.Array:
        cells = self.shape[0] * self.shape[1] // math.prod(self.patches) ** 2
        x = self.activate(self.dense(self.width, f"input{suffix}")(x))
        x = self.dense(cells * self.channels[-1], f"cells{suffix}", _HIDDEN_GAIN)(x)
        for index in reversed(range(1, len(self.patches))):
            width = self.patches[index] ** 2 * self.channels[index - 1]
            layer = self.dense(width, f"patch_{index}{suffix}", _HIDDEN_GAIN)
            x = layer(self.activation(x).reshape(-1, self.channels[index]))
        return self.activation(x).reshape(-1, self.channels[0])


def sort_pixels(image: jax.Array, patches: Sequence[int]) -> jax.Array:
    """[..., H, W, C] -> [N, H W C], with the cells of every patch adjacent."""
    split, order = _layout(image.shape[-3:], patches)
    # XLA would otherwise fuse these steps with their neighbours, and move a byte at a time.
    cells = cpu_barrier(cpu_barrier(image).reshape(-1, *split))
    return cpu_barrier(cpu_barrier(cells.transpose(order)).reshape(-1, math.prod(split)))


def unsort_pixels(pixels: jax.Array, shape: Sequence[int], patches: Sequence[int]) -> jax.Array:
    """The inverse of `sort_pixels`: [N, H, W, C]."""
    split, order = _layout(shape, patches)
    x = pixels.reshape(-1, *(split[axis - 1] for axis in order[1:]))
    return x.transpose(np.argsort(order)).reshape(-1, *shape)


def _weights(layer: nn.Dense, x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The kernel and the bias of a layer whose input is `x`."""
    if layer.is_initializing():
        layer(x)
    weights = layer.variables["params"]
    return weights["kernel"], weights["bias"]


def _sorted_frames(image: jax.Array, centre: jax.Array | None, patches: Sequence[int]) -> jax.Array:
    frames = to_unit(sort_pixels(image, patches))  # bytes sort faster than floats
    return frames if centre is None else frames - sort_pixels(centre, patches)


def _layout(shape: Sequence[int], patches: Sequence[int]) -> tuple[list[int], list[int]]:
    """An image's axes split by patch, coarsest first, and the order that pairs rows and columns."""
    height, width, channels = shape
    side = math.prod(patches)
    if height % side or width % side:
        raise ValueError(f"patches {patches} need sides that are multiples of {side}: {shape}")
    levels = len(patches) + 1
    split = [height // side, *reversed(patches), width // side, *reversed(patches)]
    split[-1] *= channels  # XLA copies one long run ten times as fast as several of three bytes
    paired = [axis for level in range(1, levels + 1) for axis in (level, level + levels)]
    return split, [0, *paired]
