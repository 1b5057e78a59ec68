"""Step 3, infer: the world model, which turns a sequence of observations into blocks of state."""

import dataclasses
import functools
from typing import Any, Self

import distrax
import flax.linen as nn
import jax
import jax.numpy as jnp

from ..common.optimisation import merged
from ..common.sharding import batch_of_one, over_devices, take
from ..config import ModelConfig
from ..nets import BlockRSSM, Latent, ScalarHead
from ..nets.base import cut
from ..nets.rssm import Blocks
from ..objectives import gaussian_kl
from ..objectives.gradients import scale_gradient
from ..records import Array, Batch, Params, Transition, tile_cameras
from .observe import (
    initial_scales,
    standard_batch,
    standard_observation,
    update_scales,
    vector_unit,
)
from .parts import Forward, ModelSpec, Observation, State, apply, latent_of, memory_of, with_memory
from .separate import Separator, WholeImage, choose_separators

# Updates over which one of `model.late_blocks` fades in. The decoder must find a use for it before
# the KL penalises it, or its posterior collapses for good.
_DECODER_RAMP, _KL_RAMP = 50, 2000


@dataclasses.dataclass(frozen=True)
class Heads:
    """Its parameters are `reward`, and `continuation` where episodes can terminate."""

    spec: ModelSpec

    @property
    def net(self) -> ScalarHead:
        """The architecture of each head."""
        return ScalarHead(self.spec.config.head, self.spec.net.output_gain, **self.spec.options)

    @property
    def blocks(self) -> int:
        """How many of the first blocks they read."""
        return self.spec.rewarding

    def init(self, keys: jax.Array, latent: Latent) -> Params:
        """The heads' parameters, from keys [2] and an example state."""
        features = latent.first(self.spec.rewarding).features()
        names = ("reward", "continuation") if self.spec.env.can_terminate else ("reward",)
        return {name: self.net.init(keys[i], features) for i, name in enumerate(names)}

    def predict(self, params: Params, features: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The policy's features [..., F] -> its reward [...], and the chance [...] to continue."""
        reward = apply(self.net, params["reward"], features)
        if not self.spec.env.can_terminate:
            return reward, jnp.ones_like(reward)
        return reward, nn.sigmoid(apply(self.net, params["continuation"], features))

    def observed_reward(self, params: Params, latent: Latent) -> jax.Array:
        """[...]: the reward that the environment is expected to give in a state [...]."""
        return apply(self.net, params["reward"], latent.first(self.spec.rewarding).features())


@dataclasses.dataclass(frozen=True)
class WorldModel:
    """A composition of parts. It holds no arrays, and its methods are pure.

    Its parameters are one dict, to which each part adds its networks and statistics by name.
    """

    spec: ModelSpec
    separators: tuple[Separator, ...]  # one for each entry of the observation, the image's first
    rssm: BlockRSSM
    heads: Heads

    @classmethod
    def of(
        cls,
        spec: ModelSpec,
        image: type[WholeImage] = WholeImage,
        rssm: type[BlockRSSM] | None = None,
        heads: type[Heads] = Heads,
    ) -> Self:
        """The model that the settings describe. A baseline may bring its own kind of a part."""
        config, separators = spec.config, choose_separators(spec, image)
        views, is_lone = max(x.views for x in separators), len(spec.graph) == 1
        recurrence = (rssm or spec.compute.rssm)(
            config.h_sizes,
            config.z_sizes,
            spec.env.action_size,
            config.embedding * (views if is_lone else 1),  # a lone block reads every view
            spec.graph,
            std_bias=config.std_bias,
            two_embeddings=views == 2 and not is_lone,
            own_embeddings=views > 2,
            **spec.options,
        )
        return cls(spec, separators, recurrence, heads(spec))

    def init(self, keys: jax.Array, observation: Observation, latent: Latent) -> Params:
        """Its parameters, from keys [5] and an example sequence [T, B, ...]."""
        params = self.heads.init(keys[3:], latent)
        params["rssm"] = self.rssm.init(keys[1], latent, method="prior")
        own_keys = jnp.stack([keys[0], keys[2]])
        for separator in self.separators:
            own = separator.init(own_keys, observation[separator.key], latent.features())
            params = merged(params, own)
            own_keys = jax.vmap(jax.random.fold_in, (0, None))(own_keys, 2)
        if self.spec.config.standardise:
            params["scales"] = initial_scales(self.spec.env)
        return params

    @jax.named_scope("observe")
    def update_stats(self, params: Params, steps: Transition, updates: Array) -> Params:
        """`params`, with its running statistics moved by a batch [T, B, ...]."""
        for x in self.separators:
            params = merged(params, x.update_stats(params, steps.observation[x.key], updates))
        if "scales" in params:
            params["scales"] = update_scales(params["scales"], steps, 1 / (updates + 1))
        return params

    def forward(
        self, params: Params, auxiliary_params: Params, batch: Batch, key: jax.Array, updates: Array
    ) -> Forward:
        """Encodes a batch [T, B, ...], and infers its states."""

        def on_device(shared: Any, steps: Transition, kept: Any, noise: Blocks) -> Any:
            params, updates = shared
            prepared = self.prepare(params, steps.observation, kept)
            start = self.initial(steps.is_first.shape[1])
            embedding, _ = self._follow(params, start, prepared, steps.is_first)
            return prepared, embedding, *self.infer(params, embedding, steps, noise, updates)

        posterior_key, key = jax.random.split(key)
        noise = self.rssm.noise(posterior_key, batch.returns.shape)
        outputs = over_devices(on_device, (params, updates), batch.steps, batch.prepared, noise)
        prepared, embedding, latent, kl = outputs
        features = decoder_input(self.spec.config, latent, updates).features()
        inferred = (embedding, latent, features, jnp.stack(kl), posterior_key, key)
        batch = standard_batch(params, batch)
        forward = Forward(params, auxiliary_params, batch, *inferred, updates, prepared)
        return forward if batch.is_unseen is None else self._predict_unseen(forward, noise)

    def initial(self, batch_size: int) -> State:
        """The state [B, ...] before an episode, which is all zeros."""
        size = sum(x.memory_size for x in self.separators)
        return with_memory(self.rssm.initial(batch_size), jnp.zeros((batch_size, size), "f4"))

    @jax.named_scope("separate")
    def prepare(self, params: Params, observation: Observation, kept: Any = None) -> dict[str, Any]:
        """Observations [T, B, ...] in the environment's units -> what each separator follows.

        A replay may have `kept` some of that.
        """
        observation, kept = standard_observation(params, observation), kept or {}
        others = (x for x in self.separators if x.key not in kept)
        return kept | {x.key: x.prepare(params, observation[x.key]) for x in others}

    def embed(self, params: Params, observation: Observation, is_first: Array = False) -> jax.Array:
        """Observations [T, B, ...] in the environment's units -> embeddings [T, B, views x E]."""
        shape = observation[self.separators[0].key].shape[:2]
        start, is_first = self.initial(shape[1]), jnp.broadcast_to(is_first, shape)
        return self._follow(params, start, self.prepare(params, observation), is_first)[0]

    @jax.named_scope("infer")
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
        latent, posteriors = self._posterior(params, start, embedding, steps, noise)
        priors = apply(self.rssm, params["rssm"], latent, method="prior")
        weights = posterior_weights(self.spec.config, updates)
        return latent, tuple(map(gaussian_kl, posteriors, priors, weights))

    def observe(
        self, params: Params, start: State, steps: Transition, key: jax.Array | None
    ) -> State:
        """The states [T, B, ...] after real steps. Without a key, z is the posterior's mean."""
        noise = self.rssm.noise(jax.random.key(0) if key is None else key, steps.is_first.shape)
        if key is None:
            noise = jax.tree.map(jnp.zeros_like, noise)
        prepared = self.prepare(params, steps.observation)
        embedding, memory = self._follow(params, start, prepared, steps.is_first)
        latent = self._posterior(params, latent_of(start), embedding, steps, noise)[0]
        return with_memory(latent, memory)

    def observe_step(
        self, params: Params, latent: State, step: Transition, key: jax.Array | None
    ) -> State:
        """`observe`, for one step [B, ...]."""
        return take(self.observe(params, latent, batch_of_one(step), key))

    def imagine_step(
        self, params: Params, latent: Latent, action: jax.Array, noise: Blocks
    ) -> Latent:
        """The state [B, ...] after one action [B, A], under the prior."""
        return apply(self.rssm, params["rssm"], latent, action, noise, method="imagine")

    def imagine(self, params: Params, start: State, actions: jax.Array, noise: Blocks) -> Latent:
        """The states [H, B, ...] after actions [H, B, A], under the prior."""

        def step(latent: Latent, inputs: tuple[jax.Array, Blocks]) -> tuple[Latent, Latent]:
            latent = self.imagine_step(params, latent, *inputs)
            return latent, latent

        return jax.lax.scan(step, latent_of(start), (actions, noise))[1]

    def policy_features(self, latent: State) -> jax.Array:
        """[..., F]: (h, z) of the reward-relevant blocks, which is all that the policy sees."""
        return latent.first(self.spec.rewarding).features()

    def decode_all(self, params: Params, features: jax.Array) -> dict[str, jax.Array]:
        """Features [..., F] of all blocks -> observations, in the form that `embed` takes."""
        decoded = {x.key: x.decode(params, features) for x in self.separators}
        if "vector" in decoded and (scales := params.get("scales")):
            decoded["vector"] = scales["mean"] + decoded["vector"] * vector_unit(scales)
        return decoded

    def decode(self, params: Params, features: jax.Array) -> jax.Array:
        """The same for display: the cameras side by side, or else standardised vectors."""
        decoded = self.separators[0].decode(params, features)
        return tile_cameras(decoded) if "image" in self.spec.env.observation else decoded

    def as_decoded(self, params: Params, observation: Observation) -> Array:
        """True observations, in the form of `decode`."""
        if "image" in observation:
            return tile_cameras(observation["image"])
        return standard_observation(params, observation)["vector"]

    def predict(
        self, params: Params, steps: Transition, context: int, key: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """Observations [T, B, ...]: reconstructed, and open-loop after `context` steps."""
        observe_key, imagine_key = jax.random.split(key)
        length, size = steps.is_first.shape
        observed = self.observe(params, self.initial(size), steps, observe_key)
        start = jax.tree.map(lambda x: x[context - 1], observed)
        noise = self.rssm.noise(imagine_key, (length - context, size))
        imagined = self.imagine(params, start, steps.action[context:], noise)
        frames = self.decode(params, jnp.concatenate([observed.features(), imagined.features()]))
        return frames[:length], jnp.concatenate([frames[:context], frames[length:]])

    def _predict_unseen(self, forward: Forward, noise: Blocks) -> Forward:
        """A step with no observation of its own teaches only its reward and its ending.

        Its state is the prior's, it has no KL, and its copy is decoded from the step before.
        """
        is_unseen, features = forward.batch.is_unseen, forward.features
        priors = apply(self.rssm, forward.params["rssm"], forward.latent, method="prior")
        z = tuple(
            jnp.where(is_unseen[..., None], prior.loc + prior.scale * own, z)
            for prior, own, z in zip(priors, noise, forward.latent.z, strict=True)
        )
        return forward._replace(
            latent=forward.latent._replace(z=z),
            features=jnp.where(is_unseen[..., None], jnp.roll(features, 1, 0), features),
            kl=forward.kl * ~is_unseen,
        )

    @jax.named_scope("observe")
    def _follow(
        self, params: Params, start: State, prepared: dict[str, Any], is_first: Array
    ) -> tuple[jax.Array, jax.Array]:
        """The embeddings of the steps after `start`, and the separators' memories.

        Those of an image and a vector are added, after repeating the one with fewer views.
        """
        shape, views = is_first.shape, max(x.views for x in self.separators)
        before = cut(memory_of(start), [x.memory_size for x in self.separators])
        embeddings, memories = [], []
        for x, memory in zip(self.separators, before, strict=True):
            own, memory = x.follow(params, prepared[x.key], memory, is_first)
            if x.views != views:
                own = own.reshape(*shape, x.views, -1).repeat(views // x.views, -2)
            embeddings.append(own.reshape(*shape, -1))
            memories.append(memory.astype(jnp.float32))
        return functools.reduce(jnp.add, embeddings), jnp.concatenate(memories, -1)

    def _posterior(
        self, params: Params, start: Latent, embedding: jax.Array, steps: Transition, noise: Blocks
    ) -> tuple[Latent, tuple[distrax.Normal, ...]]:
        inputs = (start, embedding, steps.action, steps.is_first, noise)
        return apply(self.rssm, params["rssm"], *inputs)


def decoder_input(config: ModelConfig, latent: Latent, updates: Array) -> Latent:
    """The state [...] as the decoder reads it in training. With the defaults it is unchanged.

    `model.decoder_gradient` and `model.late_blocks` steer which block takes which factor.
    """
    if (factor := config.decoder_gradient) != 1:
        latent = Latent(*((*(scale_gradient(x, factor) for x in p[:2]), *p[2:]) for p in latent))
    shares = _presence(config, updates, _DECODER_RAMP)
    return Latent(*(tuple(s * x for s, x in zip(shares, part, strict=True)) for part in latent))


def posterior_weights(config: ModelConfig, updates: Array) -> list[Array]:
    """Each block's factor on the KL's gradient to its posterior."""
    return [config.posterior_weight * share for share in _presence(config, updates, _KL_RAMP)]


def _presence(config: ModelConfig, updates: Array, ramp: int) -> list[Array]:
    starts = (0, 0, *config.late_blocks)[: len(config.h_sizes)]
    return [jnp.clip((updates + 1 - start) / ramp, 0, 1) if start else 1.0 for start in starts]
