"""A ring of [stream, time] with one stream per environment, all written in step."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from ..objectives.returns import look_ahead, stored_returns
from ..records import Batch, EnvSpec, Transition


class Ring(NamedTuple):
    """Step n of a stream is in slot n % capacity, until a later one takes its place."""

    steps: Transition  # [S, capacity, ...]
    oldest: jax.Array  # [] int32: the first step still held
    written: jax.Array  # [] int32: one past the last

    @property
    def capacity(self) -> int:
        return self.steps.reward.shape[1]


def empty(spec: EnvSpec, streams: int, capacity: int, start: int = 0) -> Ring:
    """A ring whose next step is number `start`."""
    steps = jax.tree.map(lambda x: jnp.zeros((streams, capacity, *x.shape), x.dtype), spec.zeros())
    return Ring(steps, jnp.array(start, jnp.int32), jnp.array(start, jnp.int32))


def size_in_bytes(spec: EnvSpec, streams: int, capacity: int) -> int:
    return streams * capacity * sum(x.nbytes for x in jax.tree.leaves(spec.zeros()))


def append(ring: Ring, steps: Transition) -> Ring:
    """Writes `steps` [S, n, ...], for n up to the capacity. Donate the ring to avoid a copy."""
    written = ring.written + steps.reward.shape[1]
    slots = (ring.written + jnp.arange(steps.reward.shape[1])) % ring.capacity
    stored = jax.tree.map(lambda old, new: old.at[:, slots].set(new), ring.steps, steps)
    return Ring(stored, jnp.maximum(ring.oldest, written - ring.capacity), written)


def read(ring: Ring, start: int, count: int) -> Transition:
    """Steps `start` .. `start + count - 1` of every stream, [S, count, ...]."""
    slots = (start + jnp.arange(count)) % ring.capacity
    return jax.tree.map(lambda x: x[:, slots], ring.steps)


def sample(ring: Ring, key: jax.Array, batch: int, length: int, discount: float) -> Batch:
    """Uniform windows [length, batch]. They may cross resets, but never the ring's seam.

    The ring must hold at least `length` steps. The draw depends on which steps it holds, not on
    its capacity.
    """
    streams = len(ring.steps.reward)
    low = jnp.array([0, ring.oldest])[:, None]
    high = jnp.array([streams, ring.written - length + 1])[:, None]
    stream, start = jax.random.randint(key, (2, batch), low, high)
    times = start + jnp.arange(length + look_ahead(discount))[:, None]
    slots = times % ring.capacity
    # An episode that was lost with its environment has no last step.
    cut = ring.steps.is_first[stream, (times + 1) % ring.capacity] & (times + 1 < ring.written)
    returns, known = stored_returns(
        ring.steps.reward[stream, slots],
        ring.steps.is_last[stream, slots] | cut,
        times < ring.written,
        discount,
        length,
    )
    return Batch(jax.tree.map(lambda x: x[stream, slots[:length]], ring.steps), returns, known)
