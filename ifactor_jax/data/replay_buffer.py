"""The replay buffer: a ring [S, capacity] with one stream per environment, written in step."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import flax.struct
import jax
import jax.numpy as jnp

from ..agents import counter_key
from ..common.seeds import Purpose
from ..common.sharding import over_devices
from ..config import Config
from ..objectives.returns import look_ahead, stored_returns
from ..records import Array, Batch, EnvSpec, Transition

_PREPARED_AT_ONCE = 32  # steps, of all streams together


class _Flat(flax.struct.PyTreeNode):
    """An observation as one row a step. A TPU may pad a last axis of 3 many times over."""

    rows: Array  # [S, capacity, numbers]
    shape: tuple[int, ...] = flax.struct.field(pytree_node=False)  # of one step


class ReplayBuffer(NamedTuple):
    """Step n of a stream is in slot n % capacity, until a later one takes its place."""

    steps: Transition  # [S, capacity, ...], with `_Flat` observations
    oldest: Array  # [] int32: the first step still held
    written: Array  # [] int32: one past the last
    prepared: Any = None  # `_Flat` arrays: what `Agent.prepare` gave for the step in each slot

    @property
    def capacity(self) -> int:
        """The number of slots in each stream."""
        return self.steps.reward.shape[1]


def empty(
    spec: EnvSpec, streams: int, capacity: int, start: int = 0, prepared: Any = None
) -> ReplayBuffer:
    """A buffer whose next step is number `start`, with room for those `prepared_shapes`."""
    steps, kept = jax.tree.map(
        lambda x: jnp.zeros((streams, capacity, *x.shape[2:]), x.dtype),
        (spec.zeros(1, 1), prepared),
    )
    oldest, written = (jnp.array(start, jnp.int32) for _ in range(2))
    return ReplayBuffer(_flat(steps), oldest, written, _flat_arrays(kept))


def holding(steps: Transition) -> ReplayBuffer:
    """A buffer that `steps` [S, n, ...] fill exactly."""
    return ReplayBuffer(_flat(steps), jnp.int32(0), jnp.int32(steps.reward.shape[1]))


def layout(by_stream: Any, whole: Any) -> ReplayBuffer:
    """A buffer's shardings, from those of the steps and of the counters."""
    return ReplayBuffer(by_stream, whole, whole, by_stream)


def size_in_bytes(spec: EnvSpec, streams: int, capacity: int, prepared: Any = None) -> int:
    """The memory that such a buffer takes."""
    arrays = jax.tree.leaves((spec.zeros(), prepared))
    return streams * capacity * sum(x.size * x.dtype.itemsize for x in arrays)


def append(buffer: ReplayBuffer, steps: Transition, count: Array = None) -> ReplayBuffer:
    """Writes `steps` [S, n, ...], or the first `count`, for n up to the capacity.

    Donate the buffer to avoid a copy.
    """
    numbers = buffer.written + jnp.arange(steps.reward.shape[1])
    written = buffer.written + (len(numbers) if count is None else count)
    slots = jnp.where(numbers < written, numbers % buffer.capacity, buffer.capacity)
    stored = jax.tree.map(
        lambda old, new: old.at[:, slots].set(new, mode="drop"), buffer.steps, _flat(steps)
    )
    oldest = jnp.maximum(buffer.oldest, written - buffer.capacity)
    return buffer._replace(steps=stored, oldest=oldest, written=written)


def stretch_length(buffer: ReplayBuffer) -> int:
    """How many steps of each stream `with_prepared` takes at once."""
    return min(math.ceil(_PREPARED_AT_ONCE / len(buffer.steps.reward)), buffer.capacity)


@jax.named_scope("separate")
def with_prepared(
    buffer: ReplayBuffer, prepare: Callable[..., Any], params: Any, stretch: Array
) -> ReplayBuffer:
    """`buffer`, with `prepare(params, observation)` kept for the steps of that stretch.

    A step is replayed about a hundred times, and so is prepared far less often than it is used.
    Its number decides its place among those prepared with it, so a resumed run rounds the same way.
    """
    length = stretch_length(buffer)
    numbers = stretch * length + jnp.arange(length)
    slots = numbers % buffer.capacity
    seen = jax.tree.map(lambda x: x[:, slots].swapaxes(0, 1), buffer.steps.observation)
    made = _flat_arrays(over_devices(prepare, params, _shaped_arrays(seen)))
    slots = jnp.where(numbers < buffer.written, slots, buffer.capacity)
    prepared = jax.tree.map(
        lambda old, new: old.at[:, slots].set(new.swapaxes(0, 1), mode="drop"),
        buffer.prepared,
        made,
    )
    return buffer._replace(prepared=prepared)


