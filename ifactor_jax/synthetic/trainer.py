"""One trainer for every method: two stages of Adam, with a round's restarts in one vmapped scan."""

import functools
import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ..common.console import progress_bar
from ..common.optimisation import Learner, fit
from ..errors import RunError
from .grouping import MAX_VIOLATION, regroup, violation
from .model import REDRAWN, Model
from .windows import Data, Windows

SNAPSHOTS = 10
_FIRST_STAGE = 0.4  # of the steps
_WARM_UP = 200
_MAX_REPEATS = 20
_OPTIMIZER = optax.apply_if_finite(
    optax.chain(optax.clip_by_global_norm(10.0), optax.scale_by_adam()), 10**9
)
_validate = jax.jit(Model.apply, static_argnums=0)

Snapshot = Any  # a model's variables


class Restart(NamedTuple):
    """One training from random parameters."""

    snapshots: list[Snapshot]  # before training, and after each tenth of it
    loss: float  # on the validation windows
    violation: float  # see `grouping.violation`


@functools.partial(jax.jit, static_argnums=0)
def encode(model: Model, snapshot: Snapshot, observation: jax.Array) -> Any:
    """Observations [..., D] -> latents [..., K]."""
    return model.apply(snapshot, observation, method="encode")


def train(model: Model, data: Data) -> tuple[list[Restart], int]:
    """Every restart, and the one to keep: the lowest loss, of those that pass the check if any do.

    Only IFactor claims the graph that is checked, so only it may take more than one round.
    """
    config, restarts = model.config, []
    limit = MAX_VIOLATION if config.method == "ifactor" else np.inf
    keys = jax.random.split(jax.random.key(config.seed), (4, config.restarts))
    validation_key = keys[3, 0]
    for _ in range(config.rounds):
        restarts += [_judged(model, x, data, validation_key) for x in _round(model, data, keys)]
        finite = [i for i, x in enumerate(restarts) if np.isfinite(x.loss)]
        if passed := [i for i in finite if restarts[i].violation <= limit]:
            break
        keys = jax.random.split(keys[3, 0], keys.shape)
    if not finite:
        raise RunError("No restart has a finite loss on the validation data.")
    return restarts, min(passed or finite, key=lambda i: restarts[i].loss)


def _judged(model: Model, snapshots: list[Snapshot], data: Data, key: jax.Array) -> Restart:
    z = np.nan_to_num(encode(model, snapshots[-1], data.sample.observation))
    loss = _validate(model, snapshots[-1], data.validation, key)
    return Restart(snapshots, float(loss), violation(z, data.sample.action, model.sizes))


def _round(model: Model, data: Data, keys: jax.Array) -> list[list[Snapshot]]:
    """Each restart's snapshots. Between the stages IFactor regroups, and its priors start again."""
    config = model.config
    pool = jax.device_put((data.train, _pool(data.train, config.independent_starts)))
    example = jax.tree.map(lambda x: x[:2], data.train)
    state, length = _init(model, keys[0], example), config.steps // SNAPSHOTS
    first = round(_FIRST_STAGE * SNAPSHOTS)
    peaks = (1e-2, 5e-3) if config.kind == "invertible" else (3e-3, 3e-3)
    history = [jax.device_get(state)]
    with progress_bar(config.steps, 0, " updates") as bar:
        for stage, (calls, peak) in enumerate(zip((first, SNAPSHOTS - first), peaks, strict=True)):
            if stage and config.method == "ifactor":
                state = _regrouped(model, state, _init(model, keys[1], example), data.sample)
            steps = calls * length
            schedule = optax.warmup_cosine_decay_schedule(
                0.0, peak, min(_WARM_UP, steps // 4), steps, peak / 100
            )
            adam = jax.vmap(_OPTIMIZER.init)(state["params"])
            for rates in np.reshape(schedule(np.arange(steps)), (calls, length)):
                state, adam = _scan(model, state, adam, keys[2], len(history), pool, rates)
                history.append(jax.device_get(state))
                bar.update(length)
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
    return jax.vmap(lambda key: model.init(key, example, key))(keys)


def _regrouped(model: Model, state: Snapshot, fresh: Snapshot, windows: Windows) -> Snapshot:
    z = jax.vmap(functools.partial(encode, model), (0, None))(state, windows.observation)
    orders = [regroup(np.nan_to_num(one), windows.action, model.sizes) for one in np.asarray(z)]
    redrawn = {name: x for name, x in fresh["params"].items() if name in REDRAWN}
    return {"params": state["params"] | redrawn, "blocks": {"order": jnp.array(orders, jnp.int32)}}


@functools.partial(jax.jit, static_argnums=0)
@functools.partial(jax.vmap, in_axes=(None, 0, 0, 0, None, None, None))
def _scan(
    model: Model,
    state: Snapshot,
    adam: Any,
    key: jax.Array,
    call: int,
    data: tuple[Windows, jax.Array],
    rates: jax.Array,
) -> tuple[Snapshot, Any]:
    """An update at each rate, for every restart at once."""
    windows, pool = data

    def loss(params: Any, inputs: tuple[jax.Array, jax.Array]) -> tuple[Any, None]:
        batch = jax.tree.map(lambda x: x[inputs[0]], windows)
        return model.apply(state | {"params": params}, batch, inputs[1]), None

    rows_key, noise_key = jax.random.split(jax.random.fold_in(key, call))
    rows = pool[jax.random.randint(rows_key, (len(rates), model.config.batch), 0, len(pool))]
    inputs = (rows, jax.random.split(noise_key, len(rates)))
    learner, _ = fit(loss, _OPTIMIZER, Learner(state["params"], adam), inputs, rates)
    return state | {"params": learner.params}, learner.opt_state
