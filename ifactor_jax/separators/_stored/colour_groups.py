"""Noticing that pixels which were set aside tell the action, or a reward that nothing else does.

The pixels are grouped by coarse colour. Each group's area and first moments are then a few
sensors, whose running correlations with the action and with the reward's error are tested.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from ...records import Array
from .scenes import colour_index

STEPS = 3  # the consecutive steps of each sequence that a test reads

_BITS = 3  # kept of each channel
GROUPS = 2 ** (3 * _BITS)
_MOMENTS = 3  # the area, and its sums of x and of y
_MOTIONS = 2 * _MOMENTS + 1  # their first and second differences, and the turn about the centre

# A group matters if it explains this share of the variance of the action, or of the reward.
_ACTION_SHARE, _REWARD_SHARE = 0.05, 0.03
_LEAST_SCALE = 1e-3  # of either, so that nothing "explains" a reward that has always been 0
_CHANCE_SHARE = 0.01  # more than the best of all groups explains by chance


class Covariance(NamedTuple):
    """Running means from which the covariances of x [GROUPS, X] and y [Y] follow."""

    x: jax.Array  # [GROUPS, X]
    xx: jax.Array  # [GROUPS, X]
    y: jax.Array  # [Y]
    xy: jax.Array  # [GROUPS, X, Y]
    scale: jax.Array  # [Y]: the variance that a share of y is measured against

    @classmethod
    def empty(cls, x: int, y: int) -> Self:
        """The means before any row."""
        return cls(*map(jnp.zeros, ((GROUPS, x), (GROUPS, x), (y,), (GROUPS, x, y), (y,))))

    def add(self, x: jax.Array, y: jax.Array, scale: jax.Array, rate: Array) -> Self:
        """Gives the rows x [N, GROUPS, X] and y [N, Y] the weight `rate`."""
        xy = jnp.einsum("ngx,ny->gxy", x, y) / len(x)
        new = (x.mean(0), jnp.square(x).mean(0), y.mean(0), xy, scale)
        return type(self)(*(a + rate * (b - a) for a, b in zip(self, new, strict=True)))

    def explained(self) -> jax.Array:
        """[GROUPS]: the largest share of any y that any x of the group explains."""
        covariance = self.xy - self.x[..., None] * self.y
        # Rounding leaves a constant a small variance, which must not count as one.
        variance = jnp.maximum(self.xx - jnp.square(self.x), 1e-3 * self.xx)
        scale = jnp.maximum(self.scale, _LEAST_SCALE)
        return jnp.max(jnp.square(covariance) / (variance[..., None] * scale + 1e-20), (1, 2))


class Correlations(NamedTuple):
    """What the groups of pixels have told so far."""

    action: Covariance  # of the pixels that were set aside
    reward: Covariance  # of the same
    kept_action: Covariance  # of the others, for comparison

    @classmethod
    def empty(cls, action_size: int, context_size: int) -> Self:
        """The evidence before any batch."""
        action, kept_action = (Covariance.empty(_MOTIONS, action_size) for _ in range(2))
        return cls(action, Covariance.empty(2 * _MOMENTS, 1 + context_size), kept_action)

    def agent_is_aside(self, margin: Array) -> jax.Array:
        """[] bool: some pixels that were set aside tell the action better than any kept ones."""
        kept = jnp.maximum(self.kept_action.explained().max(), _CHANCE_SHARE)
        return self.action.explained().max() > margin * kept

    def agent_is_kept(self, margin: Array) -> jax.Array:
        """[] bool: some kept pixels tell the action better than chance."""
        return self.kept_action.explained().max() > margin * _CHANCE_SHARE

    def tells_action(self) -> jax.Array:
        """[GROUPS] bool."""
        return self.action.explained() > _ACTION_SHARE

    def tells_reward(self) -> jax.Array:
        """[GROUPS] bool."""
        return self.reward.explained() > _REWARD_SHARE


class Outcomes(NamedTuple):
    """What the pixels are tested against, at the last of `STEPS` steps of B sequences."""

    action: jax.Array  # [B, A]: it led to that step
    reward_error: jax.Array  # [B]: the reward less its prediction from the policy's blocks
    reward_variance: jax.Array  # []
    context: jax.Array  # [B, C]: the action and the policy's state, standardised
    valid: jax.Array  # [B] bool: the steps are of one episode


def gather(
    evidence: Correlations, frames: jax.Array, aside: jax.Array, outcomes: Outcomes, rate: Array
) -> Correlations:
    """Adds `frames` [STEPS, B, H, W, 3], whose pixels `aside` [STEPS, B, H, W] were set aside."""
    earlier, before, now = _moments(frames, aside)
    turn = before[..., 1:2] * now[..., 2:] - before[..., 2:] * now[..., 1:2]
    motions = jnp.concatenate([now - before, now - 2 * before + earlier, turn], -1)
    kept_motions, motions = jnp.split(motions * outcomes.valid[:, None, None], 2, 1)
    positions = jnp.concatenate([before, now], -1)[:, GROUPS:]

    # A target changes where the agent is rewarded, and a cue which action is. Neither need change
    # the mean reward, so the error is also tested in its products with the context.
    factors = jnp.concatenate([jnp.ones((len(now), 1)), outcomes.context], -1)
    errors = (outcomes.valid * outcomes.reward_error)[:, None] * factors
    reward_scale = jnp.full(errors.shape[1], outcomes.reward_variance)
    action = (outcomes.action, outcomes.action.var(0), rate)
    return Correlations(
        evidence.action.add(motions, *action),
        evidence.reward.add(positions, errors, reward_scale, rate),
        evidence.kept_action.add(kept_motions, *action),
    )


def _moments(frames: jax.Array, aside: jax.Array) -> jax.Array:
    """[STEPS, B, 2 GROUPS, _MOMENTS]: the kept pixels' groups, then the others'. A side is 2."""
    steps, batch, height, width, _ = frames.shape
    y, x = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij")
    basis = np.stack([np.ones_like(x), x, y], -1).astype(np.float32) / (height * width)
    frame = np.arange(steps * batch).reshape(steps, batch, 1, 1)
    sums = jnp.zeros((steps * batch * 2 * GROUPS, _MOMENTS))
    sums = sums.at[(2 * frame + aside) * GROUPS + colour_index(frames, _BITS)].add(basis)
    return sums.reshape(steps, batch, 2 * GROUPS, _MOMENTS)
