"""Adam on random walks, in scans of many updates."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ..common.optimisation import Learner, fit
from ..records import Params
from .autoencoders import ActionVAE, Terms
from .data.transitions import Transitions

OnScan = Callable[[Mapping[str, float]], object]

SCAN = 250  # updates
_FRAMES, _WALK = 96, 5
_RATE, _LAST_RATE, _DECAY_SHARE = 3e-3, 0.01, 0.15
_FASTER = {"entries": 10.0, "angles": 10.0, "logits": 3.0}
_ADAM = optax.chain(optax.scale_by_adam(), optax.stateless(lambda steps, _: _faster(steps)))


def train(
    model: ActionVAE,
    data: Transitions,
    steps: int,
    generator: np.random.Generator,
    on_scan: OnScan,
    warm: Params = None,
) -> Params:
    """From random parameters, or from `warm` ones, whose masks are to stay hard."""
    length = _WALK if data.closed else 1
    count, table = _FRAMES // (length + 1), jnp.asarray(data.table)
    params = initial(model, generator.integers(2**31)) if warm is None else warm
    zeros = jax.tree.map(np.zeros_like, params)
    learner = Learner(
        params, (optax.ScaleByAdamState(np.int32(0), zeros, zeros), optax.EmptyState())
    )
    decay = round(_DECAY_SHARE * steps)
    schedule = optax.linear_schedule(_RATE, _LAST_RATE * _RATE, decay, steps - decay)
    for start in range(0, steps, SCAN):
        walks = data.walks(generator, length, SCAN * count)
        states, actions = (x.reshape(-1, SCAN, count).swapaxes(0, 1) for x in walks)
        noise = generator.standard_normal((*states.shape, model.matrices.size), np.float32)
        progress = np.arange(start, start + SCAN, dtype=np.float32) / steps
        rates = schedule(np.arange(start, start + SCAN))
        progress = progress if warm is None else np.ones_like(progress)
        learner, terms = _scan(model, learner, table, (states, actions, noise, progress), rates)
        on_scan({name: float(x) for name, x in terms.items()})
    return jax.device_get(learner.params)


def initial(model: ActionVAE, seed: Any) -> Params:
    """Drawn on the host, as Flax would draw them, since that takes seconds to compile."""
    generator = np.random.default_rng(seed)

    def draw(path: Any, x: jax.ShapeDtypeStruct) -> np.ndarray:
        fixed = {"bias": 0.0, "logits": 0.01, "angles": 0.1}.get(path[-1].key)
        deviation = x.shape[-2] ** -0.5 if fixed is None else fixed
        return generator.normal(0, deviation, x.shape).astype(np.float32)

    return jax.tree.map_with_path(draw, shapes(model))


@functools.cache
def shapes(model: ActionVAE) -> Params:
    """The shapes of the model's parameters."""
    frames, noise = (np.zeros((2, 1, n)) for n in (model.observation_size, model.matrices.size))
    inputs = (frames, np.zeros((1, 1), int), noise, 0.0)
    return jax.eval_shape(lambda: model.init(jax.random.key(0), *inputs))


@functools.partial(jax.jit, static_argnums=0)
def _scan(
    model: ActionVAE, learner: Learner, table: jax.Array, batches: Any, rates: jax.Array
) -> tuple[Learner, Terms]:
    def loss(params: Params, batch: Any) -> tuple[jax.Array, Terms]:
        terms: Any = model.apply(params, table[batch[0]], *batch[1:])
        return terms["loss"], terms

    learner, terms = fit(loss, _ADAM, learner, batches, rates)
    return learner, jax.tree.map(jnp.mean, terms)


def _faster(steps: Params) -> Params:
    return jax.tree.map_with_path(lambda path, x: _FASTER.get(path[-1].key, 1.0) * x, steps)
