"""Step 6, imagine: following the policy inside the world model, from states of the batch."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax

from ..nets import Latent
from ..nets.actor import Distribution
from ..nets.rssm import Blocks
from ..records import Params
from .infer import WorldModel

Policy = Callable[[Params, jax.Array], Distribution]  # of the actor's parameters and features


class Starts(NamedTuple):
    """Posterior states s_0 for imagination to start from."""

    latent: Latent  # of the reward-relevant blocks
    is_terminal: jax.Array  # bool
    replayed: jax.Array  # [M, h size]: block 1's h in all the states that they were chosen from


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
    """`count` different states [N, ...] of a batch [T, B, ...], or all of them for 0.

    The first `burn_in` steps are left out. Their states have seen too few frames to know a speed.
    """
    states = jax.tree.map(lambda x: x[burn_in:].reshape(-1, *x.shape[2:]), (latent, is_terminal))
    replayed = states[0].h[0]
    if count not in (0, len(replayed)):
        rows = jax.random.permutation(key, len(replayed))[:count]
        states = jax.tree.map(lambda x: x[rows], states)
    return Starts(states[0], states[1], replayed)


@jax.named_scope("imagine")
def imagine(
    world: WorldModel,
    model: Params,
    policy: Policy,
    actor: Params,
    start: Latent,
    noise: tuple[jax.Array, Blocks],
) -> Dream:
    """H steps under the prior from states [N, ...], with `noise` [H, N, ...] for actions and z.

    The gradient reaches the actor through each action, and the states that follow it.
    """
    act, step = functools.partial(policy, actor), functools.partial(world.imagine_step, model)
    features, policies = world.rssm.ops.rollout(act, step, start, *noise)
    return Dream(features, policies, *world.heads.predict(model, features))
