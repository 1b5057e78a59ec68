"""The agent's four MI estimates, on the study's latents. They are watched, never optimised."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ..common import optimisation
from ..config import SyntheticConfig
from ..nets import IFACTOR_GRAPH, Latent
from ..objectives.mi_terms import MICritics, Pairs, mi_pairs
from ..records import Batch, Transition
from .windows import Data, Windows

_CRITICS = MICritics((64, 64))
_OPTIMIZER = optax.scale_by_adam()
_BATCH, _RATE = 128, 3e-3


def estimate_information(
    config: SyntheticConfig, data: Data, z_fit: np.ndarray, z_test: np.ndarray
) -> np.ndarray:
    """[snapshots, 4] nats, on the test windows. The same critics follow the snapshots in turn.

    Args:
        z_fit, z_test: [snapshots, N, 3, K], the latents of `data.sample` and of `data.test`.
    """
    key, bounds, critics = jax.random.key(config.seed), [], None
    sizes, steps = data.block_sizes, max(1, config.steps // 100)
    for fitted, tested in zip(z_fit, z_test, strict=True):
        mean, std = fitted[:, 2].mean(0), fitted[:, 2].std(0) + 1e-6
        fit = data.sample._replace(observation=(fitted - mean) / std)
        test = data.test._replace(observation=(tested - mean) / std)
        key, own = jax.random.split(key)
        critics, bound = _follow(sizes, steps, critics or _init(sizes, fit, own), fit, test, own)
        bounds.append(bound)
    return np.array(bounds)


def _pairs(sizes: tuple[int, ...], windows: Windows, key: jax.Array) -> tuple[Pairs, ...]:
    """For windows whose observations are latents. The frame before serves as each frame's h."""
    z, action, reward = (x.swapaxes(0, 1) for x in windows[:3])
    h, z = (tuple(jnp.split(x, np.cumsum(sizes)[:-1], -1)) for x in (z[:2], z[1:]))
    no = jnp.zeros(reward[1:].shape, bool)
    steps = Transition({}, action[1:], reward[1:], no, no, no)
    return mi_pairs(IFACTOR_GRAPH, Latent(h, z), Batch(steps, steps.reward, ~no), key)


@functools.partial(jax.jit, static_argnums=0)
def _init(sizes: tuple[int, ...], windows: Windows, key: jax.Array) -> Any:
    params = _CRITICS.init(key, _pairs(sizes, windows, key))
    return optimisation.Learner(params, _OPTIMIZER.init(params))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _follow(
    sizes: tuple[int, ...], steps: int, critics: Any, fit: Windows, test: Windows, key: jax.Array
) -> tuple[Any, Any]:
    def loss(params: Any, key: jax.Array) -> tuple[jax.Array, None]:
        rows_key, shuffle_key = jax.random.split(key)
        rows = jax.random.randint(rows_key, (_BATCH,), 0, len(fit.reward))
        pairs = _pairs(sizes, jax.tree.map(lambda x: x[rows], fit), shuffle_key)
        return -jnp.sum(jnp.asarray(_CRITICS.apply(params, pairs))), None

    keys = jax.random.split(key, steps + 1)
    critics, _ = optimisation.fit(loss, _OPTIMIZER, critics, keys[1:], np.full(steps, _RATE))
    return critics, _CRITICS.apply(critics.params, _pairs(sizes, test, keys[0]))
