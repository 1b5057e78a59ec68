"""Step 4, the losses: every term that the world model minimises, and their weighted sum."""

import dataclasses
from collections.abc import Callable
from typing import Self

import distrax
import jax
import jax.numpy as jnp
import numpy as np

from .. import registry
from ..common.optimisation import Adam, merged
from ..config import Config
from ..errors import InputError
from ..nets import Latent
from ..objectives import kl_loss
from ..records import Array, Batch, Params, Transition
from .infer import WorldModel
from .parts import Auxiliary, Forward, Losses, ModelSpec, Regulariser, Term, apply


def head_terms(
    world: WorldModel, params: Params, latent: Latent, steps: Transition, mask: Array = 1.0
) -> dict[str, Term]:
    """-log p(r_t | s_t) and -log p(c_t | s_t): equation 3.

    `latent`, `steps` and `mask` share their leading axes. A step with a mask of 0 adds nothing.
    """
    error = jnp.square(world.heads.observed_reward(params, latent) - steps.reward) / 2
    terms = {"reward": Term(jnp.mean(mask * error), world.spec.config.reward_weight)}
    if world.spec.env.can_terminate:
        logit = apply(world.heads.net, params["continuation"], world.policy_features(latent))
        log_prob = distrax.Bernoulli(logit).log_prob(~steps.is_terminal)
        terms["continuation"] = Term(-jnp.mean(mask * log_prob))
    return terms


def shared_free_nats(spec: ModelSpec, kl: jax.Array) -> jax.Array:
    """KLs [blocks, T, B] -> equation 4, []. The reward-relevant blocks share the free nats."""
    return kl_loss(kl, spec.config.betas, spec.rewarding, spec.config.free_nats)


@dataclasses.dataclass(frozen=True)
class Objective:
    """A world model with the terms of its loss, and the optimisers that lower it."""

    world: WorldModel
    regularisers: tuple[Regulariser, ...]
    auxiliary: Auxiliary | None  # IFactor's is the MI terms
    optimizer: Adam
    auxiliary_optimizer: Adam
    kl_term: Callable[[ModelSpec, jax.Array], jax.Array] = shared_free_nats

    @classmethod
    def of(
        cls,
        config: Config,
        world: WorldModel,
        auxiliary: Auxiliary | None = None,
        *own: Regulariser,
    ) -> Self:
        """An agent's `own` regularisers, and then those that the settings ask for."""
        model, clip = config.model, config.train.clip
        open_loop = [OpenLoop(world, model.open_loop)] if model.open_loop else []
        named = [registry.make("regulariser", name, world) for name in model.regularisers]
        optimizer = Adam("world", model.learning_rate, clip, model.weight_decay)
        auxiliary_optimizer = Adam("side", config.mi.learning_rate, clip)
        return cls(world, (*own, *open_loop, *named), auxiliary, optimizer, auxiliary_optimizer)

    def init(self, key: jax.Array) -> tuple[Params, Params]:
        """The model's parameters with its regularisers', and those of the auxiliary networks."""
        world, keys = self.world, jax.random.split(key, 6)
        steps = jax.tree.map(jnp.asarray, world.spec.env.zeros(2, 1))
        latent = jax.tree.map(lambda x: jnp.stack([x, x]), world.rssm.initial(1))
        params = world.init(keys[:5], steps.observation, latent)

        batch, kl = Batch(steps, steps.reward, steps.is_last), jnp.zeros((len(latent.h), 2, 1))
        inferred = (jnp.zeros((2, 1, world.rssm.embedding_width())), latent, latent.features(), kl)
        prepared = world.prepare(params, steps.observation)
        example = Forward(params, None, batch, *inferred, key, key, 0, prepared)
        for number, regulariser in enumerate(self.regularisers, 1):
            params = merged(params, regulariser.init(jax.random.fold_in(keys[3], number), example))
        return params, self.auxiliary and self.auxiliary.init(keys[5], example)

    def loss(
        self, params: Params, auxiliary_params: Params, batch: Batch, key: jax.Array, updates: Array
    ) -> tuple[jax.Array, tuple[Latent, Losses]]:
        """Equation 1, per step of a batch [T, B, ...]. With it, the states and the terms."""
        world = self.world
        forward = world.forward(params, auxiliary_params, batch, key, updates)
        with jax.named_scope("losses"):
            kls = {f"kl/block_{i}": kl.mean() for i, kl in enumerate(forward.kl, 1)}
            losses = _together(
                *(separator.losses(forward) for separator in world.separators),
                Losses(head_terms(world, params, forward.latent, forward.batch.steps)),
                Losses({"kl": Term(self.kl_term(world.spec, forward.kl))}, kls),
                *(x.losses(forward) for x in (*self.regularisers, self.auxiliary) if x),
            )
            total = jnp.asarray(sum(term.weight * term.value for term in losses.terms.values()))
        return total, (forward.latent, losses)


@dataclasses.dataclass(frozen=True)
class OpenLoop(Regulariser):
    """`model.open_loop`: the heads' terms on states that are predicted from the actions alone.

    The reward-relevant blocks must then hold whatever decides later rewards.
    """

    world: WorldModel
    horizon: int

    def losses(self, forward: Forward) -> Losses:
        """The rollouts start half a horizon apart. Their states past a reset are masked."""
        world, steps, horizon = self.world, forward.batch.steps, self.horizon
        times = np.arange(len(steps.reward) - 1 - horizon, -1, -max(1, horizon // 2))
        starts = jax.tree.map(lambda x: x[times], forward.latent.first(world.heads.blocks))
        ahead = times + 1 + np.arange(horizon)[:, None]
        later = jax.tree.map(lambda x: x[ahead], steps._replace(observation={}))
        noise = world.rssm.noise(jax.random.fold_in(forward.posterior_key, 1), later.reward.shape)
        predicted = world.imagine(forward.params, starts, later.action, noise)
        same_episode = jnp.cumsum(later.is_first, 0) == 0
        terms = head_terms(world, forward.params, predicted, later, same_episode)
        return Losses({f"open_loop_{name}": term for name, term in terms.items()})


def _together(*parts: Losses) -> Losses:
    """Its metrics include each term's value. The auxiliary comes last."""
    whole = Losses({}, auxiliary_inputs=parts[-1].auxiliary_inputs)
    for part in parts:
        if taken := whole.terms.keys() & part.terms.keys():
            raise InputError(f"Two terms of the loss are named {min(taken)}. Rename your own.")
        whole.terms.update(part.terms)
        whole.metrics.update(part.metrics | {f"loss/{k}": x.value for k, x in part.terms.items()})
        whole.statistics.update(part.statistics)
    return whole
