"""When each block takes part in drawing the observation. In the paper all do, all the time."""

import jax.numpy as jnp

from ..nets import Latent
from ..objectives.gradients import scale_gradient
from ..records import Array
from ..settings.learning import ModelConfig

# Updates over which a late block comes in. The decoder must find a use for it before the KL
# presses on it, or it collapses for good.
_DECODER_RAMP, _KL_RAMP = 50, 2000


def staged(config: ModelConfig, latent: Latent, updates: Array) -> Latent:
    """The state as the decoder is to read it in training."""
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
