"""Image networks that give the rewarding blocks and the other blocks one network each."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from .base import frame_weights, to_unit
from .patch_images import PatchDecoder, sorted_frames

_MASK_GAIN = 10.0  # a decoder draws in the units of pixels, which are small for a logit


class TwoEncoders(nn.Module):
    """The two embeddings side by side, for a `BlockRSSM` with `two_embeddings`."""

    front: nn.Module
    back: nn.Module

    def __call__(self, image: jax.Array, centre: jax.Array | None = None) -> jax.Array:
        return jnp.concatenate([self.front(image, centre), self.back(image, centre)], -1)


class MaskedDecoder(nn.Module):
    """Features [..., F] -> images [..., H, W, C]: a foreground, laid over a background.

    Attributes:
        front: draws the first `split` features, with the mask's logit as one more channel.
        back: draws the rest. If it has that channel too, the two logits are added.
        cost: added to the squared error for each pixel of foreground.
    """

    front: Any
    back: Any
    split: int
    cost: float = 0.0

    def __call__(self, features: jax.Array) -> jax.Array:
        front, back = jnp.split(features, [self.split], -1)
        return _laid_over(self.front(front), self.back(back))[0]

    def squared_error(
        self,
        features: jax.Array,
        image: jax.Array,
        centre: jax.Array | None = None,
        weight: jax.Array | None = None,
    ) -> jax.Array:
        """[]: as the `squared_error` of the decoders that it holds."""
        weights = frame_weights(weight, image.shape[:-3])
        front, back = jnp.split(features, [self.split], -1)
        if isinstance(self.front, PatchDecoder):  # its own order of the pixels is quicker
            drawn, mask = _laid_over(self.front.sorted_pixels(front), self.back.sorted_pixels(back))
            target = sorted_frames(image, centre, self.front.patches)
        else:
            drawn, mask = _laid_over(self.front(front), self.back(back))
            target = to_unit(image) - (0 if centre is None else centre)
        error = (drawn - target.reshape(drawn.shape)).reshape(len(weights), -1)
        area = mask.reshape(len(weights), -1).sum(-1)
        return (weights * (jnp.square(error).sum(-1) + self.cost * area)).sum()


def _laid_over(front: jax.Array, back: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The image and the mask."""
    channels = front.shape[-1] - 1
    mask = nn.sigmoid(
        _MASK_GAIN * (front[..., channels:] + back[..., channels:].sum(-1)[..., None])
    )
    return mask * front[..., :channels] + (1 - mask) * back[..., :channels], mask
