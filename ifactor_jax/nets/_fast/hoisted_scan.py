"""A scan whose weight gradients are computed after it, in one matmul per matrix.

Differentiating `lax.scan` adds a thin outer product to every matrix's gradient at every step.
That work is not sequential. Here the backward scan yields only the gradient of each matmul's
output, and the matrix's gradient is then one large matmul over all steps.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp

from .matmuls import matmul

Linear = Callable[[str, jax.Array], jax.Array]
Step = Callable[[Linear, Any, Any], tuple[Any, Any]]
Scan = Callable[..., tuple[Any, Any]]
Arrays = Mapping[str, jax.Array]


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def hoisted_scan(
    step: Step, scan: Scan, kernels: Arrays, offsets: Arrays, carry: Any, xs: Any
) -> Any:
    """Scans `step(linear, carry, x) -> (carry, y)` and returns the stacked y.

    At step t, `linear(name, v)` is `v @ kernels[name] + offsets[name][t]`. `step` must call it
    once for each name, and must close over no array.

    Args:
        scan: `lax.scan`, or a function like it.
        kernels: matrices [F, G].
        offsets: [T, B, G] for each: its bias, plus any input that is known before the scan.
    """
    return _scan(step, scan, kernels, offsets, carry, xs)[0]


def _scan(
    step: Step, scan: Scan, kernels: Arrays, offsets: Arrays, carry: Any, xs: Any
) -> tuple[Any, Arrays]:
    def body(carry: Any, now: tuple[Arrays, Any]) -> tuple[Any, Any]:
        offset, x = now
        inputs = {}

        def linear(name: str, v: jax.Array) -> jax.Array:
            inputs[name] = v.astype(kernels[name].dtype)
            return matmul(v, kernels[name]) + offset[name]

        carry, y = step(linear, carry, x)
        return carry, (y, inputs)

    return scan(body, carry, (offsets, xs))[1]


def _forward(
    step: Step, scan: Scan, kernels: Arrays, offsets: Arrays, carry: Any, xs: Any
) -> tuple[Any, Any]:
    with_fixed_kernels = functools.partial(_scan, step, scan, kernels)
    ys, pull_back, inputs = jax.vjp(with_fixed_kernels, offsets, carry, xs, has_aux=True)
    return ys, (pull_back, inputs)


def _backward(step: Step, scan: Scan, saved: Any, d_ys: Any) -> tuple[Any, ...]:
    pull_back, inputs = saved
    d_offsets, d_carry, d_xs = pull_back(d_ys)
    d_kernels = {
        name: jnp.einsum("tbf,tbg->fg", v, d_offsets[name].astype(v.dtype))
        for name, v in inputs.items()
    }
    return d_kernels, d_offsets, d_carry, d_xs


hoisted_scan.defvjp(_forward, _backward)
