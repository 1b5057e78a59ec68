"""Adam on random walks, in scans of many updates."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from .autoencoders import ActionVAE, Terms
from .transitions import Transitions

Params = Any
OnScan = Callable[[Mapping[str, float]], object]

SCAN = 250  # updates
_FRAMES, _WALK = 96, 5
_RATE, _LAST_RATE, _DECAY_SHARE = 3e-3, 0.01, 0.15
_FASTER = {"entries": 10.0, "angles": 10.0, "logits": 3.0}
_ADAM = optax.scale_by_adam()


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
    carry = params, optax.ScaleByAdamState(np.int32(0), zeros, zeros)
    for start in range(0, steps, SCAN):
        walks = data.walks(generator, length, SCAN * count)
        states, actions = (x.reshape(-1, SCAN, count).swapaxes(0, 1) for x in walks)
        noise = generator.standard_normal((*states.shape, model.matrices.size), np.float32)
        progress = np.arange(start, start + SCAN, dtype=np.float32) / steps
        rate = _RATE * np.interp(progress, [1 - _DECAY_SHARE, 1], [1, _LAST_RATE])
        progress = progress if warm is None else np.ones_like(progress)
        carry, terms = _scan(model, carry, table, (states, actions, noise, progress, rate))
        on_scan({name: float(x) for name, x in terms.items()})
    return jax.device_get(carry[0])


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
    frames, noise = (np.zeros((2, 1, n)) for n in (model.observation_size, model.matrices.size))
    inputs = (frames, np.zeros((1, 1), int), noise, 0.0)
    return jax.eval_shape(lambda: model.init(jax.random.key(0), *inputs))


@functools.partial(jax.jit, static_argnums=0)
def _scan(model: ActionVAE, carry: Any, table: jax.Array, batches: Any) -> tuple[Any, Terms]:
    def update(carry: Any, batch: Any) -> tuple[Any, Terms]:
        (params, moments), (states, *inputs, rate) = carry, batch

        def loss(params: Params) -> tuple[jax.Array, Terms]:
            terms: Any = model.apply(params, table[states], *inputs)
            return terms["loss"], terms

        grads, terms = jax.grad(loss, has_aux=True)(params)
        change, moments = _ADAM.update(grads, moments)
        params = jax.tree.map_with_path(
            lambda path, x, dx: x - rate * _FASTER.get(path[-1].key, 1.0) * dx, params, change
        )
        return (params, moments), terms

    carry, terms = jax.lax.scan(update, carry, batches)
    return carry, jax.tree.map(jnp.mean, terms)
