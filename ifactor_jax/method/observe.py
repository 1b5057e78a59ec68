"""Step 1, observe: the scales of the observations, and the networks that encode and decode them.

The scales are running statistics among the model's parameters, which no loss may move. `scales`
brings vectors and rewards to a size near 1, and `mean_image` is taken off every frame.
"""

import math
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from .. import nets
from ..common.sharding import over_devices
from ..config import ModelConfig
from ..nets.base import cpu_barrier, to_unit
from ..nets.blurred_images import STRIDE, BlurredDecoder, BlurredEncoder, blurred
from ..records import Array, Batch, EnvSpec, Params, Transition
from .parts import ModelSpec, Observation, apply

Scales = dict[str, jax.Array]

_LIMIT = 10.0  # standardised values are clipped to it
_RESOLUTION = 1e-6  # of float32: a smaller std about a large mean is rounding
_LEAST_ERROR = 0.01  # so that frames which never change get a finite weight

# At 96 px one more layer, of stride 1, comes next to the embedding.
_ENCODER_96: dict[str, Any] = {"kernels": (4, 4, 4, 4, 3), "strides": (2, 2, 2, 2, 1)}
_DECODER_96: dict[str, Any] = {"kernels": (3, 5, 5, 6, 6), "strides": (1, 2, 2, 2, 2)}


def initial_scales(spec: EnvSpec) -> Scales:
    """The statistics before any batch. Checkpoints store them by these names."""
    scales = {"reward_square": jnp.zeros(()), "reward_most": jnp.zeros(())}
    if vector := spec.observation.get("vector"):
        scales |= {"mean": jnp.zeros(vector.shape), "variance": jnp.ones(vector.shape)}
    return scales


def update_scales(scales: Scales, steps: Transition, share: Array) -> Scales:
    """The statistics after mixing in `steps` [T, B, ...], which get that `share` of the weight."""

    def mix(name: str, seen: jax.Array) -> jax.Array:
        return (1 - share) * scales[name] + share * seen

    new = {
        "reward_square": mix("reward_square", jnp.square(steps.reward).mean()),
        "reward_most": jnp.maximum(scales["reward_most"], jnp.abs(steps.reward).max()),
    }
    if "mean" in scales:
        vectors = steps.observation["vector"]
        # Summing the differences from one sample keeps a constant coordinate's mean exact.
        offsets = vectors - vectors[0, 0]
        shift = vectors[0, 0] + offsets.mean((0, 1)) - scales["mean"]
        new["mean"] = scales["mean"] + share * shift
        new["variance"] = mix("variance", offsets.var((0, 1)) + (1 - share) * jnp.square(shift))
    return new


def vector_unit(scales: Scales) -> jax.Array:
    """[D]: what a vector is divided by, once its mean is taken off."""
    std = jnp.maximum(jnp.sqrt(scales["variance"]), _RESOLUTION * jnp.abs(scales["mean"]))
    return jnp.where(std > 0, std, 1)


def reward_unit(scales: Scales) -> jax.Array:
    """[]: what a reward is divided by."""
    unit = jnp.maximum(jnp.sqrt(scales["reward_square"]), scales["reward_most"] / _LIMIT)
    return jnp.where(unit > 0, unit, 1)


def standard_observation(params: Params, observation: Observation) -> Observation:
    """`observation`, with any vector [..., D] standardised and clipped if the model has scales."""
    if "scales" not in params or "vector" not in observation:
        return observation
    scales = jax.lax.stop_gradient(params["scales"])
    vector = (observation["vector"] - scales["mean"]) / vector_unit(scales)
    return {**observation, "vector": jnp.clip(vector, -_LIMIT, _LIMIT)}


@jax.named_scope("observe")
def standard_batch(params: Params, batch: Batch) -> Batch:
    """Rewards are divided and not shifted, since a shift would change the value of terminating."""
    if "scales" not in params:
        return batch
    unit = jax.lax.stop_gradient(reward_unit(params["scales"]))
    observation = standard_observation(params, batch.steps.observation)
    steps = batch.steps._replace(observation=observation, reward=batch.steps.reward / unit)
    return batch._replace(steps=steps, returns=batch.returns / unit)


def mean_image(params: Params) -> jax.Array | None:
    """[H, W, C], or None without `model.centre_images`."""
    return jax.lax.stop_gradient(params.get("mean_image"))


def running_mean(mean: jax.Array, value: jax.Array, count: Array) -> jax.Array:
    """The mean of `count` values, and one more."""
    return mean + (value - mean) / (count + 1)


def image_encoder(spec: ModelSpec) -> nn.Module:
    """A network from images [..., H, W, C] to embeddings [..., E]."""
    config = spec.config
    options: dict[str, Any] = spec.options | {"width": config.embedding}
    if config.images == "patch":
        encoder = nets.PatchEncoder(config.channels, _patches(config), **options)
        return BlurredEncoder(encoder, config.blur) if config.blur else encoder
    layers = _ENCODER_96 if len(config.channels) == 5 else {}
    return nets.ConvEncoder(config.channels, centred=config.centre_images, **layers, **options)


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
    options |= {"centred": config.centre_images}
    if len(config.channels) == 5:
        return nets.ConvDecoder((channels[0], *channels), **options, **_DECODER_96)
    return nets.ConvDecoder(channels, **options)


def at_full_size(spec: ModelSpec, decoder: nn.Module) -> nn.Module:
    """A decoder of whole frames, from one that is made of `image_decoder`s."""
    return BlurredDecoder(decoder, spec.config.blur) if spec.config.blur else decoder


def image_error(
    decoder: nn.Module, params: Params, name: str, features: jax.Array, target: Any
) -> Any:
    """[]: the mean squared error per image of the decoder `params[name]`, on features [T, B, F]."""

    def error(shared: Any, features: jax.Array, target: Any, weight: jax.Array) -> Any:
        own, mean = shared
        return apply(decoder, own, features, target, mean, weight, method="squared_error")

    weight = jnp.full(features.shape[:2], 1 / math.prod(features.shape[:2]))
    shared = (params[name], mean_image(params))
    return over_devices(error, shared, features, target, weight, summed=True)


def image_weight(config: ModelConfig, params: Params, image: jax.Array) -> Array:
    """[]: the weight at which guessing the mean image for frames [T, B, ...] costs `image_nats`.

    At a fixed std, a small ball is not worth the KL that it takes to say where it is.
    """
    if not config.image_nats:
        return 1.0
    mean = mean_image(params)
    if config.blur:
        target = cpu_barrier(blurred(image, mean, config.blur))  # fused, it takes far longer
    else:
        target = to_unit(image) - (0 if mean is None else mean)
    return config.image_nats / (jnp.square(target).sum((-3, -2, -1)).mean() / 2 + _LEAST_ERROR)


def _patches(config: ModelConfig) -> Sequence[int]:
    """The patches' sides in the samples that a network sees."""
    first, *others = config.patches
    return (first // STRIDE, *others) if config.blur else config.patches
