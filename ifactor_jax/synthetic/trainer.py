"""One trainer for every method: two stages of Adam, with a round's restarts in one vmapped scan."""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ..common.optimisation import Learner, fit
from ..config import SyntheticConfig
from ..errors import RunError
from .grouping import MAX_VIOLATION, regroup, violation
from .model import REDRAWN, Model
from .windows import Data, Windows

_FIRST_STAGE = 0.4  # of the steps
_SNAPSHOTS = 10
_WARM_UP = 200
_MAX_REPEATS = 20
_OPTIMIZER = optax.apply_if_finite(
    optax.chain(optax.clip_by_global_norm(10.0), optax.scale_by_adam()), 10**9
)


class Snapshot(NamedTuple):
    """A model's parameters, and the order that assigns its K coordinates to blocks."""

    params: Any
    order: jax.Array  # [K]


class Trained(NamedTuple):
    """The history of the restart that was kept."""

    steps: list[int]
    snapshots: list[Snapshot]  # of the kept restart, at those steps
    losses: list[float]  # of every restart, on the validation windows
    violations: list[float]  # of every restart: see `grouping.violation`
    kept: int


@functools.partial(jax.jit, static_argnums=0)
def encode(model: Model, snapshot: Snapshot, observation: jax.Array) -> Any:
    """Observations [..., D] -> latents [..., K]."""
    return model.apply(snapshot.params, observation, snapshot.order, method="encode")


def train(
    model: Model,
    config: SyntheticConfig,
    data: Data,
    on_steps: Callable[[int], object] = lambda _: None,
) -> Trained:
    """Keeps the restart with the lowest validation loss, of those that pass the check if any do.

    Only IFactor claims the graph that is checked, so only it may take more than one round.
    """
    keys = jax.random.split(jax.random.key(config.seed), (4, config.restarts))
    validation_key = keys[3, 0]
    histories, losses, violations = [], [], []
    for _ in range(config.rounds):
        for history in _train_round(model, config, data, keys, on_steps):
            z = np.nan_to_num(encode(model, history[-1], data.sample.observation))
            histories.append(history)
            losses.append(float(_validate(model, history[-1], data.validation, validation_key)))
            violations.append(violation(z, data.sample.action, model.sizes))
        finite = np.isfinite(losses)
        passed = finite & (np.less_equal(violations, MAX_VIOLATION) | (config.method != "ifactor"))
        if passed.any():
            break
        keys = jax.random.split(keys[3, 0], keys.shape)
    if not finite.any():
        raise RunError("No restart has a finite loss on the validation data.")
    kept = int(np.where(passed if passed.any() else finite, losses, np.inf).argmin())
    steps = list(range(0, config.steps + 1, config.steps // _SNAPSHOTS))
    return Trained(steps, histories[kept], losses, violations, kept)


def _train_round(
    model: Model,
    config: SyntheticConfig,
    data: Data,
    keys: jax.Array,
    on_steps: Callable[[int], object],
) -> list[list[Snapshot]]:
    """Each restart's snapshots. Between the stages IFactor regroups, and its priors start again."""
    windows = jax.device_put((data.train, _pool(data.train, config.independent_starts)))
    example = jax.tree.map(lambda x: x[:2], data.train)
    state, length = _init(model, keys[0], example), config.steps // _SNAPSHOTS
    first = round(_FIRST_STAGE * _SNAPSHOTS)
    peaks = (1e-2, 5e-3) if config.kind == "invertible" else (3e-3, 3e-3)
    history = [state]
    for stage, (calls, peak) in enumerate(zip((first, _SNAPSHOTS - first), peaks, strict=True)):
        if stage and config.method == "ifactor":
            state = _regrouped(model, state, _init(model, keys[1], example), data.sample)
        steps = calls * length
        schedule = optax.warmup_cosine_decay_schedule(
            0.0, peak, min(_WARM_UP, steps // 4), steps, peak / 100
        )
        optimizer = jax.vmap(_OPTIMIZER.init)(state.params)
        for rates in np.reshape(schedule(np.arange(steps)), (calls, length)):
            inputs = (keys[2], len(history), windows, rates)
            state, optimizer = jax.block_until_ready(
                _scan(model, config.batch, state, optimizer, *inputs)
            )
            history.append(state)
            on_steps(length)
    history = jax.device_get(history)
    return [jax.tree.map(operator.itemgetter(i), history) for i in range(config.restarts)]


def _pool(windows: Windows, favour_starts: bool) -> np.ndarray:
    """The rows that batches are drawn from.

    Independent first frames say the most about the blocks, so in long episodes their windows are
    repeated until they are about half. The limit keeps a few of them from filling every batch.
    """
    rows, starts = np.arange(len(windows.reward)), np.flatnonzero(windows.from_start)
    repeats = max(0, len(rows) // max(len(starts), 1) - 2) if favour_starts else 0
    return np.concatenate([rows, np.tile(starts, min(repeats, _MAX_REPEATS))])


@functools.partial(jax.jit, static_argnums=0)
def _init(model: Model, keys: jax.Array, example: Windows) -> Snapshot:
    order = jnp.arange(sum(model.sizes))
    return jax.vmap(lambda key: Snapshot(model.init(key, example, order, key), order))(keys)


def _regrouped(model: Model, state: Snapshot, fresh: Snapshot, windows: Windows) -> Snapshot:
    z = jax.vmap(functools.partial(encode, model), (0, None))(state, windows.observation)
    orders = [regroup(np.nan_to_num(one), windows.action, model.sizes) for one in np.asarray(z)]
    redrawn = {name: x for name, x in fresh.params["params"].items() if name in REDRAWN}
    return Snapshot({"params": state.params["params"] | redrawn}, jnp.array(orders, jnp.int32))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _scan(
    model: Model,
    batch_size: int,
    state: Snapshot,
    optimizer: Any,
    keys: jax.Array,
    call: int,
    data: tuple[Windows, jax.Array],
    rates: jax.Array,
) -> tuple[Snapshot, Any]:
    windows, pool = data

    def restart(state: Snapshot, optimizer: Any, key: jax.Array) -> tuple[Snapshot, Any]:
        def loss(params: Any, inputs: tuple[jax.Array, jax.Array]) -> tuple[Any, None]:
            batch = jax.tree.map(lambda x: x[inputs[0]], windows)
            return model.apply(params, batch, state.order, inputs[1]), None

        rows_key, noise_key = jax.random.split(jax.random.fold_in(key, call))
        shape = (len(rates), batch_size)
        rows = pool[jax.random.randint(rows_key, shape, 0, len(pool))]
        inputs = (rows, jax.random.split(noise_key, len(rates)))
        learner, _ = fit(loss, _OPTIMIZER, Learner(state.params, optimizer), inputs, rates)
        return state._replace(params=learner.params), learner.opt_state

    return jax.vmap(restart)(state, optimizer, keys)


@functools.partial(jax.jit, static_argnums=0)
def _validate(model: Model, state: Snapshot, windows: Windows, key: jax.Array) -> Any:
    return model.apply(state.params, windows, state.order, key)
