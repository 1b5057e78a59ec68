"""A world model's way from observations to embeddings, and from features back."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from ..nets.base import to_pixels, to_unit
from ..nets.vectors import VectorDecoder, VectorEncoder
from ..records import Array, EnvSpec, Transition, tile_cameras
from ..settings.learning import ModelConfig
from . import scales
from .base import Metrics, Params, apply
from .foreground import Foreground
from .observations import Options, make_decoder, make_encoder


class Senses:
    """Its parameters are `encoder` and `decoder`, and the statistics `mean_image` and `scales`.

    A vector that comes beside an image has `vector_encoder` and `vector_decoder`, and the two
    embeddings are summed.
    """

    def __init__(
        self, model: ModelConfig, spec: EnvSpec, options: Options, rewarding: int, shared_mask: bool
    ) -> None:
        self.model, self.spec = model, spec
        self.key = "image" if "image" in spec.observation else "vector"
        self.foreground = Foreground(spec) if model.foreground else None
        self.encoder = make_encoder(model, spec, options)
        self.decoder = make_decoder(model, spec, options, rewarding, shared_mask)
        self._beside = None
        if len(spec.observation) > 1:
            (size,), width = spec.observation["vector"].shape, model.embedding
            self._beside = VectorEncoder(width, **options), VectorDecoder(size, width, **options)

    def init(
        self, encoder_key: jax.Array, decoder_key: jax.Array, steps: Transition, features: jax.Array
    ) -> dict[str, Any]:
        seen = steps.observation
        params: dict[str, Any] = {
            "encoder": self.encoder.init(encoder_key, seen[self.key]),
            "decoder": self.decoder.init(decoder_key, features),
        }
        if self._beside:
            keys = [jax.random.fold_in(key, 2) for key in (encoder_key, decoder_key)]
            params["vector_encoder"] = self._beside[0].init(keys[0], seen["vector"])
            params["vector_decoder"] = self._beside[1].init(keys[1], features)
        if self.model.centre_images and self.key == "image":
            params["mean_image"] = jnp.zeros(self.spec.observation["image"].shape, jnp.float32)
        if self.model.standardise:
            params["scales"] = scales.initial(self.spec)
        if self.foreground:
            params |= self.foreground.init(jax.random.fold_in(encoder_key, 1), seen["image"])
        return params

    def track(self, params: Params, steps: Transition, updates: Array) -> Params:
        # Frames of one window are much alike, so the first of each is enough.
        frames = steps.observation[self.key][0]
        seen = self.foreground.statistics(frames) if self.foreground else {}
        if "mean_image" in params:
            # A ghost of the agent in the mean would hide it from the foreground in its usual pose.
            frames = self.foreground.cut(params, frames).back if self.foreground else frames
            seen["mean_image"] = to_unit(frames).mean(0)
        moved: Params = {k: params[k] + (x - params[k]) / (updates + 1) for k, x in seen.items()}
        if "scales" in params:
            moved["scales"] = scales.track(params["scales"], steps, 1 / (updates + 1))
        return params | moved

    def embed(self, params: Params, steps: Transition) -> jax.Array:
        embedding = apply(self.encoder, params["encoder"], *self.target(params, steps))
        if not self._beside:
            return embedding
        more = apply(self._beside[0], params["vector_encoder"], _vector(params, steps.observation))
        return embedding + jnp.tile(more, embedding.shape[-1] // more.shape[-1])

    def losses(
        self, params: Params, features: jax.Array, steps: Transition, weight: jax.Array
    ) -> Metrics:
        """Half the squared errors of what `features` draw, summed with `weight` [T, B]."""
        inputs = (features, *self.target(params, steps), weight)
        error = apply(self.decoder, params["decoder"], *inputs, method="squared_error")
        if self.foreground:
            action = self.foreground.loss(params, steps, weight)
            terms = {"foreground": error.front / 2, "image": error.back / 2, "action": action}
        else:
            terms = {self.key: error / 2}
        if self._beside:
            inputs = (features, _vector(params, steps.observation), None, weight)
            own = params["vector_decoder"]
            terms["vector"] = apply(self._beside[1], own, *inputs, method="squared_error") / 2
        return terms

    def target(self, params: Params, steps: Transition) -> tuple[Any, jax.Array | None]:
        """What the encoder reads and the decoder draws, and what both subtract from it."""
        if self.key == "vector":
            return _vector(params, steps.observation), None
        seen: Any = steps.observation["image"]
        if self.foreground:
            seen = self.foreground.cut(params, seen)
        # The mean is a statistic of the data, which no loss may move.
        return seen, jax.lax.stop_gradient(params.get("mean_image"))

    def shown(self, params: Params, observation: Mapping[str, Array]) -> Array:
        """For a picture: the cameras side by side, or else the vector in the model's units."""
        if self.key == "image":
            return tile_cameras(observation["image"])
        return _vector(params, observation)

    def decode(self, params: Params, features: jax.Array) -> jax.Array:
        """What the features [..., F] of all blocks stand for, as `shown` gives it."""
        decoded = apply(self.decoder, params["decoder"], features)
        if self.key == "vector":
            return decoded
        return tile_cameras(to_pixels(decoded + params.get("mean_image", 0.0)))


def _vector(params: Params, observation: Mapping[str, Array]) -> Array:
    vector = observation["vector"]
    return scales.standard_vector(params["scales"], vector) if "scales" in params else vector
