"""The image encoders and decoders that the settings describe."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn

from ... import nets
from ...config.learning import ModelConfig
from ...nets.blurred_images import STRIDE, BlurredDecoder, BlurredEncoder
from ...nets.layered_images import TwoEncoders
from ..base import ModelSpec

# At 96 px one more layer, of stride 1, comes next to the embedding.
_ENCODER_96: dict[str, Any] = {"kernels": (4, 4, 4, 4, 3), "strides": (2, 2, 2, 2, 1)}
_DECODER_96: dict[str, Any] = {"kernels": (3, 5, 5, 6, 6), "strides": (1, 2, 2, 2, 2)}


def image_encoder(spec: ModelSpec) -> nn.Module:
    """A network from images [..., H, W, C] to embeddings [..., E]."""
    config = spec.config
    options: dict[str, Any] = spec.options | {"width": config.embedding}
    if config.images == "patch":
        encoder = nets.PatchEncoder(config.channels, _patches(config), **options)
        return BlurredEncoder(encoder, config.blur) if config.blur else encoder
    layers = _ENCODER_96 if len(config.channels) == 5 else {}
    options |= {"centred": config.centre_images, "native": spec.native_convolutions}
    return nets.ConvEncoder(config.channels, **layers, **options)


def one_or_two(spec: ModelSpec, encoder: nn.Module) -> nn.Module:
    """`encoder`, or with `model.two_encoders` two of its kind, whose output is [..., 2 E]."""
    return TwoEncoders(encoder, encoder.clone()) if spec.config.two_encoders else encoder


def image_decoder(
    spec: ModelSpec, more_channels: int = 0, splits: Sequence[int] = (), stride: int = 1
) -> nn.Module:
    """A network from features [..., F] to images [..., H / stride, W / stride, C + more].

    With `model.blur` its images are half that size, until it is passed through `at_full_size`.
    """
    config = spec.config
    options: dict[str, Any] = spec.options | {"width": config.embedding}
    height, width, depth = spec.env.observation["image"].shape
    if config.images == "patch":
        stride *= STRIDE if config.blur else 1
        shape = (height // stride, width // stride, depth + more_channels)
        return nets.PatchDecoder(shape, config.channels, _patches(config), splits=splits, **options)
    channels = (*reversed(config.channels[:3]), depth + more_channels)
    options |= {"centred": config.centre_images, "native": spec.native_convolutions}
    if len(config.channels) == 5:
        return nets.ConvDecoder((channels[0], *channels), **options, **_DECODER_96)
    return nets.ConvDecoder(channels, **options)


def at_full_size(spec: ModelSpec, decoder: nn.Module) -> nn.Module:
    """A decoder of whole frames, from one that is made of `image_decoder`s."""
    return BlurredDecoder(decoder, spec.config.blur) if spec.config.blur else decoder


def _patches(config: ModelConfig) -> Sequence[int]:
    """The patches' sides in the samples that a network sees."""
    first, *others = config.patches
    return (first // STRIDE, *others) if config.blur else config.patches
