"""The replay buffer: a ring [S, capacity] with one stream per environment, written in step."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from ..objectives.returns import look_ahead, stored_returns
from ..records import Array, Batch, EnvSpec, Transition

_STRETCH = 50  # steps


class ReplayBuffer(NamedTuple):
    """Step n of a stream is in slot n % capacity, until a later one takes its place."""

    steps: Transition  # [S, capacity, ...]
    oldest: Array  # [] int32: the first step still held
    written: Array  # [] int32: one past the last

    @property
    def capacity(self) -> int:
        """The number of slots in each stream."""
        return self.steps.reward.shape[1]


def empty(spec: EnvSpec, streams: int, capacity: int, start: int = 0) -> ReplayBuffer:
    """A buffer whose next step is number `start`."""
    steps = jax.tree.map(lambda x: jnp.zeros((streams, capacity, *x.shape), x.dtype), spec.zeros())
    return ReplayBuffer(steps, jnp.array(start, jnp.int32), jnp.array(start, jnp.int32))


def size_in_bytes(spec: EnvSpec, streams: int, capacity: int) -> int:
    """The memory that such a buffer takes."""
    return streams * capacity * sum(x.nbytes for x in jax.tree.leaves(spec.zeros()))


def append(buffer: ReplayBuffer, steps: Transition, count: Array = None) -> ReplayBuffer:
    """Writes `steps` [S, n, ...], or the first `count`, for n up to the capacity.

    Donate the buffer to avoid a copy.
    """
    numbers = buffer.written + jnp.arange(steps.reward.shape[1])
    written = buffer.written + (len(numbers) if count is None else count)
    slots = jnp.where(numbers < written, numbers % buffer.capacity, buffer.capacity)
    stored = jax.tree.map(
        lambda old, new: old.at[:, slots].set(new, mode="drop"), buffer.steps, steps
    )
    return ReplayBuffer(stored, jnp.maximum(buffer.oldest, written - buffer.capacity), written)


def read(buffer: ReplayBuffer, start: int, count: int) -> Transition:
    """Steps `start` .. `start + count - 1` of every stream, [S, count, ...]."""
    slots = (start + jnp.arange(count)) % buffer.capacity
    return jax.tree.map(lambda x: x[:, slots], buffer.steps)


def sample(
    buffer: ReplayBuffer,
    key: jax.Array,
    batch: int,
    length: int,
    discount: float,
    limit_ends_returns: bool = False,
) -> Batch:
    """Uniformly drawn sequences [length, batch]. They may cross resets.

    The buffer must hold at least `length` steps. The draw depends on which steps it holds, not on
    its capacity. The paper's returns end at a time limit, where ours are unknown.
    """
    streams = len(buffer.steps.reward)
    low = jnp.array([0, buffer.oldest])[:, None]
    high = jnp.array([streams, buffer.written - length + 1])[:, None]
    stream, start = jax.random.randint(key, (2, batch), low, high)
    times = start + jnp.arange(length + look_ahead(discount))[:, None]
    slots = times % buffer.capacity
    # An episode that was lost with its environment has no last step.
    cut = buffer.steps.is_first[stream, (times + 1) % buffer.capacity] & (
        times + 1 < buffer.written
    )
    returns, known = stored_returns(
        buffer.steps.reward[stream, slots],
        buffer.steps.is_last[stream, slots] | cut,
        times < buffer.written,
        discount,
        length,
        None if limit_ends_returns else buffer.steps.is_terminal[stream, slots],
    )
    steps = jax.tree.map(lambda x: x[stream, slots[:length]], buffer.steps)
    return Batch(steps, returns, known, times[:length] // _STRETCH + stream)
