"""Stacks of frames, and their random shifts."""

import jax
import jax.numpy as jnp


def push(stack: jax.Array, frame: jax.Array, is_first: jax.Array) -> jax.Array:
    """Stacks [B, H, W, K C] after frames [B, H, W, C]. An episode's first frame fills its stack."""
    depth = frame.shape[-1]
    moved = jnp.concatenate([stack[..., depth:], frame], -1)
    filled = jnp.tile(frame, stack.shape[-1] // depth)
    return jnp.where(is_first[:, None, None, None], filled, moved)


def stack_at(frames: jax.Array, is_first: jax.Array, step: int, count: int) -> jax.Array:
    """What `push` gives at a `step` of sequences [T, B, H, W, C], for stacks of `count` frames."""
    times = jnp.arange(step + 1)[:, None]
    began = jnp.max(times * is_first[: step + 1], 0)
    chosen = jnp.maximum(times[-count:], began)
    return jnp.concatenate(list(frames[chosen, jnp.arange(len(began))]), -1)


def shift(stacks: jax.Array, limit: int, key: jax.Array) -> jax.Array:
    """Moves each of [B, H, W, C] by up to `limit` pixels along both axes, mirroring its edges."""
    if not limit:
        return stacks
    count, height, width, depth = stacks.shape
    padded = jnp.pad(stacks, [(0, 0), (limit, limit), (limit, limit), (0, 0)], "symmetric")

    def crop(rows: jax.Array, corner: jax.Array) -> jax.Array:
        return jax.lax.dynamic_slice(rows, (corner[0], corner[1] * depth), (height, width * depth))

    corners = jax.random.randint(key, (count, 2), 0, 2 * limit + 1)
    rows = padded.reshape(count, height + 2 * limit, -1)  # a CPU copies long runs fastest
    return jax.vmap(crop)(rows, corners).reshape(stacks.shape)
