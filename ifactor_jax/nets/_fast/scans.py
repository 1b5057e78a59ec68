"""Scans whose weights get their gradients afterwards, in one matmul each.

Differentiating `lax.scan` adds a thin outer product to every kernel's gradient at every step,
though that work is not sequential. That costs `small` about 5% of an update, on a GPU and on a CPU
in float32.
"""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp

from ..ops import Ops, Weights

Step = Callable[..., Any]
Arrays = Mapping[str, jax.Array]


def scan_layers(ops: Ops, step: Step, weights: Weights, carry: Any, xs: Any) -> Any:
    """`Ops.scan_layers`. The backward scan yields only the gradient of each layer's output."""
    scan = jax.custom_vjp(Ops.scan_layers, nondiff_argnums=(0, 1))
    scan.defvjp(_forward, _backward)
    return scan(ops, step, weights, carry, xs)


def _forward(ops: Ops, step: Step, weights: Weights, carry: Any, xs: Any) -> tuple[Any, Any]:
    def body(carry: Any, now: tuple[Arrays, Any]) -> tuple[Any, Any]:
        (biases, x), inputs = now, {}

        def dense(name: str, v: jax.Array) -> jax.Array:
            inputs[name] = v.astype(weights.kernels[name].dtype)
            return ops.matmul(v, weights.kernels[name]) + biases[name]

        carry, y = step(dense, carry, x)
        return carry, (y, inputs)

    # With a copy of a bias for each step and sequence, its gradient is that of the layer's output.
    leading = jax.tree.leaves(xs)[0].shape[:2]
    biases = {name: jnp.broadcast_to(x, (*leading, len(x))) for name, x in weights.biases.items()}
    ys, pull_back, inputs = jax.vjp(
        lambda *args: ops.scan(body, *args)[1], carry, (biases, xs), has_aux=True
    )
    return ys, (pull_back, inputs)


def _backward(ops: Ops, step: Step, saved: Any, d_ys: Any) -> tuple[Any, ...]:
    pull_back, inputs = saved
    d_carry, (d_outputs, d_xs) = pull_back(d_ys)
    # XLA would sum the steps of an unrolled scan apart, in a kernel each.
    d_outputs = jax.lax.optimization_barrier(d_outputs)
    kernels: dict[str, Any] = dict.fromkeys(d_outputs)  # an unused layer keeps its None
    biases = dict(kernels)
    for name, v in inputs.items():
        kernels[name] = jnp.einsum("tbf,tbg->fg", v, d_outputs[name].astype(v.dtype))
        biases[name] = d_outputs[name].sum((0, 1))
    return Weights(kernels, biases), d_carry, d_xs


def rollout(
    ops: Ops, policy: Step, step: Step, start: Any, action_noise: jax.Array, state_noise: Any
) -> tuple[jax.Array, Any]:
    """`Ops.rollout`. The backward scan yields only the gradient of each action."""
    start = jax.lax.stop_gradient(start)

    def act(latent: Any, now: Any) -> tuple[Any, jax.Array]:
        nudge, action_noise, state_noise = now
        action = policy(jax.lax.stop_gradient(latent.features())).sample(action_noise)
        latent = step(latent, jax.lax.stop_gradient(action) + nudge, state_noise)
        return latent, latent.features()

    features, pull_back = jax.vjp(
        lambda nudges: ops.scan(act, start, (nudges, action_noise, state_noise))[1],
        jnp.zeros_like(action_noise),
    )
    policies = policy(jnp.concatenate([start.features()[None], features[:-1]]))
    return _attach(policies.sample(action_noise), features, pull_back), policies


@jax.custom_vjp
def _attach(actions: jax.Array, features: jax.Array, pull_back: Any) -> jax.Array:
    return features


_attach.defvjp(
    lambda actions, features, pull_back: (features, pull_back),
    lambda pull_back, d_features: (*pull_back(d_features), None, None),
)
