"""Adding networks to the linear members, and training both on forecasts of many steps."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..common.early_stopping import Descent, best_of
from ..common.trees import rows, stacked
from .dynamics import Dynamics, Net, pushed
from .linear import Graph, Moments, held_out_errors, scored_horizon
from .series import FOLDS, Series, costs, mean_square

_WIDTH, _COMPONENTS = 64, 128
_BATCH, _HORIZON, _ROUND, _WINDOWS = 32, 16, 100, 256


class _Frame(NamedTuple):
    """The units in which one block's weights are learned, so that one rate suits any log."""

    white: Any  # [I, C]: from the inputs to their principal components, of variance 1
    soft: Any  # [I, C]: halfway to that. A network would lose the signal among whitened noise.
    outputs: Any  # [D]: the linear map's error for the block's sensors, and 0 for others


def trained(
    series: Series, members: list[Dynamics], moments: Moments, graph: Graph, updates: int, seed: int
) -> list[Dynamics]:
    """Each member as it was best on the fold that it does not train on."""
    random, horizon = np.random.default_rng(seed), scored_horizon(series)
    first = np.hstack(held_out_errors(series, members, 1, _WINDOWS))
    unit = np.sqrt(np.nan_to_num(mean_square(first)[0]))
    groups = graph.groups(moments.actions, moments.lags)
    frames = [_frame(moments.second, reads, unit * own) for reads, own in groups]
    linear = np.stack([x.linear for x in members])
    allowed = [np.flatnonzero((series.folds != k) & (series.ahead > 0)) for k in range(FOLDS)]

    def batches(member: int) -> Any:
        starts = random.choice(allowed[member], _ROUND * _BATCH)
        past, *future = series.windows(starts, moments.lags, min(_HORIZON, horizon))
        numbers = past.numbers
        is_short = past.known < numbers.shape[1]
        numbers[is_short] = members[0].whole(rows(past, is_short))
        split = (x.reshape(len(x), _ROUND, _BATCH, -1).swapaxes(0, 1) for x in future)
        return numbers.reshape(_ROUND, _BATCH, -1), *split

    def in_plain_units(weights: Any) -> list[Dynamics]:
        own = (_dynamics(linear[k], frames, rows(weights, k)) for k in range(FOLDS))
        return [members[0]._replace(linear=x.linear, nets=x.nets) for x in own]

    def rounds() -> Any:
        weights = stacked([_initial(x, random) for x in frames] for _ in members)
        state = Descent.of_each(weights)
        yield weights
        for _ in range(-(-updates // _ROUND)):
            state = _round(state, linear, frames, stacked(map(batches, range(FOLDS))))
            yield state.mean

    def cost(weights: Any) -> np.ndarray:
        errors = held_out_errors(series, in_plain_units(weights), horizon, _WINDOWS)
        return np.array([costs(x).mean() for x in errors])

    return in_plain_units(best_of(rounds(), cost, least_gain=0.01))


def _frame(second: np.ndarray, reads: np.ndarray, outputs: np.ndarray) -> _Frame:
    variances, axes = np.linalg.eigh(second * reads * reads[:, None])
    count = min(_COMPONENTS, reads.sum())
    variances, axes = variances[-count:].clip(0), axes[:, -count:] * reads[:, None]
    white, soft = axes / np.sqrt(variances + 1e-5), axes / (variances + 1e-5) ** 0.25
    soft /= np.sqrt(np.sum(variances / (variances + 1e-5) ** 0.5))
    return _Frame(*(x.astype(np.float32) for x in (white, soft, outputs)))


def _initial(frame: _Frame, random: np.random.Generator) -> tuple[np.ndarray, Net]:
    """A correction of the linear map, and a network. Neither changes anything yet."""
    components, sensors = frame.white.shape[1], len(frame.outputs)
    first = random.standard_normal((components, _WIDTH), np.float32)
    second = random.standard_normal((_WIDTH + 1, _WIDTH), np.float32) / _WIDTH**0.5
    correction, output = (np.zeros((x, sensors), np.float32) for x in (components, _WIDTH + 1))
    return correction, Net(first, second, output)


def _dynamics(linear: Any, frames: list[_Frame], weights: Any) -> Dynamics:
    nets = []
    for frame, (correction, net) in zip(frames, weights, strict=True):
        linear = linear + frame.white @ correction * frame.outputs
        nets.append(Net(frame.soft @ net.first, net.second, net.output * frame.outputs))
    return Dynamics(linear, tuple(nets), None, None)


def _loss(weights: Any, linear: jax.Array, frames: list[_Frame], batch: Any) -> jax.Array:
    """`costs`, for a batch."""
    dynamics, (numbers, actions, true) = _dynamics(linear, frames, weights), batch

    def step(numbers: jax.Array, action: jax.Array) -> tuple[jax.Array, jax.Array]:
        sensors = dynamics.next(numbers, action)
        return pushed(numbers, action, sensors), sensors

    is_known = ~jnp.isnan(true)
    errors = (jax.lax.scan(step, numbers, actions)[1] - jnp.nan_to_num(true)) * is_known
    logs = jnp.log(jnp.square(errors).mean(1) + 1e-10)
    return jnp.average(logs.mean(1), weights=1 / jnp.arange(1, len(logs) + 1)) / 2


@jax.jit
def _round(states: Descent, linear: jax.Array, frames: list[_Frame], batches: Any) -> Descent:
    def of_member(state: Descent, linear: jax.Array, batches: Any) -> Descent:
        return state.after(lambda weights, batch: _loss(weights, linear, frames, batch), batches)

    with jax.default_matmul_precision("highest"):
        return jax.vmap(of_member)(states, linear, batches)
