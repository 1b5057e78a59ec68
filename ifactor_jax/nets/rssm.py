"""A recurrent state-space model whose state is split into blocks by a parent graph."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import chex
import distrax
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from .base import Net, cut
from .graph import IFACTOR_GRAPH, Block, check_graph, rewarding_count
from .ops import Dense, Weights

Blocks = tuple[jax.Array, ...]  # an array for each block
Normals = tuple[distrax.Normal, ...]


class Latent(NamedTuple):
    """The state of all blocks, or of the first few. Each array is [..., size] float32."""

    h: Blocks  # the deterministic parts
    z: Blocks  # the Gaussian samples

    def features(self) -> jax.Array:
        """[..., F]: (h, z) of each block in turn."""
        return jnp.concatenate([part for pair in zip(*self, strict=True) for part in pair], -1)

    def block(self, index: int) -> jax.Array:
        """[..., F]: (h, z) of one block, counted from 0."""
        return jnp.concatenate([self.h[index], self.z[index]], -1)

    def first(self, count: int) -> "Latent":
        """The state of the first `count` blocks."""
        return Latent(self.h[:count], self.z[:count])


class BlockRSSM(Net):
    """For each block i, with its parents and the action taken at the step before:

        h_i = GRU_i(h_i, dense(the parents' z, the other parents' h, the action if controllable))
        prior p(z_i | h_i)        posterior q(z_i | h_i, embedding)

    Every method steps the blocks that its `Latent` holds: all of them, or the rewarding ones
    alone, which read no others.

    Attributes:
        h_sizes, z_sizes: one entry per block.
        action_size, embedding_size: widths of the two inputs.
        graph: what each block reads.
        min_std: added to every standard deviation.
        std_bias: where the posteriors' raw standard deviations start, before their softplus.
        two_embeddings: the embedding is twice as wide. The rewarding blocks read its first half,
            and the others its second.
        own_embeddings: the embedding is one for each block, side by side.
    """

    h_sizes: Sequence[int]
    z_sizes: Sequence[int]
    action_size: int
    embedding_size: int
    graph: Sequence[Block] = IFACTOR_GRAPH
    min_std: float = 0.1
    std_bias: float = 0.0
    two_embeddings: bool = dataclasses.field(default=False, kw_only=True)
    own_embeddings: bool = dataclasses.field(default=False, kw_only=True)

    def __call__(
        self,
        start: Latent,
        embedding: jax.Array,
        action: jax.Array,
        is_first: jax.Array,
        noise: Blocks,
    ) -> tuple[Latent, Normals]:
        """Filters sequences: the sampled states [T, B, ...] and each block's posterior.

        Args:
            start: [B, ...], the state before the first step.
            embedding: [T, B, embedding_size].
            action: [T, B, action_size], the action that led to each step.
            is_first: [T, B] bool; clears the state and the action.
            noise: from `noise(key, (T, B))`.
        """
        chex.assert_rank(is_first, 2)
        chex.assert_shape(embedding, (*is_first.shape, self.embedding_width()))
        chex.assert_shape(action, (*is_first.shape, self.action_size))

        def step(dense: Dense, before: Latent, now: tuple) -> tuple[Latent, tuple[Latent, Blocks]]:
            seen, action, is_first, noise = now
            before, action = jax.tree.map(
                lambda x: jnp.where(is_first[:, None], 0.0, x), (before, action)
            )
            latent, posteriors = self._step(dense, before, action, noise, seen)
            return latent, (latent, posteriors)

        sequence = (self._seen(embedding, start), action, is_first, noise[: len(start.z)])
        latent, posteriors = self.ops.scan_layers(step, self._weights(start), start, sequence)
        return latent, tuple(map(self._normal, posteriors))

    def prior(self, latent: Latent) -> Normals:
        """Each block's p(z | h), over [..., z size], for a state with any leading axes."""
        dense = self.ops.layers(self._weights(latent))
        return tuple(self._normal(self._head(dense, i, h)) for i, h in enumerate(latent.h))

    def imagine(self, latent: Latent, action: jax.Array, noise: Blocks) -> Latent:
        """One step under the prior, from a state [B, ...], an action and `noise(key, (B,))`."""
        return self._step(self.ops.layers(self._weights(latent)), latent, action, noise)[0]

    @nn.nowrap
    def initial(self, batch_size: int, rewarding_only: bool = False) -> Latent:
        """The zero state, [B, ...]. It needs no parameters."""
        latent = Latent(
            tuple(jnp.zeros((batch_size, size), jnp.float32) for size in self.h_sizes),
            tuple(jnp.zeros((batch_size, size), jnp.float32) for size in self.z_sizes),
        )
        return latent.first(rewarding_count(self.graph)) if rewarding_only else latent

    @nn.nowrap
    def noise(self, key: jax.Array, shape: Sequence[int]) -> Blocks:
        """Standard normal draws, [*shape, z size] per block. It needs no parameters."""
        return cut(jax.random.normal(key, (*shape, sum(self.z_sizes)), "f4"), self.z_sizes)

    @nn.nowrap
    def for_other_actions(self, variables: Any, scale: np.ndarray, shift: np.ndarray) -> Any:
        """The parameters that do for an action what `variables` do for scale * action + shift."""
        params, sizes = dict(variables["params"]), (*self.z_sizes, *self.h_sizes)
        for i in (i for i, block in enumerate(self.graph) if block.controllable):
            start = sum(sizes[s] for s in self._sources(i, len(self.graph))[:-1])
            kernel = np.array(params[f"input_{i}_kernel"])
            rows = kernel[start : start + self.action_size]
            params[f"input_{i}_bias"] = params[f"input_{i}_bias"] + shift @ rows
            rows *= scale[:, None]
            params[f"input_{i}_kernel"] = kernel
        return {**variables, "params": params}

    # The equations. `dense(name, x)` applies the layer of that name.

    @nn.nowrap
    def _step(
        self,
        dense: Dense,
        before: Latent,
        action: jax.Array,
        noise: Blocks,
        seen: Blocks | None = None,
    ) -> tuple[Latent, Blocks]:
        """The next state, and the Gaussians of its z: the posteriors if it has `seen`."""
        h, z, gaussians = [], [], []
        for i in range(len(before.h)):
            x = self.activate(dense(f"input_{i}", self._parents(i, before, action)))
            h.append(self._gru(dense, i, x, before.h[i]))
            gaussians.append(self._head(dense, i, h[i], seen))
            z.append(self._sample(gaussians[i], noise[i]))
        return Latent(tuple(h), tuple(z)), tuple(gaussians)

    @nn.nowrap
    def _parents(self, i: int, before: Latent, action: jax.Array) -> jax.Array:
        """What block i reads of the step before, besides its own h."""
        sources = (*before.z, *before.h, action)
        return jnp.concatenate([sources[s] for s in self._sources(i, len(before.h))], -1)

    @nn.nowrap
    def _gru(self, dense: Dense, i: int, x: jax.Array, h: jax.Array) -> jax.Array:
        reset_x, keep_x, new_x = jnp.split(dense(f"gru_input_{i}", x), 3, -1)
        reset_h, keep_h, new_h = jnp.split(dense(f"gru_state_{i}", h), 3, -1)
        new = jnp.tanh(new_x + nn.sigmoid(reset_x + reset_h) * new_h)
        return new + nn.sigmoid(keep_x + keep_h) * (h - new)

    @nn.nowrap
    def _head(self, dense: Dense, i: int, h: jax.Array, seen: Blocks | None = None) -> jax.Array:
        """A Gaussian [..., 2 z size], as its mean beside its raw std: the prior, or posterior."""
        if seen is None:
            return dense(f"prior_output_{i}", self.activate(dense(f"prior_hidden_{i}", h)))
        hidden = self.activate(dense(f"posterior_hidden_{i}", h) + seen[i])
        return dense(f"posterior_output_{i}", hidden)

    @nn.nowrap
    def _normal(self, gaussian: jax.Array) -> distrax.Normal:
        mean, raw_std = jnp.split(gaussian, 2, -1)
        return distrax.Normal(mean, nn.softplus(raw_std) + self.min_std)

    @nn.nowrap
    def _sample(self, gaussian: jax.Array, noise: jax.Array) -> jax.Array:
        normal = self._normal(gaussian)
        return normal.loc + normal.scale * noise

    # The parameters, and which inputs their rows belong to.

    def setup(self) -> None:
        check_graph(self.graph)
        if not len(self.h_sizes) == len(self.z_sizes) == len(self.graph):
            raise ValueError(f"h_sizes and z_sizes need {len(self.graph)} entries, one per block")
        shapes = self._shapes()
        self.kernels = {
            name: self.param(f"{name}_kernel", self.initializer(), shape).astype(self.dtype)
            for name, shape in shapes.items()
        }
        starts = {
            f"posterior_output_{i}": np.repeat([0.0, self.std_bias], z)
            for i, z in enumerate(self.z_sizes)
        }
        self.biases = {
            name: self.param(
                f"{name}_bias", nn.initializers.constant(starts.get(name, 0.0)), shape[1:]
            )
            for name, shape in shapes.items()
        }

    @nn.nowrap
    def _shapes(self) -> dict[str, tuple[int, int]]:
        shapes: dict[str, tuple[int, int]] = {}
        for i, (block, h, z) in enumerate(zip(self.graph, self.h_sizes, self.z_sizes, strict=True)):
            parents = sum(self.h_sizes[p] + self.z_sizes[p] for p in block.parents) - h
            shapes |= {
                f"input_{i}": (parents + block.controllable * self.action_size, h),
                f"gru_input_{i}": (h, 3 * h),
                f"gru_state_{i}": (h, 3 * h),
                f"prior_hidden_{i}": (h, h),
                f"prior_output_{i}": (h, 2 * z),
                f"posterior_hidden_{i}": (h + self.embedding_size, h),
                f"posterior_output_{i}": (h, 2 * z),
            }
        return shapes

    @nn.nowrap
    def _sources(self, i: int, count: int) -> list[int]:
        """Block i's inputs, as places in (*z, *h, action) of a state of `count` blocks."""
        block = self.graph[i]
        others = [count + parent for parent in block.parents if parent != i]
        return [*block.parents, *others, *[2 * count] * block.controllable]

    @nn.nowrap
    def _weights(self, latent: Latent) -> Weights:
        """The layers that step such a state, less the rows that `_seen` applies."""
        hidden = (f"posterior_hidden_{i}" for i in range(len(latent.h)))
        shortened = {name: self.kernels[name][: -self.embedding_size] for name in hidden}
        return Weights(dict(self.kernels) | shortened, dict(self.biases))

    @nn.nowrap
    def _seen(self, embedding: jax.Array, latent: Latent) -> Blocks:
        """What embeddings add to the posteriors' hidden layers, for all steps at once."""
        seen: Blocks = ()
        for _, group in itertools.groupby(range(len(latent.h)), self._part):
            blocks = list(group)  # they read the same part, so one matmul serves them all
            rows = [self.kernels[f"posterior_hidden_{i}"][-self.embedding_size :] for i in blocks]
            product = self.ops.matmul(self.read_by(blocks, embedding), jnp.concatenate(rows, -1))
            seen += cut(product, [self.h_sizes[i] for i in blocks])
        return seen

    @nn.nowrap
    def embedding_width(self) -> int:
        """The width of the embedding that it takes, with all of its parts."""
        parts = len(self.graph) if self.own_embeddings else 1 + self.two_embeddings
        return parts * self.embedding_size

    @nn.nowrap
    def read_by(self, blocks: Sequence[int], embedding: jax.Array) -> jax.Array:
        """The parts of an embedding [..., width] that those blocks read, counted from 0."""
        parts = jnp.split(embedding, embedding.shape[-1] // self.embedding_size, -1)
        return jnp.concatenate([parts[i] for i in sorted(set(map(self._part, blocks)))], -1)

    @nn.nowrap
    def _part(self, block: int) -> int:
        """Which of the embeddings that lie side by side a block reads."""
        if self.own_embeddings:
            return block
        return int(self.two_embeddings and not self.graph[block].rewarding)
