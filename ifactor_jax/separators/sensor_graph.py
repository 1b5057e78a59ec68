"""Sorting sensors into the four blocks, by the graph of which one helps to predict which.

Every sensor has a small network that predicts its next change from the last two readings and the
action. Three more predict the reward, termination and the return. Each input passes a noisy gate
(Yamada et al., 2020) that has a price, so it stays open only if it is needed beside the others.
The networks and the gates learn from different stretches of the replay, so that an input which
only helps a network to memorise its data is shut out.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import optax

from ..common.optimisation import Learner
from ..records import Array, Batch, Params

_OUTCOMES = 3  # the reward, termination and the return
_HIDDEN = 32
_OPTIMISER = optax.chain(optax.clip_by_global_norm(10.0), optax.adamw(1e-2, weight_decay=0.1))
_FOLDS = 3  # one stretch in so many is held out for the gates

# An open gate costs this many nats a step. Returns change slowly, so that a slow distractor fits
# them by chance more easily, and their gates cost more.
_PRICE, _RETURN_PRICE = 0.02, 0.05
_GATE_NOISE = 0.5
_GATE_RANGE = (-0.5, 2.5)  # a shut gate still opens now and then, so that it can be found again
_GATE_START, _GATE_OPEN = 1.5, 0.25
_FLOOR = 0.01  # an error below this share of a target's variance is not worth an input

# From this update on, no sensor changes between controllable and not, since the policy would fail
# until the model had learned it anew. A run that starts from another's weights counts on.
SETTLED = 1000

_COPY = 0.9  # the R² from which a sensor only repeats the reward-relevant ones
_ERROR_RATE, _SCALE_MEMORY = 0.02, 1000


class Rows(NamedTuple):
    """N transitions of D sensors, with K = D + 3 targets."""

    before: jax.Array  # [N, 2 D + A]: the last reading, the one before it, and the action
    after: jax.Array  # [N, 2 D + A]: the same with the readings a step later, for the outcomes
    targets: jax.Array  # [N, K]
    valid: jax.Array  # [N, K] bool
    held_out: jax.Array  # [N] bool


class SensorGate(NamedTuple):
    """All that is known of D sensors."""

    learner: Learner
    mean: jax.Array  # [K]: of the targets
    variance: jax.Array  # [K]
    error: jax.Array  # [K]: the share of that variance that is not predicted
    copy_error: jax.Array  # [D]: the share that the needed sensors of the same step do not tell
    blocks: jax.Array  # [D] int32: each sensor's block, from 0

    @classmethod
    def open(cls, key: jax.Array, sensors: int, action_size: int) -> Self:
        """The gate before any batch, which gives every sensor to the first block."""
        targets, (predict_key, copy_key) = sensors + _OUTCOMES, jax.random.split(key)
        params = {
            "gates": jnp.full((targets, sensors + 1), _GATE_START, jnp.float32),
            "predictors": _init_networks(predict_key, targets, 2 * sensors + action_size, 1),
            "copier": _init_networks(copy_key, 1, sensors, sensors),
        }
        learner = Learner(params, _OPTIMISER.init(params))
        zeros, ones = jnp.zeros(targets), jnp.ones(targets)
        return cls(learner, zeros, zeros, ones, ones[:sensors], jnp.zeros(sensors, jnp.int32))

    @property
    def inputs(self) -> jax.Array:
        """[K, D + 1] bool: the sensors, and last the action, that each target is predicted from."""
        return self.learner.params["gates"] > _GATE_OPEN

    @property
    def updates(self) -> int:
        """How many batches it has learned from."""
        return int(optax.tree.get(self.learner.opt_state, "count"))

    @property
    def varies(self) -> jax.Array:
        """[K] bool: the targets that have not always been the same."""
        return _varies(self.mean, self.variance)

    def update(self, batch: Batch, key: jax.Array, updates: Array, beside_image: bool) -> Self:
        """The gate after one gradient step on a standardised batch [T, B, ...].

        `beside_image` no sensor is set aside. It may matter only together with what the image
        shows, as a goal does, and these networks do not see that.
        """
        rows = _rows(batch)
        count = jnp.maximum(rows.valid.sum(0), 1)
        rate = jnp.maximum(1 / (updates + 1), 1 / _SCALE_MEMORY) * rows.valid.any(0)
        mean = self.mean + rate * (jnp.sum(rows.targets, 0, where=rows.valid) / count - self.mean)
        squares = jnp.sum(jnp.square(rows.targets - mean), 0, where=rows.valid) / count
        variance = self.variance + rate * (squares - self.variance)
        varies = _varies(mean, variance)
        targets = jnp.where(varies, (rows.targets - mean) * jax.lax.rsqrt(variance + 1e-20), 0.0)

        has_endings = varies[-_OUTCOMES + 1]
        needed = _needed(self.learner.params["gates"], has_endings) | beside_image
        readings = batch.steps.observation["vector"].reshape(-1, len(needed))
        inputs = (rows._replace(targets=targets), readings, needed, self.error, key)
        grads, (error, copy_error) = jax.grad(_loss, has_aux=True)(self.learner.params, *inputs)
        steps, opt_state = _OPTIMISER.update(grads, self.learner.opt_state, self.learner.params)
        params = optax.tree.add(self.learner.params, steps)
        params["gates"] = jnp.clip(params["gates"], *_GATE_RANGE)

        error = self.error + _ERROR_RATE * (error - self.error)
        copy_error = self.copy_error + _ERROR_RATE * (copy_error - self.copy_error)
        relevant = needed | (copy_error < 1 - _COPY)
        unmoved = jnp.where(updates < SETTLED, ~_controllable(params["gates"]), self.blocks % 2)
        blocks = 2 * ~relevant + unmoved
        learner = Learner(params, opt_state)
        return type(self)(learner, mean, variance, error, copy_error, blocks.astype(jnp.int32))


def ancestors(parents: jax.Array, roots: jax.Array) -> jax.Array:
    """[D] bool: the `roots` [D] and all that leads to them. parents[i, j] says that j drives i."""
    reach = (parents | jnp.eye(len(roots), dtype=bool)).astype(jnp.float32)
    for _ in range((len(roots) - 1).bit_length()):
        reach = jnp.minimum(reach @ reach, 1)
    return roots @ reach > 0


def _varies(mean: jax.Array, variance: jax.Array) -> jax.Array:
    return variance > 1e-8 * (1 + jnp.square(mean))


def _controllable(gates: jax.Array) -> jax.Array:
    return gates[:-_OUTCOMES, -1] > _GATE_OPEN


def _needed(gates: jax.Array, has_endings: Array) -> jax.Array:
    """[D] bool: the sensors that lead to an outcome. Until any is known to, all may.

    A good policy avoids endings, so the data hold too few to clear anything that the actions reach.
    """
    parents = gates[:, :-1] > _GATE_OPEN
    reached = ancestors(parents[:-_OUTCOMES].T, _controllable(gates))
    roots = parents[-_OUTCOMES:].any(0) | (has_endings & reached)
    return ancestors(parents[:-_OUTCOMES], roots) | ~roots.any()


def _rows(batch: Batch) -> Rows:
    steps = batch.steps
    readings = steps.observation["vector"]
    last, now, action = readings[:-1], readings[1:], steps.action[1:]
    earlier = jnp.concatenate([last[:1], last[:-1]])
    earlier = jnp.where(steps.is_first[:-1, :, None], last, earlier)
    outcomes = jnp.stack([steps.reward, steps.is_terminal, batch.returns], -1)[1:]
    targets = jnp.concatenate([now - last, outcomes], -1)

    # A sequence's first transition lacks the reading before it, unless an episode starts there.
    whole = (jnp.arange(len(last)) > 0)[:, None] | steps.is_first[:-1] | (len(last) == 1)
    valid = jnp.broadcast_to((whole & ~steps.is_first[1:])[..., None], targets.shape)
    valid = valid.at[..., -1].set(valid[..., -1] & batch.returns_known[1:])
    before = jnp.concatenate([last, earlier, action], -1)
    after = jnp.concatenate([now, last, action], -1)
    stretch = jnp.indices(batch.returns.shape)[1] if batch.stretch is None else batch.stretch
    rows = Rows(before, after, targets, valid, stretch[1:] % _FOLDS == 0)
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), rows)


def _loss(
    params: Params,
    rows: Rows,
    readings: jax.Array,
    needed: jax.Array,
    usual_error: jax.Array,
    key: jax.Array,
) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    """The predictors' -log p in nats, the gates' price, and the copier's error."""
    gates, sensors = params["gates"], len(needed)
    opening = jnp.clip(gates + _GATE_NOISE * jax.random.normal(key, gates.shape), 0, 1)
    actions = opening[:, -1:].repeat(rows.before.shape[1] - 2 * sensors, 1)
    per_input = jnp.concatenate([opening[:, :-1], opening[:, :-1], actions], -1)
    inputs = jnp.stack([rows.before] * sensors + [rows.after] * _OUTCOMES)

    def errors(networks: Params, per_input: jax.Array, chosen: jax.Array) -> jax.Array:
        predicted = _apply_networks(networks, inputs * per_input[:, None])[..., 0]
        counted = rows.valid & chosen[:, None]
        squares = jnp.square(predicted.T - rows.targets)
        return jnp.sum(squares, 0, where=counted) / jnp.maximum(counted.sum(0), 1)

    # The networks learn from one part of the rows, and the gates from the other.
    fixed_networks, fixed_gates = jax.lax.stop_gradient((params["predictors"], per_input))
    fitted = errors(params["predictors"], fixed_gates, ~rows.held_out)
    error = errors(fixed_networks, per_input, rows.held_out)
    likelihood = jnp.sum((fitted + error) / (usual_error + _FLOOR)) / 2

    prices = jnp.full(len(gates), _PRICE).at[-1].set(_RETURN_PRICE)
    price = prices @ gates.sum(-1)

    copied = _apply_networks(params["copier"], (readings * needed)[None])[0]
    copy_error = jnp.square(copied - readings).mean(0) / (readings.var(0) + 1e-6)
    return likelihood + price + jnp.square(copied - readings).mean(), (error, copy_error)


def _init_networks(key: jax.Array, count: int, inputs: int, outputs: int) -> Params:
    """`count` MLPs, stacked. Their outputs start at 0."""
    shapes = ((inputs, _HIDDEN), (_HIDDEN, _HIDDEN), (_HIDDEN, outputs))
    gains, keys = (1.0, 1.0, 0.0), jax.random.split(key, len(shapes))
    return [
        {
            "kernel": gain * jax.random.normal(own, (count, *shape)) / shape[0] ** 0.5,
            "bias": jnp.zeros((count, 1, shape[1])),
        }
        for own, shape, gain in zip(keys, shapes, gains, strict=True)
    ]


def _apply_networks(layers: Params, x: jax.Array) -> jax.Array:
    """[count, N, inputs] -> [count, N, outputs]."""
    for layer in layers[:-1]:
        x = jax.nn.silu(x @ layer["kernel"] + layer["bias"])
    return x @ layers[-1]["kernel"] + layers[-1]["bias"]
