"""The encoder and the decoder that suit an environment's observations."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import flax.linen as nn

from .. import nets
from ..errors import InputError
from ..nets.layered_images import LayerDecoder, MaskedDecoder, TwoEncoders
from ..nets.vectors import VectorDecoder, VectorEncoder
from ..records import EnvSpec
from ..settings.learning import ModelConfig

Options = dict[str, Any]

# At 96 px one more layer, of stride 1, comes next to the embedding.
_ENCODER_96 = {"kernels": (4, 4, 4, 4, 3), "strides": (2, 2, 2, 2, 1)}
_DECODER_96: Options = {"kernels": (3, 5, 5, 6, 6), "strides": (1, 2, 2, 2, 2)}


def make_encoder(model: ModelConfig, spec: EnvSpec, options: Options) -> nn.Module:
    def one() -> nn.Module:
        if "image" not in spec.observation:
            return VectorEncoder(model.embedding, **options)
        if model.images == "patch":
            return nets.PatchEncoder(model.channels, model.patches, model.embedding, **options)
        layers = _ENCODER_96 if len(model.channels) == 5 else {}
        sizes: Options = {"width": model.embedding, "centred": model.centre_images, **layers}
        return nets.ConvEncoder(model.channels, **sizes, **options)

    if model.foreground:
        return TwoEncoders(one(), one(), model.background_stride)
    return TwoEncoders(one(), one()) if model.two_encoders else one()


def make_decoder(
    model: ModelConfig, spec: EnvSpec, options: Options, rewarding: int, shared_mask: bool = False
) -> nn.Module:
    """For the features of all blocks, of which the first `rewarding` lead to reward."""
    ends = tuple(itertools.accumulate(map(operator.add, model.h_sizes, model.z_sizes)))
    if model.foreground:
        stride = model.background_stride
        front, back = (plain_decoder(model, spec, options, stride=x) for x in (1, stride))
        return LayerDecoder(front, back, ends[rewarding - 1], stride)
    if model.decoder == "masked":
        if "image" not in spec.observation:
            raise InputError("model.decoder=masked, which tia uses too, needs images, not vectors.")
        front, back = (plain_decoder(model, spec, options, int(x)) for x in (True, shared_mask))
        return MaskedDecoder(front, back, ends[rewarding - 1])
    splits = ends[rewarding - 1 : -1] if model.decoder == "additive" else ()
    return plain_decoder(model, spec, options, splits=splits)


def plain_decoder(
    model: ModelConfig,
    spec: EnvSpec,
    options: Options,
    more_channels: int = 0,
    splits: Sequence[int] = (),
    stride: int = 1,
) -> nn.Module:
    options = options | {"width": model.embedding}
    if "image" not in spec.observation:
        (size,) = spec.observation["vector"].shape
        return VectorDecoder(size, **options)
    *sides, depth = spec.observation["image"].shape
    depth += more_channels
    if model.images == "patch":
        shape = (*(side // stride for side in sides), depth)
        return nets.PatchDecoder(shape, model.channels, model.patches, splits=splits, **options)
    channels, options["centred"] = (*reversed(model.channels[:3]), depth), model.centre_images
    if len(model.channels) == 5:
        return nets.ConvDecoder((channels[0], *channels), **options | _DECODER_96)
    return nets.ConvDecoder(channels, **options)
