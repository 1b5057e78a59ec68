"""`model.sensor_gate`: each block encodes and reconstructs only its own sensors."""

import dataclasses

import jax
import jax.numpy as jnp

from ...common.optimisation import STATISTICS
from ...nets import VectorDecoder, VectorEncoder
from ...records import Array, Params
from ..base import Forward, Losses, ModelSpec, Observation, Term, apply
from ..gates.sensors import SensorGate


@dataclasses.dataclass(frozen=True)
class GatedVector:
    """An `ObservationModel` with one encoder, which each block's sensors pass apart.

    Its parameters are `sensor_encoder`, `sensor_decoders` and the statistic `sensor_gate`.
    """

    spec: ModelSpec
    encoder: VectorEncoder
    decoder: VectorDecoder

    def init(self, keys: jax.Array, observation: Observation, features: jax.Array) -> Params:
        gate_key, *decoder_keys = jax.random.split(keys[1], 1 + len(self.spec.graph))
        decoders = list(map(self.decoder.init, decoder_keys, self._per_block(features)))
        gate = SensorGate.open(gate_key, self.decoder.size, self.spec.env.action_size)
        return {
            "sensor_encoder": self.encoder.init(keys[0], observation["vector"]),
            "sensor_decoders": decoders,
            STATISTICS: {"sensor_gate": gate},
        }

    def update_stats(self, params: Params, observation: Observation, updates: Array) -> Params:
        return {}

    def embed(self, params: Params, observation: Observation) -> jax.Array:
        own = observation["vector"][..., None, :] * self._masks(params)
        embeddings = apply(self.encoder, params["sensor_encoder"], own)
        return embeddings.reshape(*own.shape[:-2], -1)

    def losses(self, forward: Forward) -> Losses:
        """-log p(o_t | s_t): equation 2 of docs/method.md. The gate learns from the same batch."""
        params, batch = forward.params, jax.lax.stop_gradient(forward.batch)
        decoded = self.decode(params, forward.features)
        error = jnp.square(decoded - batch.steps.observation["vector"]).sum(-1)
        terms = {"vector": Term(error.mean() / 2, self.spec.config.vector_weight)}

        key, beside_image = jax.random.fold_in(forward.key, 1), "image" in self.spec.env.observation
        gate = sensor_gate(params).update(batch, key, forward.updates, beside_image)
        sizes = self._masks(params).sum(-1, dtype=float)
        metrics = {f"gate/sensors_of_block_{i}": size for i, size in enumerate(sizes, 1)}
        return Losses(terms, metrics, statistics={"sensor_gate": gate})

    def decode(self, params: Params, features: jax.Array) -> jax.Array:
        parts = zip(params["sensor_decoders"], self._per_block(features), strict=True)
        decoded = jnp.stack([apply(self.decoder, *part) for part in parts], -2)
        return jnp.sum(decoded * self._masks(params), -2)

    def _masks(self, params: Params) -> jax.Array:
        """[blocks, D] bool."""
        return sensor_gate(params).blocks == jnp.arange(len(self.spec.graph))[:, None]

    def _per_block(self, features: jax.Array) -> list[jax.Array]:
        return jnp.split(features, self.spec.block_ends[:-1], -1)


def make(spec: ModelSpec) -> GatedVector:
    """Each block's decoder has half the usual width."""
    (size,), width = spec.env.observation["vector"].shape, spec.config.embedding
    encoder = VectorEncoder(width, **spec.options)
    return GatedVector(spec, encoder, VectorDecoder(size, (width + 1) // 2, **spec.options))


def sensor_gate(params: Params) -> SensorGate:
    """The gate among a world model's parameters."""
    return params[STATISTICS]["sensor_gate"]
