"""Parameters with their optimiser state, and gradient descent on them."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.struct
import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree

from ..records import Array, Metrics, Params

Loss = Callable[..., tuple[jax.Array, Any]]  # (params, *inputs) -> the loss [], and other outputs

# The entry of a dict of parameters that holds running statistics, of any type. It gets no gradient
# and no optimiser state.
STATISTICS = "statistics"


class Learner(flax.struct.PyTreeNode):
    """The parameters of some networks, and the state of the optimiser that trains them."""

    params: Params
    opt_state: optax.OptState


class Adam(NamedTuple):
    """Adam with gradient clipping, as the agents use it.

    Checkpoints store its state by position in the Optax chain, so the chain's order is fixed.
    """

    name: str  # its metrics are loss/NAME and grad_norm/NAME
    learning_rate: float
    clip: float  # the limit on the gradient's global norm
    weight_decay: float = 0.0  # AdamW's, on kernels only
    apart: str = ""  # a pattern: the parameters whose paths match it are clipped on their own

    def init(self, params: Params) -> Learner:
        """A learner that starts from `params`."""
        return Learner(params, self._chain().init(_weights(params)))

    def apply(self, learner: Learner, grads: Params) -> Learner:
        """The learner after one step along `grads`."""
        weights = _weights(learner.params)
        updates, opt_state = self._chain().update(_weights(grads), learner.opt_state, weights)
        return Learner(learner.params | optax.apply_updates(weights, updates), opt_state)

    def minimise(self, loss: Loss, learner: Learner, *inputs: Any) -> tuple[Learner, Any, Metrics]:
        """Descends `loss(params, *inputs)`. Returns the learner, its other output, and metrics."""
        (value, output), grads = gradient(loss, learner.params, *inputs)
        with jax.named_scope("update"):
            learner, norm = self.apply(learner, grads), _norm(_weights(grads))
        return learner, output, {f"loss/{self.name}": value, f"grad_norm/{self.name}": norm}

    def _chain(self) -> optax.GradientTransformation:
        adam = optax.adam(self.learning_rate, eps=1e-7)
        if decay := self.weight_decay:
            adam = optax.adamw(self.learning_rate, eps=1e-7, weight_decay=decay, mask=_is_kernel)
        return optax.chain(optax.stateless(self._clipped), adam)

    def _clipped(self, grads: Params, _: Params) -> Params:
        leaves = jax.tree.leaves_with_path(grads)
        paths = (jax.tree_util.keystr(path, simple=True, separator="/") for path, _ in leaves)
        sides = [bool(self.apart and re.search(self.apart, path)) for path in paths]
        pairs = [(side, x) for side, (_, x) in zip(sides, leaves, strict=True)]
        norms = {one: _norm([x for side, x in pairs if side == one]) for one in set(sides)}
        clipped = [x * (self.clip / jnp.maximum(norms[side], self.clip)) for side, x in pairs]
        return jax.tree.unflatten(jax.tree.structure(grads), clipped)


def gradient(loss: Loss, params: Params, *inputs: Any) -> tuple[tuple[jax.Array, Any], Params]:
    """The outputs of `loss(params, *inputs)`, and its gradient for all but the statistics."""

    def of_weights(weights: Params) -> tuple[jax.Array, Any]:
        return loss(params | weights, *inputs)

    return jax.value_and_grad(of_weights, has_aux=True)(_weights(params))


def merged(first: Params, second: Params) -> Params:
    """The entries of two dicts of parameters, and of the statistics of both."""
    statistics = first.get(STATISTICS, {}) | second.get(STATISTICS, {})
    return _weights(first | second) | ({STATISTICS: statistics} if statistics else {})


def fit(
    loss: Loss,
    direction: optax.GradientTransformation,
    learner: Learner,
    batches: Any,
    learning_rates: Array,
) -> tuple[Learner, Any]:
    """A scan of N gradient steps on `loss(params, batch)`, for the studies and the probes.

    Args:
        direction: turns a gradient into a step of unit rate, such as `optax.scale_by_adam()`.
        batches: a pytree of arrays [N, ...].
        learning_rates: [N]. They are data, so that one compiled scan serves every schedule.

    Returns:
        The learner, and the loss's other output at each step, [N, ...].
    """

    def step(learner: Learner, inputs: tuple[Any, jax.Array]) -> tuple[Learner, Any]:
        batch, learning_rate = inputs
        grads, output = jax.grad(loss, has_aux=True)(learner.params, batch)
        updates, opt_state = direction.update(grads, learner.opt_state)
        params = optax.tree.add_scale(learner.params, -learning_rate, updates)
        return Learner(params, opt_state), output

    return jax.lax.scan(step, learner, (batches, learning_rates))


def parameter_count(state: Any) -> int:
    """The number of parameters in all the learners of a pytree."""
    nodes = jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, Learner))
    weights = [_weights(node.params) for node in nodes if isinstance(node, Learner)]
    return sum(x.size for x in jax.tree.leaves(weights))


def _norm(grads: Params) -> jax.Array:
    """In one sum, since a sum for each array would take a kernel each."""
    return jnp.linalg.norm(ravel_pytree(grads)[0])


def _weights(params: Params) -> Params:
    return params and {name: x for name, x in params.items() if name != STATISTICS}


def _is_kernel(params: Params) -> Params:
    return jax.tree.map_with_path(lambda path, _: "kernel" in str(path[-1]), params)
