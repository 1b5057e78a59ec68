"""A world model on a graph of blocks: its networks, and the loss that joins them."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import distrax
import flax.linen as nn
import jax
import jax.numpy as jnp

from .. import nets
from ..nets.graph import DREAMER_GRAPH, Block, rewarding_count
from ..nets.rssm import Blocks, Latent
from ..objectives.kl import gaussian_kl, kl_loss
from ..records import Array, Batch, EnvSpec, Transition
from ..settings.schema import Config
from ..sharding import over_devices
from .base import Metrics, Observed, Params, apply, net_options
from .open_loop import follow, forecast, forecast_count
from .scales import standard_rewards
from .senses import Senses
from .staging import posterior_weights, staged


class SideTerms(NamedTuple):
    """What a side learner adds to the model's loss, and what it learns from."""

    terms: Metrics
    weights: dict[str, Any]  # by the name of any term
    inputs: Any


class BlockModel:
    """A `WorldModel`. As it stands it is Dreamer's; the other agents' models extend it.

    Its parameters are a dict with the Flax variables of each network, by the network's name,
    and the statistics of its `Senses`.
    """

    rssm_type = nets.BlockRSSM
    shared_mask = False  # the background also has a say in a masked decoder's mask
    side_steps = 0

    def __init__(
        self, config: Config, spec: EnvSpec, dtype: Any = jnp.float32, merged: bool = False
    ) -> None:
        model, options = config.model, net_options(config.net, dtype)
        self.config, self.spec, self.options = config, spec, options
        self.rewarding = rewarding_count(self.graph)
        self.senses = Senses(model, spec, options, self.rewarding, self.shared_mask)
        one_reads_both = model.foreground and len(self.graph) == 1
        self.rssm = self.rssm_type(
            model.h_sizes,
            model.z_sizes,
            spec.action_size,
            model.embedding * (1 + one_reads_both),
            self.graph,
            std_bias=model.std_bias,
            merged=merged and self.rssm_type is nets.BlockRSSM,
            two_embeddings=(model.two_encoders or model.foreground) and not one_reads_both,
            **options,
        )
        self.head = nets.ScalarHead(model.head, config.net.output_gain, **options)

    @property
    def graph(self) -> Sequence[Block]:
        return DREAMER_GRAPH

    def init(self, key: jax.Array) -> tuple[Params, Params]:
        encoder, rssm, decoder, reward, continuation, side = jax.random.split(key, 6)
        steps = jax.tree.map(jnp.asarray, self.spec.zeros(2, 1))
        latent = jax.tree.map(lambda x: jnp.stack([x, x]), self.rssm.initial(1))
        features = self.features(latent)
        params = self.senses.init(encoder, decoder, steps, latent.features())
        params["rssm"] = self.rssm.init(rssm, latent, method="prior")
        params["reward"] = self.head.init(reward, features)
        if self.spec.can_terminate:
            params["continuation"] = self.head.init(continuation, features)
        params |= self.init_more(jax.random.fold_in(reward, 1), latent)
        return params, self.init_side(side, latent, Batch(steps, steps.reward, steps.is_last))

    def init_more(self, key: jax.Array, latent: Latent) -> Params:
        """The parameters of a subclass's own networks, by name."""
        return {}

    def init_side(self, key: jax.Array, latent: Latent, batch: Batch) -> Params:
        return None

    def track(self, params: Params, batch: Batch, updates: jax.Array) -> Params:
        return self.senses.track(params, batch.steps, updates)

    def embed(self, params: Params, steps: Transition) -> jax.Array:
        return self.senses.embed(params, steps)

    def observe(
        self, params: Params, start: Latent, steps: Transition, key: jax.Array
    ) -> tuple[Latent, tuple[distrax.Normal, ...]]:
        """The states [T, B, ...] and posteriors of the blocks that `start` holds."""
        noise = self.rssm.noise(key, steps.is_first.shape)
        return self.posterior(params, start, self.embed(params, steps), steps, noise)

    def posterior(
        self, params: Params, start: Latent, embedding: jax.Array, steps: Transition, noise: Blocks
    ) -> tuple[Latent, tuple[distrax.Normal, ...]]:
        """`observe`, from the steps' embeddings and with the given noise."""
        inputs = (start, embedding, steps.action, steps.is_first, noise)
        return apply(self.rssm, params["rssm"], *inputs)

    def infer(
        self,
        params: Params,
        embedding: jax.Array,
        steps: Transition,
        noise: Blocks,
        updates: Array = 0,
    ) -> tuple[Latent, Blocks]:
        """The states of windows that start from nothing, and each block's KL [T, B]."""
        start = self.rssm.initial(steps.is_first.shape[1])
        latent, posteriors = self.posterior(params, start, embedding, steps, noise)
        priors = apply(self.rssm, params["rssm"], latent, method="prior")
        weights = posterior_weights(self.config.model, updates)
        return latent, tuple(gaussian_kl(*x) for x in zip(posteriors, priors, weights, strict=True))

    def loss(
        self, params: Params, side: Params, batch: Batch, key: jax.Array, updates: jax.Array
    ) -> tuple[jax.Array, Observed]:
        """Minus the objective per step, without the likelihoods' constants."""
        model, shape = self.config.model, batch.returns.shape
        observe_key, shuffle_key = jax.random.split(key)
        if model.standardise:
            batch = standard_rewards(params["scales"], batch)

        def of_windows(shared: Any, windows: Any) -> tuple[tuple[Latent, Blocks], Metrics]:
            (params, updates), (steps, noise, blind_noise, weight) = shared, windows
            latent, kl = self.infer(params, self.embed(params, steps), steps, noise, updates)
            terms = self.prediction_losses(params, latent, steps, weight, updates)
            if model.open_loop:
                terms |= self.open_loop_losses(params, latent, steps, blind_noise, weight)
            return (latent, kl), terms

        weight = jnp.full(shape, 1 / batch.returns.size, jnp.float32)
        blind = (forecast_count(shape[0], model.open_loop), shape[1])
        blind_noise = self.noise(jax.random.fold_in(observe_key, 1), blind)
        windows = (batch.steps, self.noise(observe_key, shape), blind_noise, weight)
        (latent, kl), terms = over_devices(of_windows, (params, updates), windows)
        terms["kl"] = self.kl_term(kl)
        weights: dict[str, Any] = dict.fromkeys(("reward", "open_loop_reward"), model.reward_weight)
        weights |= {"vector": model.vector_weight, "foreground": model.foreground_weight}
        added = self.side_terms(side, latent, batch, shuffle_key, updates)
        terms, weights = terms | added.terms, weights | added.weights
        total = jnp.asarray(sum(weights.get(name, 1.0) * term for name, term in terms.items()))
        metrics = {f"loss/{name}": term for name, term in terms.items()}
        metrics |= {f"kl/block_{i + 1}": block.mean() for i, block in enumerate(kl)}
        if self.senses.foreground:
            metrics["foreground/share"] = self.senses.foreground.share(params)
        return total, Observed(latent.first(self.rewarding), added.inputs, metrics)

    def kl_term(self, kl: Blocks) -> jax.Array:
        model = self.config.model
        return kl_loss(jnp.stack(kl), model.betas, self.rewarding, model.free_nats)

    def side_terms(
        self, side: Params, latent: Latent, batch: Batch, key: jax.Array, updates: jax.Array
    ) -> SideTerms:
        return SideTerms({}, {}, None)

    def side_loss(self, side: Params, inputs: Any) -> tuple[jax.Array, Metrics]:
        return jnp.zeros(()), {}

    def initial(self, batch_size: int) -> Latent:
        return self.rssm.initial(batch_size, rewarding_only=True)

    def filter(self, params: Params, latent: Latent, step: Transition, key: jax.Array) -> Latent:
        states, _ = self.observe(params, latent, jax.tree.map(lambda x: x[None], step), key)
        return jax.tree.map(lambda x: x[0], states)

    def noise(self, key: jax.Array, shape: tuple[int, ...]) -> Blocks:
        return self.rssm.noise(key, shape)

    def imagine(self, params: Params, latent: Latent, action: jax.Array, noise: Blocks) -> Latent:
        return apply(self.rssm, params["rssm"], latent, action, noise, method="imagine")

    def features(self, latent: Latent) -> jax.Array:
        return latent.first(self.rewarding).features()

    def outcome(self, params: Params, features: jax.Array) -> tuple[jax.Array, jax.Array]:
        reward = apply(self.head, params["reward"], features)
        if not self.spec.can_terminate:
            return reward, jnp.ones_like(reward)
        return reward, nn.sigmoid(apply(self.head, params["continuation"], features))

    def predict(
        self, params: Params, steps: Transition, context: int, key: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        observe_key, imagine_key = jax.random.split(key)
        start = self.rssm.initial(steps.is_first.shape[1])
        seen, _ = self.observe(params, start, steps, observe_key)
        actions = steps.action[context:]
        last_seen = jax.tree.map(lambda x: x[context - 1], seen)
        noise = self.noise(imagine_key, actions.shape[:2])
        blind = follow(functools.partial(self.imagine, params), last_seen, actions, noise)
        features = jnp.concatenate([seen.features(), blind.features()])
        frames, length = self.senses.decode(params, features), len(steps.action)
        return frames[:length], jnp.concatenate([frames[:context], frames[length:]])

    def prediction_losses(
        self, params: Params, latent: Latent, steps: Transition, weight: jax.Array, updates: Array
    ) -> Metrics:
        """Negative log-likelihoods, summed with `weight` [T, B]: unit Gaussians and a Bernoulli."""
        drawn = staged(self.config.model, latent, updates).features()
        terms = self.senses.losses(params, drawn, steps, weight)
        return terms | self._outcome_losses(params, latent, steps, weight)

    def open_loop_losses(
        self, params: Params, latent: Latent, steps: Transition, noise: Blocks, weight: jax.Array
    ) -> Metrics:
        """The losses of reward and continuation on states predicted from the actions alone."""
        imagine = functools.partial(self.imagine, params)
        states, later, weight = forecast(
            imagine, self.reward_blocks(latent), steps, noise, weight, self.config.model.open_loop
        )
        terms = self._outcome_losses(params, states, later, weight)
        return {f"open_loop_{name}": term for name, term in terms.items()}

    def reward_blocks(self, latent: Latent) -> Latent:
        """Those that `observed_reward` reads."""
        return latent.first(self.rewarding)

    def observed_reward(self, params: Params, latent: Latent) -> jax.Array:
        """The reward that the environment is expected to give."""
        return apply(self.head, params["reward"], self.features(latent))

    def _outcome_losses(
        self, params: Params, latent: Latent, steps: Transition, weight: jax.Array
    ) -> Metrics:
        reward, features = self.observed_reward(params, latent), self.features(latent)
        terms = {"reward": jnp.sum(weight * jnp.square(reward - steps.reward)) / 2}
        if self.spec.can_terminate:
            goes_on = distrax.Bernoulli(apply(self.head, params["continuation"], features))
            terms["continuation"] = -jnp.sum(weight * goes_on.log_prob(~steps.is_terminal))
        return terms


def block_features(latent: Latent, index: int) -> jax.Array:
    """[..., F]: (h, z) of one block."""
    return jnp.concatenate([latent.h[index], latent.z[index]], -1)