def read(buffer: ReplayBuffer, start: int, count: int) -> Transition:
    """Steps `start` .. `start + count - 1` of every stream, [S, count, ...]."""
    slots = (start + jnp.arange(count)) % buffer.capacity
    return _shaped_arrays(jax.tree.map(lambda x: x[:, slots], buffer.steps))


class Sampler(NamedTuple):
    """How sequences [length, batch] are drawn from a replay buffer. They may cross resets."""

    batch: int
    length: int
    discount: float  # of `Batch.returns`
    limit_ends_returns: bool = False  # at a time limit the paper's end, where ours are unknown
    recency: int = 0
    has_recordings: bool = False  # whose last observations may not have been stored

    @classmethod
    def of(cls, config: Config) -> Self:
        """The sampler of a run."""
        train, as_in_paper = config.train, config.mi.estimator == "joint"
        discount, has_recordings = (
            config.mi.discount,
            bool(train.recordings or not config.is_online),
        )
        return cls(train.batch, train.length, discount, as_in_paper, train.recency, has_recordings)

    @jax.named_scope("sample")
    def draw(self, buffer: ReplayBuffer, seed: Array, number: Array) -> Batch:
        """The batch of update `number`, whichever scan or device draws it.

        The buffer must hold at least `length` steps. The draw depends on which steps it holds, not
        on its capacity.
        """
        stream, start = self._first_steps(buffer, counter_key(seed, Purpose.SAMPLE, number))
        times = start + jnp.arange(self.length + look_ahead(self.discount))[:, None]
        slots, held = times % buffer.capacity, buffer.steps
        # An episode that was lost with its environment has no last step.
        cut = held.is_first[stream, (times + 1) % buffer.capacity] & (times + 1 < buffer.written)
        returns, known = stored_returns(
            held.reward[stream, slots],
            held.is_last[stream, slots] | cut,
            times < buffer.written,
            self.discount,
            self.length,
            None if self.limit_ends_returns else held.is_terminal[stream, slots],
        )
        drawn = jax.tree.map(lambda x: x[stream, slots[: self.length]], (held, buffer.prepared))
        steps, prepared = _shaped_arrays(drawn)
        is_unseen = unseen(steps) if self.has_recordings else None
        return Batch(steps, returns, known, is_unseen, prepared)

    def _first_steps(self, buffer: ReplayBuffer, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Each sequence's stream and first step [batch]: the latest of `recency` + 1 uniform draws.

        While a buffer grows, uniform draws alone replay its first steps far more than the rest.
        """
        low = jnp.array([0, buffer.oldest])[:, None]
        high = jnp.array([len(buffer.steps.reward), buffer.written - self.length + 1])[:, None]
        keys = jax.random.split(key, self.recency + 1) if self.recency else key[None]
        draws = jax.vmap(lambda key: jax.random.randint(key, (2, self.batch), low, high))(keys)
        return draws[0, 0], draws[:, 1].max(0)


def unseen(steps: Transition) -> Array:
    """[T, B] bool: the last steps of episodes whose observation is a copy of the one before.

    That is how a dataset keeps a last reward and an ending that no observation came with.
    """
    repeats = steps.is_last[1:] & ~steps.is_first[1:]
    for x in steps.observation.values():
        repeats &= (x[1:] == x[:-1]).all(tuple(range(2, x.ndim)))
    return jnp.concatenate([jnp.zeros_like(steps.is_last[:1]), repeats])


def _flat(steps: Transition) -> Transition:
    return steps._replace(observation=_flat_arrays(steps.observation))


def _flat_arrays(tree: Any) -> Any:
    def flat(x: Array) -> _Flat:
        return _Flat(x.reshape(*x.shape[:2], math.prod(x.shape[2:])), x.shape[2:])

    return jax.tree.map(flat, tree)


def _shaped_arrays(tree: Any) -> Any:
    def shaped(x: Any) -> Array:
        return x.rows.reshape(*x.rows.shape[:2], *x.shape) if isinstance(x, _Flat) else x

    return jax.tree.map(shaped, tree, is_leaf=lambda x: isinstance(x, _Flat))
