"""Fresh decoders on frozen features, which show what those features hold."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ..common import optimisation
from ..nets import PatchDecoder
from ..nets.base import to_pixels, to_unit
from ..nets.vectors import VectorDecoder
from .states import Frames

PROBED = ("1", "1,2", "3", "4", "3,4")

_BATCH, _WIDTH, _RATE = 32, 128, 3e-3
_MAX_SCORED = 512


class Probe(NamedTuple):
    """What a decoder makes of some blocks alone."""

    observations: np.ndarray  # [shown, ...], decoded from test frames
    explained: float  # the share of the test observations' variance


def probe_decoders(
    fit: Frames, test: Frames, steps: int = 1000, shown: int = 8, seed: int = 0
) -> tuple[np.ndarray, dict[str, Probe]]:
    """The `shown` test observations, and a probe for each set of blocks in `PROBED`."""
    shape = fit.observation.shape[1:]
    images = len(shape) == 3
    decoder: Any = VectorDecoder(shape[0], _WIDTH)
    if images:
        decoder = PatchDecoder(shape, (16,), (math.gcd(8, *shape[:2]),), _WIDTH)
    centre = to_unit(jnp.asarray(fit.observation)).mean(0)
    adam, rates = optax.scale_by_adam(), optax.cosine_decay_schedule(_RATE, steps)(np.arange(steps))

    @jax.jit
    def train(features: jax.Array, targets: jax.Array, asked: jax.Array) -> jax.Array:
        def loss(params: Any, rows: jax.Array) -> tuple[jax.Array, None]:
            batch = (features[rows], targets[rows], centre)
            return decoder.apply(params, *batch, method="squared_error"), None

        init_key, rows_key = jax.random.split(jax.random.key(seed))
        params = decoder.init(init_key, features[:1])
        batches = jax.random.randint(rows_key, (steps, _BATCH), 0, len(features))
        learner = optimisation.Learner(params, adam.init(params))
        learner, _ = optimisation.fit(loss, adam, learner, batches, rates)
        return decoder.apply(learner.params, asked) + centre

    scored = np.random.default_rng(seed).permutation(len(test.observation))[:_MAX_SCORED]
    true, probes = to_unit(jnp.asarray(test.observation[scored])), {}
    variance = max(float(true.var(0).sum()), 1e-12)
    width = max(fit.features(blocks).shape[1] for blocks in fit.block_sets(PROBED))
    for blocks in fit.block_sets(PROBED):
        known, asked = fit.features(blocks), test.features(blocks)[scored]
        decoded = train(_padded(known, known, width), fit.observation, _padded(asked, known, width))
        explained = 1 - float(jnp.square(decoded - true).mean(0).sum()) / variance
        examples = to_pixels(decoded[:shown]) if images else decoded[:shown]
        probes[blocks] = Probe(np.asarray(examples), explained)
    return test.observation[scored[:shown]], probes


def _padded(features: np.ndarray, reference: np.ndarray, width: int) -> np.ndarray:
    """Standardised, and padded with zeros to one width, so that the probes share a program."""
    standard = (features - reference.mean(0)) / (reference.std(0) + 1e-6)
    return np.pad(standard, [(0, 0), (0, width - features.shape[1])])
