"""The operations that take most of an update's time, in plain JAX.

Every network has an `Ops`. These work under all of JAX's transformations. The train step takes
a subclass from `_fast`, which gives the same results sooner, but has no forward mode.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from . import convolutions

Dense = Callable[[str, jax.Array], jax.Array]  # applies the layer of that name


class Weights(NamedTuple):
    """Dense layers by name."""

    kernels: Mapping[str, jax.Array]  # [F, G], in the dtype of the matmuls
    biases: Mapping[str, jax.Array]  # [G]


@dataclasses.dataclass(frozen=True)
class Ops:
    """Factors are rounded to their kernel's dtype."""

    def matmul(self, x: jax.Array, kernel: jax.Array) -> jax.Array:
        """[..., F] @ [F, G], summed in float32."""
        return jnp.matmul(x.astype(kernel.dtype), kernel, preferred_element_type=jnp.float32)

    def layers(self, weights: Weights) -> Dense:
        """The function that applies them."""
        return lambda name, x: self.matmul(x, weights.kernels[name]) + weights.biases[name]

    def scan(self, step: Callable[..., Any], carry: Any, xs: Any) -> tuple[Any, Any]:
        """`lax.scan` over time."""
        return lax.scan(step, carry, xs)

    def unless(
        self, is_idle: jax.Array, shortcut: Callable[[], Any], function: Callable[[], Any]
    ) -> Any:
        """`function()`, which must equal `shortcut()` if `is_idle` []."""
        return function()

    def map_unless(
        self, is_idle: jax.Array, shortcut: Callable[[], Any], function: Any, xs: jax.Array
    ) -> Any:
        """`unless` for `function(x)`, with each of a few xs [N, ...] and `is_idle` [N]."""
        return jax.vmap(function)(xs)

    def scan_layers(self, step: Callable[..., Any], weights: Weights, carry: Any, xs: Any) -> Any:
        """Scans `step(dense, carry, x) -> (carry, y)` over xs [T, B, ...], and returns the ys.

        `step` applies a layer at most once, and closes over no array.
        """
        return self.scan(lambda carry, x: step(self.layers(weights), carry, x), carry, xs)[1]

    def rollout(
        self,
        policy: Callable[[jax.Array], Any],
        step: Callable[..., Any],
        start: Any,
        action_noise: jax.Array,
        state_noise: Any,
    ) -> tuple[jax.Array, Any]:
        """Follows a policy for H steps from a `Latent` [N, ...], with noise [H, N, ...].

        An action is credited for what follows it, not for how later actions react. Differentiate
        it with respect to the policy's parameters only.

        Args:
            policy: features [..., F] -> a distribution over actions.
            step: (latent, action, one step's state noise) -> the next latent.

        Returns:
            The features [H, N, F] of the states that it reaches, and the policies that led there.
        """

        def act(latent: Any, noise: Any) -> tuple[Any, Any]:
            chosen = policy(lax.stop_gradient(latent.features()))
            latent = step(latent, chosen.sample(noise[0]), noise[1])
            return latent, (latent.features(), chosen)

        return self.scan(act, start, (action_noise, state_noise))[1]

    def convolve(self, fine: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
        """[N, H, W, C] and [K, K, C, D] -> [N, h, w, D], without padding."""
        return _by_platform(convolutions.by_matmul, convolutions.by_xla, fine, kernel, stride)

    def convolve_transposed(self, coarse: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
        """[N, h, w, D] and [K, K, C, D] -> [N, H, W, C], with H = (h - 1) stride + K."""
        forms = (convolutions.transposed_by_matmul, convolutions.transposed_by_xla)
        return _by_platform(*forms, coarse, kernel, stride)

    def map_frames(self, function: Callable[..., jax.Array], frames: jax.Array) -> jax.Array:
        """`function(frames)`, for one that treats each of the frames [N, ...] apart."""
        return function(frames)

    def sum_frames(
        self, loss: Callable[..., jax.Array], params: Any, inputs: jax.Array, targets: Any
    ) -> jax.Array:
        """`loss(params, inputs, targets)`, for a sum over frames. The targets get no gradient."""
        return loss(params, inputs, lax.stop_gradient(targets))


def _by_platform(
    on_cpu: Callable[..., jax.Array],
    elsewhere: Callable[..., jax.Array],
    x: jax.Array,
    kernel: jax.Array,
    stride: int,
) -> jax.Array:
    return lax.platform_dependent(
        cpu=lambda: on_cpu(x, kernel, stride).astype(kernel.dtype),
        default=lambda: elsewhere(x, kernel, stride),
    )
