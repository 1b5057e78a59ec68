"""Two ways to compute a layer of several blocks, from the same parameters.

`Apart` makes one matmul for each block, which is the least arithmetic. `Merged` makes one for
all, with zeros where a block must not read another, which is the fewest kernels on an accelerator.
Either works on fused groups of blocks: a tuple with an array for each matmul.
"""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import block_diag

from ..base import rms_scale
from ..graph import Block

Arrays = tuple[jax.Array, ...]

_MAX_UNROLLED = 16  # steps


@dataclasses.dataclass(frozen=True)
class Apart:
    """A group for each block. The attributes have an entry for each block that is stepped."""

    graph: Sequence[Block]
    h_sizes: Sequence[int]
    z_sizes: Sequence[int]
    action_size: int

    def join(self, blocks: Sequence[jax.Array], gates: int = 1) -> Arrays:
        """Groups from the blocks' arrays, whose last axes hold `gates` equal parts."""
        return tuple(blocks)

    def split(self, groups: Arrays, sizes: Sequence[int]) -> Arrays:
        """The inverse of `join`, for one gate."""
        return groups

    def kernels(self, blocks: Sequence[jax.Array], gates: int = 1) -> Arrays:
        """The groups' kernels, for a layer in which each block reads only itself."""
        return tuple(blocks)

    def input_kernels(self, blocks: Sequence[jax.Array]) -> Arrays:
        """The groups' kernels for `inputs`."""
        return tuple(blocks)

    def inputs(self, h: Arrays, z: Arrays, action: jax.Array) -> Arrays:
        """What each group reads of the step before."""
        sources = (*z, *h, action)
        return tuple(
            jnp.concatenate([sources[s] for s in self._sources(i)], -1) for i in range(len(h))
        )

    def rms_scales(self, group: jax.Array) -> jax.Array:
        """What normalises each block's part of a group that is as wide as h."""
        return rms_scale(jnp.mean(jnp.square(group), -1, keepdims=True))

    @staticmethod
    def scan(step: Callable[..., Any], carry: Any, xs: Any) -> tuple[Any, Any]:
        """`lax.scan` over time, in the form that suits this layout."""
        return jax.lax.scan(step, carry, xs)

    def _sources(self, index: int) -> list[int]:
        """The block's inputs, in the order of its kernel's rows, as places in (*z, *h, action)."""
        block, count = self.graph[index], len(self.graph)
        others = [count + parent for parent in block.parents if parent != index]
        return [*block.parents, *others, *[2 * count] * block.controllable]


class Merged(Apart):
    """One group, with the blocks side by side within each gate."""

    def join(self, blocks: Sequence[jax.Array], gates: int = 1) -> Arrays:
        return (jnp.concatenate([x for gate in _by_gate(blocks, gates) for x in gate], -1),)

    def split(self, groups: Arrays, sizes: Sequence[int]) -> Arrays:
        return cut(groups[0], sizes)

    def kernels(self, blocks: Sequence[jax.Array], gates: int = 1) -> Arrays:
        return self.join([block_diag(*gate) for gate in _by_gate(blocks, gates)])

    def input_kernels(self, blocks: Sequence[jax.Array]) -> Arrays:
        sizes, columns = (*self.z_sizes, *self.h_sizes, self.action_size), []
        for index, kernel in enumerate(blocks):
            rows = [jnp.zeros((size, kernel.shape[1]), kernel.dtype) for size in sizes]
            sources = self._sources(index)
            for source, part in zip(
                sources, cut(kernel, [sizes[s] for s in sources], 0), strict=True
            ):
                rows[source] = part
            columns.append(jnp.concatenate(rows))
        return self.join(columns)

    def inputs(self, h: Arrays, z: Arrays, action: jax.Array) -> Arrays:
        return self.join([*z, *h, action])

    def rms_scales(self, group: jax.Array) -> jax.Array:
        # One masked sum serves all blocks, where cutting the group apart would take one each.
        inside = np.repeat(np.eye(len(self.h_sizes), dtype=bool), self.h_sizes, 1)
        sums = jnp.where(inside, jnp.square(group)[..., None, :], 0).sum(-1, keepdims=True)
        scales = rms_scale(sums / np.array(self.h_sizes, np.float32)[:, None])
        return jnp.where(inside, scales, 0).sum(-2)

    @staticmethod
    def scan(step: Callable[..., Any], carry: Any, xs: Any) -> tuple[Any, Any]:
        """A loop takes a kernel to store each array that its gradient needs, at every step.

        So a short one is unrolled. A long one, which would then compile for minutes, stores only
        its matmuls' outputs.
        """
        if len(jax.tree.leaves(xs)[0]) <= _MAX_UNROLLED:
            return jax.lax.scan(step, carry, xs, unroll=True)
        policy = jax.checkpoint_policies.dots_saveable
        return jax.lax.scan(jax.checkpoint(step, policy=policy, prevent_cse=False), carry, xs)


def cut(x: jax.Array, sizes: Sequence[int], axis: int = -1) -> Arrays:
    """Splits an axis of `x` into parts of those sizes."""
    return tuple(jnp.split(x, list(itertools.accumulate(sizes))[:-1], axis))


def _by_gate(blocks: Sequence[jax.Array], gates: int) -> list[Arrays]:
    return list(zip(*(jnp.split(block, gates, -1) for block in blocks), strict=True))
