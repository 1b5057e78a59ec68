"""All blocks of an RSSM in one matmul a layer, which is the fewest kernels on an accelerator."""

import itertools
from collections.abc import Sequence
from typing import Any

import distrax
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import block_diag

from ..base import cut, rms_scale
from ..ops import Weights
from ..rssm import BlockRSSM, Blocks, Latent, Normals

# The layers in which a block reads only itself, and how many equal parts their outputs have.
_PARTS = {
    "gru_input": 3,
    "gru_state": 3,
    "prior_hidden": 1,
    "prior_output": 2,
    "posterior_hidden": 1,
    "posterior_output": 2,
}


class MergedRSSM(BlockRSSM):
    """A `BlockRSSM` with the same parameters and results.

    It steps one wide block, whose kernels are zero where a block must not read another.
    """

    def __call__(
        self,
        start: Latent,
        embedding: jax.Array,
        action: jax.Array,
        is_first: jax.Array,
        noise: Blocks,
    ) -> tuple[Latent, Normals]:
        noise = _join(noise[: len(start.z)])
        wide, (posterior,) = super().__call__(_wide(start), embedding, action, is_first, noise)
        return self._apart(wide), self._normals(posterior)

    def prior(self, latent: Latent) -> Normals:
        return self._normals(super().prior(_wide(latent))[0])

    def imagine(self, latent: Latent, action: jax.Array, noise: Blocks) -> Latent:
        return self._apart(super().imagine(_wide(latent), action, _join(noise[: len(latent.z)])))

    @nn.nowrap
    def normalise(self, x: jax.Array) -> jax.Array:
        """Each block's part alone. One masked sum serves all, where cutting would take one each."""
        if not self.norm:
            return x
        sizes = _held(x, self.h_sizes)
        inside = np.repeat(np.eye(len(sizes), dtype=bool), sizes, 1)
        sums = jnp.where(inside, jnp.square(x)[..., None, :], 0).sum(-1, keepdims=True)
        scales = rms_scale(sums / np.array(sizes, np.float32)[:, None])
        return x * jnp.where(inside, scales, 0).sum(-2)

    @nn.nowrap
    def _parents(self, i: int, before: Latent, action: jax.Array) -> jax.Array:
        return jnp.concatenate([*before.z, *before.h, action], -1)

    @nn.nowrap
    def _seen(self, embedding: jax.Array, latent: Latent) -> Blocks:
        return _join(super()._seen(embedding, self._apart(latent)))

    @nn.nowrap
    def _weights(self, latent: Latent) -> Weights:
        latent = self._apart(latent)
        apart, blocks = super()._weights(latent), range(len(latent.h))
        kernels = {"input_0": jnp.hstack([self._input_kernel(i, len(blocks)) for i in blocks])}
        biases = {"input_0": jnp.hstack([apart.biases[f"input_{i}"] for i in blocks])}
        for layer, parts in _PARTS.items():
            matrices, vectors = (
                zip(*(jnp.split(x[f"{layer}_{i}"], parts, -1) for i in blocks), strict=True)
                for x in apart
            )
            kernels[f"{layer}_0"] = jnp.hstack([block_diag(*part) for part in matrices])
            biases[f"{layer}_0"] = jnp.hstack([x for part in vectors for x in part])
        return Weights(kernels, biases)

    @nn.nowrap
    def _input_kernel(self, i: int, count: int) -> jax.Array:
        """Block i's, with rows of zeros for the parts of (*z, *h, action) that it does not read."""
        kernel, sources = self.kernels[f"input_{i}"], self._sources(i, count)
        sizes = (*self.z_sizes[:count], *self.h_sizes[:count], self.action_size)
        rows = [jnp.zeros((size, kernel.shape[1]), kernel.dtype) for size in sizes]
        for source, part in zip(sources, cut(kernel, [sizes[s] for s in sources], 0), strict=True):
            rows[source] = part
        return jnp.vstack(rows)

    @nn.nowrap
    def _apart(self, wide: Latent) -> Latent:
        (h,), (z,) = wide
        return Latent(cut(h, _held(h, self.h_sizes)), cut(z, _held(z, self.z_sizes)))

    @nn.nowrap
    def _normals(self, wide: distrax.Normal) -> Normals:
        sizes = _held(wide.loc, self.z_sizes)
        return tuple(map(distrax.Normal, cut(wide.loc, sizes), cut(wide.scale, sizes)))


def _join(blocks: Blocks) -> Blocks:
    return (jnp.concatenate(blocks, -1),)


def _wide(latent: Latent) -> Latent:
    return Latent(_join(latent.h), _join(latent.z))


def _held(wide: Any, sizes: Sequence[int]) -> Sequence[int]:
    """The sizes of the blocks in a wide array: all of them, or the first few."""
    return sizes[: list(itertools.accumulate(sizes)).index(wide.shape[-1]) + 1]
