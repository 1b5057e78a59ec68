"""`model.pixel_gate`: blocks 1 and 2 model the pixels that pass a gate, 3 and 4 the others."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np

from ...common.optimisation import STATISTICS
from ...nets.layered_images import LayerDecoder, Layers, TwoEncoders
from ...records import Array, Params
from ..base import Forward, Losses, ModelSpec, Observation, Term
from ..gates import evidence
from ..gates.pixels import PixelGate
from ..heads import Heads
from .image import ImageModel, image_weight, squared_error
from .networks import at_full_size, image_decoder, image_encoder

_BACKGROUND_PATCH = 8


@dataclasses.dataclass(frozen=True)
class GatedImage:
    """An `ObservationModel`. Each of its two layers is black where the other has the pixel.

    It adds the statistic `pixel_gates`, a gate for each camera, to the parameters of `layers`.
    """

    layers: ImageModel  # whose networks take `Layers` in place of images
    spec: ModelSpec

    def init(self, keys: jax.Array, observation: Observation, features: jax.Array) -> Params:
        actions = self.spec.env.action_size
        context = actions + sum(self.spec.config.z_sizes[: self.spec.rewarding])
        gates = [PixelGate.open(actions, context) for _ in _cameras(observation["image"])]
        return self.layers.init(keys, observation, features) | {STATISTICS: {"pixel_gates": gates}}

    def update_stats(self, params: Params, observation: Observation, updates: Array) -> Params:
        front = self.cut(params, observation["image"][:1]).front
        return self.layers.update_stats(params, {"image": front}, updates)

    def embed(self, params: Params, observation: Observation) -> jax.Array:
        return self.layers.embed(params, {"image": self.cut(params, observation["image"])})

    def losses(self, forward: Forward) -> Losses:
        """Equation 2 of docs/method.md for each layer. The gates learn from the same batch."""
        params, image = forward.params, forward.batch.steps.observation["image"]
        layers = self.cut(params, image)
        error = squared_error(self.layers.decoder, params, "decoder", forward.features, layers)
        weight = image_weight(self.spec.config, params, layers.front)
        terms = {"image": Term(error.front / 2, weight), "background": Term(error.back / 2)}

        times = np.maximum(np.arange(len(image) - evidence.STEPS, len(image)), 0)
        outcomes = self._outcomes(forward)
        gates = [
            gate.update(frames, outcomes, forward.updates)
            for gate, frames in zip(_gates(params), _cameras(image[times]), strict=True)
        ]
        metrics = jax.tree.map(lambda *xs: sum(xs) / len(xs), *(gate.metrics() for gate in gates))
        return Losses(terms, metrics, statistics={"pixel_gates": gates})

    def decode(self, params: Params, features: jax.Array) -> jax.Array:
        # Each decoder leaves out the mean image, and black, which is -0.5, is in both layers.
        mean = params.get("mean_image", jnp.zeros(self.spec.env.observation["image"].shape))
        stride = self.layers.decoder.stride
        coarse = mean[::stride, ::stride].repeat(stride, 0).repeat(stride, 1)
        return self.layers.decode(params | {"mean_image": mean + coarse + 0.5}, features)

    def cut(self, params: Params, image: jax.Array) -> Layers:
        """Images [..., H, W, C] as two layers, which add up to them."""
        passed = jnp.concatenate(list(map(PixelGate.passed, _gates(params), _cameras(image))), -1)
        return Layers(passed, image - passed)

    def _outcomes(self, forward: Forward) -> evidence.Outcomes:
        steps = forward.batch.steps
        latent = forward.latent.first(self.spec.rewarding)
        error = steps.reward - Heads(self.spec).observed_reward(forward.params, latent)
        context = jnp.concatenate([steps.action, *latent.z], -1)
        context = (context[-1] - context.mean((0, 1))) / (context.std((0, 1)) + 1e-6)
        valid = ~steps.is_first[1 - evidence.STEPS :].any(0)
        outcomes = evidence.Outcomes(
            steps.action[-1], error[-1], steps.reward.var(), context, valid
        )
        return jax.lax.stop_gradient(outcomes)  # the gates' tests are no part of the loss


def make(spec: ModelSpec) -> GatedImage:
    """The background has small patch networks, at half the resolution if the image allows it."""
    config = dataclasses.replace(spec.config, blur=0.0)
    if config.images == "conv":
        config = dataclasses.replace(
            config, images="patch", channels=(24,), patches=(_BACKGROUND_PATCH,)
        )
    side = 2 * math.prod(config.patches)
    stride = 1 if any(x % side for x in spec.env.observation["image"].shape[:2]) else 2
    behind = spec._replace(config=config)
    encoder = TwoEncoders(image_encoder(spec), image_encoder(behind), stride)
    front, back = at_full_size(spec, image_decoder(spec)), image_decoder(behind, stride=stride)
    decoder = LayerDecoder(front, back, spec.splits[0], stride)
    return GatedImage(ImageModel(encoder, decoder, spec.config), spec)


def _gates(params: Params) -> list[PixelGate]:
    return params[STATISTICS]["pixel_gates"]


def _cameras(image: jax.Array) -> list[jax.Array]:
    return jnp.split(image, image.shape[-1] // 3, -1)
