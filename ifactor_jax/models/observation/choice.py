"""Choosing the observation model for an environment."""

from collections.abc import Callable

from ... import registry
from ...errors import InputError
from ..base import ModelSpec, ObservationModel
from . import foreground, gated_image, gated_vector, vector
from .image_and_vector import ImageAndVector

Make = Callable[[ModelSpec], ObservationModel]


def observation_model(spec: ModelSpec, for_images: Make | None = None) -> ObservationModel:
    """The one that the settings name. An agent may bring its own `for_images`."""
    config = spec.config
    for_vectors: Make = gated_vector.make if spec.gates_sensors else vector.make
    if "image" not in spec.env.observation:
        if config.decoder == "masked":
            raise InputError("model.decoder=masked, which tia uses too, needs images, not vectors.")
        return for_vectors(spec)
    image = (for_images or _for_images(spec))(spec)
    if "vector" not in spec.env.observation:
        return image
    return ImageAndVector(image, for_vectors(spec), spec)


def _for_images(spec: ModelSpec) -> Make:
    if spec.gates_pixels:
        return gated_image.make
    if "colour_key" in spec.config.separator:
        return foreground.make
    return registry.load("decoder", spec.config.decoder)
