"""An image and a vector observed together."""

import dataclasses

import jax
import jax.numpy as jnp

from ...common.optimisation import merged
from ...records import Array, Params
from ..base import Forward, Losses, ModelSpec, Observation, ObservationModel


@dataclasses.dataclass(frozen=True)
class ImageAndVector:
    """An `ObservationModel` that adds the embeddings of two, and has the losses of both."""

    image: ObservationModel
    vector: ObservationModel
    spec: ModelSpec

    def init(self, keys: jax.Array, observation: Observation, features: jax.Array) -> Params:
        vector_keys = jax.vmap(jax.random.fold_in, (0, None))(keys, 2)
        params = self.image.init(keys, observation, features)
        return merged(params, self.vector.init(vector_keys, observation, features))

    def update_stats(self, params: Params, observation: Observation, updates: Array) -> Params:
        return self.image.update_stats(params, observation, updates)

    def embed(self, params: Params, observation: Observation) -> jax.Array:
        """Each has one part, two, or one for each of four blocks. The coarser one is repeated."""
        size = self.spec.config.embedding
        embeddings = [part.embed(params, observation) for part in (self.image, self.vector)]
        width, leading = max(x.shape[-1] for x in embeddings), embeddings[0].shape[:-1]
        image, vector = (
            jnp.repeat(x.reshape(*leading, -1, size), width // x.shape[-1], -2) for x in embeddings
        )
        return (image + vector).reshape(*leading, width)

    def losses(self, forward: Forward) -> Losses:
        image, vector = self.image.losses(forward), self.vector.losses(forward)
        return Losses(
            image.terms | vector.terms,
            (image.metrics or {}) | (vector.metrics or {}),
            statistics=(image.statistics or {}) | (vector.statistics or {}),
        )

    def decode(self, params: Params, features: jax.Array) -> jax.Array:
        return self.image.decode(params, features)
