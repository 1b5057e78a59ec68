"""A run's ring, on the devices that learn or on the host. Both give the same batches."""

import functools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ..learner.train_step import Source, batch_of_update
from ..records import Array, Batch, EnvSpec, Transition
from ..replay import ring as rings
from ..replay.ring import Ring
from ..settings.schema import Config
from ..sharding import AXIS
from . import machine
from .placement import Placement


class Replay:
    """A ring whose streams are split over a mesh, and which the train step samples itself.

    Its methods take and give NumPy arrays of this host's streams.
    """

    def __init__(self, mesh: Mesh, spec: EnvSpec, streams: int, capacity: int, start: int) -> None:
        self.slot_bytes = rings.size_in_bytes(spec, streams, 1)
        self._split = NamedSharding(mesh, PartitionSpec(AXIS))
        whole = NamedSharding(mesh, PartitionSpec())
        layout = Ring(self._split, whole, whole)  # type: ignore[arg-type]
        empty = functools.partial(rings.empty, spec, streams, capacity, start)
        self.ring: Ring = jax.jit(empty, out_shardings=layout)()
        self._append = jax.jit(rings.append, donate_argnums=0, out_shardings=layout)
        self._read = jax.jit(rings.read, static_argnums=2, out_shardings=self._split)

    def append(self, steps: Transition) -> None:
        """Takes steps [S, n, ...], for any n."""
        to_devices = functools.partial(jax.make_array_from_process_local_data, self._split)
        for part in _powers_of_two(steps.reward.shape[1], self.ring.capacity):
            piece = jax.tree.map(lambda x, part=part: to_devices(x[:, part]), steps)
            self.ring = self._append(self.ring, piece)
        jax.block_until_ready(self.ring)  # else pieces could pile up while a replay is loaded

    def read(self, start: int, stop: int) -> Transition:
        pieces = [
            jax.tree.map(_own_streams, self._read(self.ring, start + x.start, x.stop - x.start))
            for x in _powers_of_two(stop - start, self.ring.capacity)
        ]
        return jax.tree.map(lambda *xs: np.concatenate(xs, 1), *pieces)

    def sources(self, updates: range) -> Iterator[Source]:
        """What the train step needs for each scan. `updates` lists the scans' first updates."""
        return (self.ring for _ in updates)


class HostReplay(Replay):
    """A ring in the host's memory. A thread draws and sends each scan's batches ahead of it."""

    def __init__(
        self, config: Config, learners: Mesh, spec: EnvSpec, capacity: int, start: int
    ) -> None:
        here = Mesh([machine.host_device()], (AXIS,))
        super().__init__(here, spec, config.envs, capacity, start)
        self._config, self._learners = config, NamedSharding(learners, PartitionSpec())

    def sources(self, updates: range) -> Iterator[Source]:
        def fetch(first: int) -> Batch:
            numbers = np.arange(first, first + updates.step, dtype=np.int32)
            batches = _draw(self._config, self.ring, np.uint32(self._config.seed), numbers)
            return jax.block_until_ready(jax.device_put(batches, self._learners))

        with ThreadPoolExecutor(1) as thread:
            coming = thread.submit(fetch, updates[0])
            for first in updates[1:]:
                ready, coming = coming.result(), thread.submit(fetch, first)
                yield ready
            yield coming.result()


def open_replay(
    config: Config, spec: EnvSpec, placement: Placement, capacity: int, start: int = 0
) -> Replay:
    """An empty replay whose next step is number `start`."""
    if placement.replay_on_host:
        return HostReplay(config, placement.mesh, spec, capacity, start)
    return Replay(placement.mesh, spec, config.envs, capacity, start)


@functools.partial(jax.jit, static_argnums=0)
def _draw(config: Config, ring: Ring, seed: Array, numbers: Array) -> Batch:
    return jax.vmap(functools.partial(batch_of_update, config, ring, seed))(numbers)


def _powers_of_two(count: int, most: int) -> Iterator[slice]:
    """Slices that cover `count` steps. Each length compiles a program, so few are used."""
    start = 0
    while start < count:
        length = 1 << (min(count - start, most).bit_length() - 1)
        yield slice(start, start + length)
        start += length


def _own_streams(x: jax.Array) -> np.ndarray:
    shards = sorted(x.addressable_shards, key=lambda shard: shard.index[0].start or 0)
    return np.concatenate([shard.data for shard in shards])
