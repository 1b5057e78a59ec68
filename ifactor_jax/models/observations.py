"""The encoder and the decoder that suit an environment's observations."""

import itertools
import operator
from typing import Any

import flax.linen as nn

from .. import nets
from ..nets.vectors import VectorDecoder, VectorEncoder
from ..records import EnvSpec
from ..settings.schema import ModelConfig


def observation_networks(
    model: ModelConfig, spec: EnvSpec, options: dict[str, Any]
) -> tuple[nn.Module, nn.Module]:
    options = options | {"width": model.embedding}
    if "image" not in spec.observation:
        (size,) = spec.observation["vector"].shape
        return VectorEncoder(**options), VectorDecoder(size, **options)
    shape = spec.observation["image"].shape
    if model.images == "conv":
        mirrored = (*reversed(model.channels[:-1]), shape[-1])
        options["centred"] = model.centre_images
        return nets.ConvEncoder(model.channels, **options), nets.ConvDecoder(mirrored, **options)
    sizes = (model.channels, model.patches)
    ends = tuple(itertools.accumulate(map(operator.add, model.h_sizes, model.z_sizes)))
    decoder = nets.PatchDecoder(
        shape, *sizes, splits=ends[1:3] if model.additive else (), **options
    )
    return nets.PatchEncoder(*sizes, **options), decoder
