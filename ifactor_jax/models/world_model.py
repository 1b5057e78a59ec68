"""The world model: an RSSM, an observation model, heads and regularisers, under one loss."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import distrax
import jax
import jax.numpy as jnp

from .. import registry
from ..common.sharding import over_devices
from ..nets import BlockRSSM, Latent
from ..nets.rssm import Blocks
from ..objectives import gaussian_kl, kl_loss
from ..records import Array, Batch, Metrics, Params, Transition, tile_cameras
from . import scales, staging
from .base import (
    Auxiliary,
    Forward,
    ModelSpec,
    Observation,
    ObservationModel,
    Regulariser,
    Term,
    apply,
)
from .heads import Heads


class LossOutputs(NamedTuple):
    """What the loss computes besides its value."""

    latent: Latent  # [T, B, ...]: posterior samples of the reward-relevant blocks
    auxiliary_inputs: Any  # for `Auxiliary.auxiliary_loss`
    statistics: Params  # see `Losses.statistics`
    metrics: Metrics


def shared_free_nats(spec: ModelSpec, kl: jax.Array) -> jax.Array:
    """KLs [blocks, T, B] -> their term []. The reward-relevant blocks share the free nats."""
    return kl_loss(kl, spec.config.betas, spec.rewarding, spec.config.free_nats)


@dataclasses.dataclass(frozen=True)
class WorldModel:
    """A composition of parts. It holds no arrays, and its methods are pure.

    Its parameters are one dict, to which each part adds its networks and statistics by name.
    """

    spec: ModelSpec
    rssm: BlockRSSM
    observation: ObservationModel
    heads: Heads
    kl_term: Callable[[ModelSpec, jax.Array], jax.Array] = shared_free_nats
    regularisers: tuple[Regulariser, ...] = ()
    auxiliary: Auxiliary | None = None

    def init(self, key: jax.Array) -> tuple[Params, Params]:
        """The model's parameters, and those of its auxiliary networks."""
        encoder, rssm, decoder, reward, continues, auxiliary = jax.random.split(key, 6)
        steps = jax.tree.map(jnp.asarray, self.spec.env.zeros(2, 1))
        batch = Batch(steps, steps.reward, steps.is_last)
        latent = jax.tree.map(lambda x: jnp.stack([x, x]), self.rssm.initial(1))
        features = latent.features()

        params = self.observation.init(jnp.stack([encoder, decoder]), steps.observation, features)
        params["rssm"] = self.rssm.init(rssm, latent, method="prior")
        params |= self.heads.init(jnp.stack([reward, continues]), latent)
        if self.spec.config.standardise:
            params["scales"] = scales.initial(self.spec.env)
        kl = jnp.zeros((len(latent.h), 2, 1))
        embedding = jnp.zeros((2, 1, self.rssm.embedding_width()))
        example = Forward(params, None, batch, embedding, latent, features, kl, key, key, 0)
        for number, regulariser in enumerate(self.all_regularisers(), 1):
            params |= regulariser.init(jax.random.fold_in(reward, number), example)
        return params, self.auxiliary and self.auxiliary.init(auxiliary, example)

    def all_regularisers(self) -> list[Regulariser]:
        """Its own, and then the registered ones that the settings turn on."""
        names = dict.fromkeys(["open_loop", *self.spec.config.regularisers])
        registered = (registry.load("regulariser", name)(self) for name in names)
        return [*self.regularisers, *filter(None, registered)]

    @jax.named_scope("statistics")
    def update_stats(self, params: Params, steps: Transition, updates: Array) -> Params:
        """`params`, with its running statistics moved by a batch [T, B, ...]."""
        stats = self.observation.update_stats(params, steps.observation, updates)
        if "scales" in params:
            stats["scales"] = scales.update(params["scales"], steps, 1 / (updates + 1))
        return params | stats

    def loss(
        self, params: Params, auxiliary_params: Params, batch: Batch, key: jax.Array, updates: Array
    ) -> tuple[jax.Array, LossOutputs]:
        """The loss [] per step of a batch [T, B, ...]: equation 1 of docs/method.md."""
        forward = self.forward(params, auxiliary_params, batch, key, updates)

        reconstruction = self.observation.losses(forward)
        terms = reconstruction.terms | self.heads.terms(params, forward.latent, forward.batch.steps)
        terms["kl"] = Term(self.kl_term(self.spec, forward.kl))
        metrics = {f"kl/block_{i}": kl.mean() for i, kl in enumerate(forward.kl, 1)}
        metrics |= reconstruction.metrics or {}
        auxiliary_inputs = None
        for regulariser in filter(None, [*self.all_regularisers(), self.auxiliary]):
            losses = regulariser.losses(forward)
            terms |= losses.terms
            metrics |= losses.metrics or {}
            auxiliary_inputs = losses.auxiliary_inputs  # the auxiliary comes last

        total = jnp.asarray(sum(term.weight * term.value for term in terms.values()))
        metrics |= {f"loss/{name}": term.value for name, term in terms.items()}
        latent = forward.latent.first(self.spec.rewarding)
        return total, LossOutputs(
            latent, auxiliary_inputs, reconstruction.statistics or {}, metrics
        )

    def forward(
        self, params: Params, auxiliary_params: Params, batch: Batch, key: jax.Array, updates: Array
    ) -> Forward:
        """Encodes a batch [T, B, ...], and infers its states."""
        posterior_key, key = jax.random.split(key)
        noise = self.rssm.noise(posterior_key, batch.returns.shape)
        inputs = ((params, updates), batch.steps, noise)
        embedding, latent, kl = over_devices(self._encode_and_infer, *inputs)
        features = staging.decoder_input(self.spec.config, latent, updates).features()
        if "scales" in params:
            batch = scales.standard_batch(params["scales"], batch)
        return Forward(
            params,
            auxiliary_params,
            batch,
            embedding,
            latent,
            features,
            jnp.stack(kl),
            posterior_key,
            key,
            updates,
        )

    def embed(self, params: Params, observation: Observation) -> jax.Array:
        """Observations [T, B, ...] in the environment's units -> embeddings [T, B, E]."""
        return self.observation.embed(params, _standardised(params, observation))

    def infer(
        self,
        params: Params,
        embedding: jax.Array,
        steps: Transition,
        noise: Blocks,
        updates: Array = 0,
    ) -> tuple[Latent, Blocks]:
        """The states [T, B, ...] of sequences that start from zero, and each block's KL [T, B]."""
        start = self.rssm.initial(steps.is_first.shape[1])
        latent, posteriors = self.posterior(params, start, embedding, steps, noise)
        priors = apply(self.rssm, params["rssm"], latent, method="prior")
        weights = staging.posterior_weights(self.spec.config, updates)
        return latent, tuple(map(gaussian_kl, posteriors, priors, weights))

    def posterior(
        self, params: Params, start: Latent, embedding: jax.Array, steps: Transition, noise: Blocks
    ) -> tuple[Latent, tuple[distrax.Normal, ...]]:
        """Samples [T, B, ...] and posteriors of the blocks that `start` [B, ...] holds."""
        inputs = (start, embedding, steps.action, steps.is_first, noise)
        return apply(self.rssm, params["rssm"], *inputs)

    def observe(
        self, params: Params, start: Latent, steps: Transition, key: jax.Array | None
    ) -> Latent:
        """The states [T, B, ...] after real steps. Without a key, z is the posterior's mean."""
        noise = self.rssm.noise(jax.random.key(0) if key is None else key, steps.is_first.shape)
        if key is None:
            noise = jax.tree.map(jnp.zeros_like, noise)
        return self.posterior(params, start, self.embed(params, steps.observation), steps, noise)[0]

    def observe_step(
        self, params: Params, latent: Latent, step: Transition, key: jax.Array | None
    ) -> Latent:
        """`observe`, for one step [B, ...]."""
        states = self.observe(params, latent, jax.tree.map(lambda x: x[None], step), key)
        return jax.tree.map(lambda x: x[0], states)

    def imagine_step(
        self, params: Params, latent: Latent, action: jax.Array, noise: Blocks
    ) -> Latent:
        """The state [B, ...] after one action [B, A], under the prior."""
        return apply(self.rssm, params["rssm"], latent, action, noise, method="imagine")

    def imagine(self, params: Params, start: Latent, actions: jax.Array, noise: Blocks) -> Latent:
        """The states [H, B, ...] after actions [H, B, A], under the prior."""

        def step(latent: Latent, inputs: tuple[jax.Array, Blocks]) -> tuple[Latent, Latent]:
            latent = self.imagine_step(params, latent, *inputs)
            return latent, latent

        return jax.lax.scan(step, start, (actions, noise))[1]

    def policy_features(self, latent: Latent) -> jax.Array:
        """[..., F]: (h, z) of the reward-relevant blocks, which is all that the policy sees."""
        return latent.first(self.spec.rewarding).features()

    def decode(self, params: Params, features: jax.Array) -> jax.Array:
        """Features [..., F] of all blocks -> observations, in the form of `as_decoded`."""
        decoded = self.observation.decode(params, features)
        return tile_cameras(decoded) if "image" in self.spec.env.observation else decoded

    def decode_all(self, params: Params, features: jax.Array) -> dict[str, jax.Array]:
        """Features [..., F] of all blocks -> observations, in the form that `embed` takes."""
        keys = self.spec.env.observation
        models = {
            key: getattr(self.observation, key) if len(keys) > 1 else self.observation
            for key in keys
        }
        decoded = {key: model.decode(params, features) for key, model in models.items()}
        if "vector" in decoded and (running := params.get("scales")):
            decoded["vector"] = running["mean"] + decoded["vector"] * scales.vector_unit(running)
        return decoded

    def as_decoded(self, params: Params, observation: Observation) -> Array:
        """True observations for display: the cameras side by side, or else standardised vectors."""
        if "image" in observation:
            return tile_cameras(observation["image"])
        return _standardised(params, observation)["vector"]

    def predict(
        self, params: Params, steps: Transition, context: int, key: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """Observations [T, B, ...]: reconstructed, and open-loop after `context` steps."""
        observe_key, imagine_key = jax.random.split(key)
        length, size = steps.is_first.shape
        observed = self.observe(params, self.rssm.initial(size), steps, observe_key)
        start = jax.tree.map(lambda x: x[context - 1], observed)
        noise = self.rssm.noise(imagine_key, (length - context, size))
        imagined = self.imagine(params, start, steps.action[context:], noise)
        frames = self.decode(params, jnp.concatenate([observed.features(), imagined.features()]))
        return frames[:length], jnp.concatenate([frames[:context], frames[length:]])

    def _encode_and_infer(self, shared: Any, steps: Transition, noise: Blocks) -> Any:
        params, updates = shared
        embedding = self.embed(params, steps.observation)
        return embedding, *self.infer(params, embedding, steps, noise, updates)


def make_rssm(spec: ModelSpec, merged: bool, kind: type[BlockRSSM] = BlockRSSM) -> BlockRSSM:
    """The RSSM that the settings describe. With two encoders, a lone block reads both."""
    config = spec.config
    two_encoders = config.two_encoders or "colour_key" in config.separator or spec.gates_pixels
    reads_both = two_encoders and len(spec.graph) == 1
    return kind(
        config.h_sizes,
        config.z_sizes,
        spec.env.action_size,
        2 * config.embedding if reads_both else config.embedding,
        spec.graph,
        std_bias=config.std_bias,
        merged=merged,
        two_embeddings=two_encoders and not reads_both,
        own_embeddings=spec.gates_sensors,
        **spec.options,
    )


def _standardised(params: Params, observation: Observation) -> Observation:
    if "scales" not in params:
        return observation
    return scales.standard_observation(params["scales"], observation)
