"""The KL term of the evidence lower bound, over blocks."""

from collections.abc import Sequence

import chex
import distrax
import jax
import jax.numpy as jnp

from .gradients import scale_gradient


def gaussian_kl(
    posterior: distrax.Normal, prior: distrax.Normal, posterior_weight: jax.Array | float = 1.0
) -> jax.Array:
    """KL(posterior || prior) in nats, summed over the last axis.

    Both distributions are over [..., D], and the result is [...].

    `posterior_weight` scales the gradient that reaches the posterior, and leaves the value and
    the prior's gradient alone. Below 1 the prior moves to the posterior more than the reverse.
    """
    loc, scale = (scale_gradient(x, posterior_weight) for x in (posterior.loc, posterior.scale))
    return jnp.sum(distrax.Normal(loc, scale).kl_divergence(prior), -1)


def kl_loss(kl: jax.Array, betas: Sequence[float], floored: int, free_nats: float) -> jax.Array:
    """The mean over steps of sum_i beta_i KL_i, with free nats shared by the first blocks.

    This is equation 4 of docs/method.md. At a step where the first `floored` KLs sum to
    less than `free_nats`, they have no gradient and cost `free_nats` times their mean beta.

    Args:
        kl: [blocks, ...] in nats.
        betas: one weight for each block.
    """
    chex.assert_axis_dimension(kl, 0, len(betas))
    weights = jnp.asarray(betas, jnp.float32)
    weighted = weights.reshape(-1, *[1] * (kl.ndim - 1)) * kl
    floor = free_nats * (weights[:floored].mean() if floored else 0.0)
    shared = jnp.where(kl[:floored].sum(0) < free_nats, floor, weighted[:floored].sum(0))
    return jnp.mean(shared + weighted[floored:].sum(0))
