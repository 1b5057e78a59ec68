"""`model.foreground`: a colour key, learned from the actions, cuts each image into two layers."""

import dataclasses

import jax
import jax.numpy as jnp

from ...errors import InputError
from ...nets._fast.barrier import cpu_barrier
from ...nets.base import to_pixels
from ...nets.colour_key import COLOURS, ColourKey, colour_index, colour_shares, standing_out
from ...nets.layered_images import LayerDecoder, Layers, TwoEncoders
from ...records import Array, Params, Transition
from ..base import Forward, Losses, ModelSpec, Observation, Term, apply
from .image import ImageModel, running_mean, squared_error
from .networks import image_decoder, image_encoder

_KEY_STEPS = 4  # of each sequence that the key learns from; it has few parameters


@dataclasses.dataclass(frozen=True)
class Foreground:
    """An `ObservationModel`. The reward-relevant blocks model the foreground, the rest the rest.

    It adds `colour_key` and the statistic `colour_shares` to the parameters of `layers`.
    """

    layers: ImageModel  # whose networks take `Layers` in place of images
    key: ColourKey
    weight: float  # of the foreground's reconstruction

    def init(self, keys: jax.Array, observation: Observation, features: jax.Array) -> Params:
        return self.layers.init(keys, observation, features) | {
            "colour_key": self.key.init(jax.random.fold_in(keys[0], 1), observation["image"]),
            "colour_shares": jnp.full(COLOURS, 1 / COLOURS, jnp.float32),
        }

    def update_stats(self, params: Params, observation: Observation, updates: Array) -> Params:
        frames = observation["image"][:1]
        # If the mean image showed the agent, the foreground would lose it in its usual pose.
        stats = self.layers.update_stats(params, {"image": self.cut(params, frames).back}, updates)
        shares = running_mean(params["colour_shares"], colour_shares(frames), updates)
        return stats | {"colour_shares": shares}

    def embed(self, params: Params, observation: Observation) -> jax.Array:
        return self.layers.embed(params, {"image": self.cut(params, observation["image"])})

    def losses(self, forward: Forward) -> Losses:
        """Equation 2 of docs/method.md for each layer, and the key's inverse dynamics."""
        params, steps = forward.params, forward.batch.steps
        layers = self.cut(params, steps.observation["image"])
        error = squared_error(self.layers.decoder, params, "decoder", forward.features, layers)
        terms = {
            "foreground": Term(error.front / 2, self.weight),
            "image": Term(error.back / 2),
            "action": Term(self.action_loss(params, steps)),
        }
        share = (params["colour_shares"] * self.colours(params)).sum()
        return Losses(terms, {"foreground/share": share})

    def decode(self, params: Params, features: jax.Array) -> jax.Array:
        return self.layers.decode(params, features)

    def colours(self, params: Params) -> jax.Array:
        """[COLOURS] bool: the foreground's colours. No gradient passes through the choice."""
        scores = apply(self.key, params["colour_key"], method="scores")
        return standing_out(scores, params["colour_shares"])

    def cut(self, params: Params, image: jax.Array) -> Layers:
        """Images [..., H, W, 3] as two layers, whose gaps are filled with the mean image."""
        inside = self.colours(params).at[colour_index(image)].get(mode="promise_in_bounds")
        inside = cpu_barrier(inside)[..., None]
        blank = to_pixels(params.get("mean_image", jnp.zeros(())))
        return Layers(jnp.where(inside, image, blank), jnp.where(inside, blank, image))

    def action_loss(self, params: Params, steps: Transition) -> jax.Array:
        """[]: the mean squared error of the actions that the key reads from steps [T, B, ...]."""
        predicted = apply(self.key, params["colour_key"], steps.observation["image"][:_KEY_STEPS])
        error = jnp.square(predicted - steps.action[1:_KEY_STEPS]).mean(-1)
        return jnp.mean(error * ~steps.is_first[1:_KEY_STEPS])


def make(spec: ModelSpec) -> Foreground:
    """Each layer has its own encoder and decoder. The background's may be coarser."""
    if spec.env.observation["image"].shape[-1] != 3:
        raise InputError("model.foreground needs one camera, not several.")
    config, stride = spec.config, spec.config.background_stride
    encoder = TwoEncoders(image_encoder(spec), image_encoder(spec), stride)
    front, back = image_decoder(spec), image_decoder(spec, stride=stride)
    decoder = LayerDecoder(front, back, spec.splits[0], stride)
    layers = ImageModel(encoder, decoder, config)
    return Foreground(layers, ColourKey(spec.env.action_size), config.foreground_weight)
