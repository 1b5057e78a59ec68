"""Reconstructing the whole image, as Dreamer does."""

import dataclasses
import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from ...common.sharding import over_devices
from ...config.learning import ModelConfig
from ...nets._fast.matmuls import mean_frame
from ...nets.base import to_pixels, to_unit
from ...nets.blurred_images import blurred
from ...records import Array, Params
from ..base import Forward, Losses, ModelSpec, Observation, Term, apply
from .networks import at_full_size, image_decoder, image_encoder, one_or_two

_LEAST_ERROR = 0.01  # so that frames which never change get a finite weight


@dataclasses.dataclass(frozen=True)
class ImageModel:
    """An `ObservationModel` with a Gaussian likelihood of the same std on every pixel.

    Its parameters are `encoder`, `decoder` and, with `centre_images`, the statistic `mean_image`.
    """

    encoder: nn.Module
    decoder: nn.Module
    config: ModelConfig

    def init(self, keys: jax.Array, observation: Observation, features: jax.Array) -> Params:
        image = observation["image"]
        params: dict[str, Any] = {
            "encoder": self.encoder.init(keys[0], image),
            "decoder": self.decoder.init(keys[1], features),
        }
        if self.config.centre_images:
            params["mean_image"] = jnp.zeros(image.shape[-3:])
        return params

    def update_stats(self, params: Params, observation: Observation, updates: Array) -> Params:
        if not self.config.centre_images:
            return {}
        # The frames of one sequence are much alike, so the first of each is enough.
        batch_mean = mean_frame(to_unit(observation["image"][0]))
        return {"mean_image": running_mean(params["mean_image"], batch_mean, updates)}

    def embed(self, params: Params, observation: Observation) -> jax.Array:
        return apply(self.encoder, params["encoder"], observation["image"], mean_image(params))

    def losses(self, forward: Forward) -> Losses:
        """-log p(o_t | s_t): equation 2 of docs/method.md."""
        image = forward.batch.steps.observation["image"]
        error = squared_error(self.decoder, forward.params, "decoder", forward.features, image)
        return Losses({"image": Term(error / 2, image_weight(self.config, forward.params, image))})

    def decode(self, params: Params, features: jax.Array) -> jax.Array:
        image = apply(self.decoder, params["decoder"], features)
        return to_pixels(image + params.get("mean_image", 0.0))


def make_joint(spec: ModelSpec) -> ImageModel:
    """One decoder reads all blocks, as in the paper."""
    return with_decoder(spec, image_decoder(spec))


def make_additive(spec: ModelSpec) -> ImageModel:
    """The reward-relevant blocks decode one image, each other block another, and they are added."""
    return with_decoder(spec, image_decoder(spec, splits=spec.splits[:-1]))


def with_decoder(spec: ModelSpec, decoder: nn.Module) -> ImageModel:
    """The usual encoder, and any decoder that has a `squared_error` method."""
    encoder = one_or_two(spec, image_encoder(spec))
    return ImageModel(encoder, at_full_size(spec, decoder), spec.config)


def image_weight(config: ModelConfig, params: Params, image: jax.Array) -> Array:
    """[]: the weight at which guessing the mean image for frames [T, B, ...] costs `image_nats`.

    At a fixed std, a small ball is not worth the KL that it takes to say where it is.
    """
    if not config.image_nats:
        return 1.0
    mean = mean_image(params)
    if config.blur:
        target = blurred(image, mean, config.blur)
    else:
        target = to_unit(image) - (0 if mean is None else mean)
    return config.image_nats / (jnp.square(target).sum((-3, -2, -1)).mean() / 2 + _LEAST_ERROR)


def squared_error(
    decoder: nn.Module, params: Params, name: str, features: jax.Array, target: Any
) -> Any:
    """[]: the mean error per image of the decoder `params[name]`, from features [T, B, F]."""

    def error(shared: Any, features: jax.Array, target: Any, weight: jax.Array) -> Any:
        return apply(
            decoder, shared[0], features, target, shared[1], weight, method="squared_error"
        )

    weight = jnp.full(features.shape[:2], 1 / math.prod(features.shape[:2]))
    shared = (params[name], mean_image(params))
    return over_devices(error, shared, features, target, weight, summed=True)


def mean_image(params: Params) -> jax.Array | None:
    """[H, W, C], or None. It is a statistic of the data, which no loss may move."""
    return jax.lax.stop_gradient(params.get("mean_image"))


def running_mean(mean: jax.Array, value: jax.Array, count: Array) -> jax.Array:
    """The mean of `count` values, and one more."""
    return mean + (value - mean) / (count + 1)
