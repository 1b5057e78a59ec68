"""Working through frames a few at a time, so that a CPU keeps their feature maps in its cache.

A chunk's steps are too short to share well between cores, so two loops, or lanes, run side by side.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

_MAX_FRAMES = 8
KEPT = "kept"  # the `checkpoint_name` of the maps that `map_frames` stores for its gradient


def map_frames(function: Callable[[jax.Array], jax.Array], frames: jax.Array) -> jax.Array:
    """`Ops.map_frames`. Its gradient computes all maps again but those that are `KEPT`."""
    policy = jax.checkpoint_policies.save_only_these_names(KEPT)
    function = jax.checkpoint(function, policy=policy, prevent_cse=False)
    outputs = jnp.concatenate([jax.lax.map(function, _split(lane)) for lane in _lanes(frames)])
    return outputs.reshape(-1, *outputs.shape[2:])


def sum_frames(
    loss: Callable[..., jax.Array], params: Any, inputs: jax.Array, targets: Any
) -> jax.Array:
    """`Ops.sum_frames`. A chunk is differentiated at once, so that no feature map is stored."""
    return jnp.stack([_sum_lane(loss, params, *lane) for lane in _lanes((inputs, targets))]).sum()


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _sum_lane(
    loss: Callable[..., jax.Array], params: Any, inputs: jax.Array, targets: Any
) -> jax.Array:
    chunks = jax.tree.map(_split, (inputs, targets))
    return jax.lax.map(lambda chunk: loss(params, *chunk), chunks).sum()


def _forward(
    loss: Callable[..., jax.Array], params: Any, inputs: jax.Array, targets: Any
) -> tuple[jax.Array, Any]:
    def add(total: Any, chunk: tuple[jax.Array, Any]) -> tuple[Any, Any]:
        value, (d_params, d_inputs) = jax.value_and_grad(loss, (0, 1))(params, *chunk)
        return jax.tree.map(jnp.add, total, d_params), (value, d_inputs)

    zeros, chunks = jax.tree.map(jnp.zeros_like, params), jax.tree.map(_split, (inputs, targets))
    d_params, (values, d_inputs) = jax.lax.scan(add, zeros, chunks)
    return values.sum(), (d_params, d_inputs.reshape(inputs.shape))


def _backward(loss: Callable[..., jax.Array], gradients: Any, d_sum: jax.Array) -> tuple[Any, ...]:
    return *jax.tree.map(lambda x: d_sum * x, gradients), None


_sum_lane.defvjp(_forward, _backward)


def _lanes(frames: Any) -> list[Any]:
    """The two halves of a pytree of frames, or the whole if their number is odd."""
    half, odd = divmod(len(jax.tree.leaves(frames)[0]), 2)
    if odd:
        return [frames]
    return [jax.tree.map(lambda x: x[:half], frames), jax.tree.map(lambda x: x[half:], frames)]


def _split(frames: jax.Array) -> jax.Array:
    size = max(n for n in range(1, _MAX_FRAMES + 1) if len(frames) % n == 0)
    return frames.reshape(-1, size, *frames.shape[1:])
