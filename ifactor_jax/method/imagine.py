"""Step 6, imagine: following the policy inside the world model, from states of the batch."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ..nets import Latent
from ..nets._fast.layouts import Apart, Merged
from ..nets._fast.open_loop_gradient import rollout_with_gradient
from ..nets.actor import Distribution
from ..nets.rssm import Blocks
from ..records import Params
from .infer import WorldModel

Policy = Callable[[Params, jax.Array], Distribution]  # of the actor's parameters and features


class Starts(NamedTuple):
    """The N posterior states s_0 that imagination starts from."""

    latent: Latent  # [N, ...]
    is_terminal: jax.Array  # [N] bool


class Dream(NamedTuple):
    """The imagined states s_1 .. s_H, [H, N, ...] each."""

    features: jax.Array
    policies: Distribution  # that led to them
    reward: jax.Array
    continues: jax.Array  # the chance that the episode goes on


@jax.named_scope("imagine")
def choose_starts(
    latent: Latent, is_terminal: jax.Array, count: int, key: jax.Array, burn_in: int = 0
) -> Starts:
    """`count` different states of a batch [T, B, ...], or all of them for 0.

    The first `burn_in` steps are left out. Their states have seen too few frames to know a speed.
    """
    batch = Starts(latent, is_terminal)
    starts = jax.tree.map(lambda x: x[burn_in:].reshape(-1, *x.shape[2:]), batch)
    if count not in (0, len(starts.is_terminal)):
        rows = jax.random.permutation(key, len(starts.is_terminal))[:count]
        starts = jax.tree.map(lambda x: x[rows], starts)
    return starts


@jax.named_scope("imagine")
def imagine(
    world: WorldModel,
    model: Params,
    policy: Policy,
    actor: Params,
    start: Latent,
    noise: tuple[jax.Array, Blocks],
) -> Dream:
    """H steps under the prior from states [N, ...], with `noise` [H, N, ...] for actions and z."""
    fixed_actor, fixed_model, start = jax.lax.stop_gradient((actor, model, start))

    def step(latent: Latent, inputs: Any) -> tuple[Latent, jax.Array]:
        # An action is credited for what follows it, not for how later actions react.
        (action_noise, state_noise), nudge = inputs
        seen = jax.lax.stop_gradient(world.policy_features(latent))
        action = policy(fixed_actor, seen).sample(action_noise) + nudge
        latent = world.imagine_step(fixed_model, latent, action, state_noise)
        return latent, world.policy_features(latent)

    scan = (Merged if world.rssm.merged else Apart).scan
    features, after_actions = rollout_with_gradient(
        lambda nudges: scan(step, start, (noise, nudges))[1], noise[0].shape
    )
    policies = policy(actor, jnp.concatenate([world.policy_features(start)[None], features[:-1]]))
    features = after_actions(policies.sample(noise[0]))
    return Dream(features, policies, *world.heads.predict(model, features))
