"""A recurrent state-space model whose state is split into blocks by a parent graph."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import chex
import distrax
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from ._fast.hoisted_scan import Linear, hoisted_scan
from ._fast.layouts import Apart, Merged, cut
from ._fast.matmuls import matmul
from .base import Net
from .graph import IFACTOR_GRAPH, Block, check_graph, rewarding_count

Blocks = tuple[jax.Array, ...]
Named = dict[str, jax.Array]

_TRANSITION = ("input", "gru_input", "gru_state")
_PRIOR = ("prior_hidden", "prior_output")
_POSTERIOR = ("posterior_hidden", "posterior_output")
_GATES = {"gru_input": 3, "gru_state": 3, "prior_output": 2, "posterior_output": 2}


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
        merged: compute all blocks in one matmul a layer, and unroll short sequences. That suits
            an accelerator, and changes neither the parameters nor the function.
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
    merged: bool = False
    two_embeddings: bool = False
    own_embeddings: bool = dataclasses.field(default=False, kw_only=True)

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
        return cut(jax.random.normal(key, (*shape, sum(self.z_sizes))), self.z_sizes)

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

    def __call__(
        self,
        start: Latent,
        embedding: jax.Array,
        action: jax.Array,
        is_first: jax.Array,
        noise: Blocks,
    ) -> tuple[Latent, tuple[distrax.Normal, ...]]:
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
        layout = self._layout(start)
        kernels, biases = self._weights(layout, *_TRANSITION, *_POSTERIOR)
        offsets = {k: jnp.broadcast_to(x, (*is_first.shape, len(x))) for k, x in biases.items()}
        # The embedding's share of the posterior is known before the scan.
        for group, share in enumerate(layout.join(self._embedding_shares(embedding, len(start.h)))):
            offsets[f"posterior_hidden_{group}"] += share
        xs = (action, is_first, layout.join(noise[: len(start.z)]))
        step = functools.partial(self._filter_step, layout)
        groups = _to_groups(layout, start)
        groups, outputs = hoisted_scan(step, layout.scan, kernels, offsets, groups, xs)
        return _to_blocks(layout, groups), self._normals(layout, outputs)

    def prior(self, latent: Latent) -> tuple[distrax.Normal, ...]:
        """Each block's p(z | h), over [..., z size], for a state with any leading axes."""
        layout = self._layout(latent)
        outputs = self._heads(layout, self._linear(layout, *_PRIOR), "prior", layout.join(latent.h))
        return self._normals(layout, outputs)

    def imagine(self, latent: Latent, action: jax.Array, noise: Blocks) -> Latent:
        """One step under the prior, from a state [B, ...], an action and `noise(key, (B,))`."""
        layout = self._layout(latent)
        linear = self._linear(layout, *_TRANSITION, *_PRIOR)
        groups, noise = _to_groups(layout, latent), layout.join(noise[: len(latent.z)])
        return _to_blocks(layout, self._step(layout, linear, "prior", groups, action, noise)[0])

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
    def _filter_step(
        self, layout: Apart, linear: Linear, groups: Latent, x: tuple[jax.Array, jax.Array, Blocks]
    ) -> tuple[Latent, tuple[Latent, Blocks]]:
        action, is_first, noise = x
        groups, action = jax.tree.map(
            lambda part: jnp.where(is_first[:, None], 0.0, part), (groups, action)
        )
        groups, outputs = self._step(layout, linear, "posterior", groups, action, noise)
        return groups, (groups, outputs)

    @nn.nowrap
    def _step(
        self,
        layout: Apart,
        linear: Linear,
        kind: str,
        before: Latent,
        action: jax.Array,
        noise: Blocks,
    ) -> tuple[Latent, Blocks]:
        """The next state by fused group, from prior or posterior, and that head's outputs."""
        h = tuple(
            self._gru(linear, i, self._activate(layout, linear(f"input_{i}", x)), before.h[i])
            for i, x in enumerate(layout.inputs(*before, action))
        )
        outputs = self._heads(layout, linear, kind, h)
        return Latent(h, self._sample(outputs, noise)), outputs

    @nn.nowrap
    def _gru(self, linear: Linear, group: int, x: jax.Array, h: jax.Array) -> jax.Array:
        reset_x, keep_x, new_x = jnp.split(linear(f"gru_input_{group}", x), 3, -1)
        reset_h, keep_h, new_h = jnp.split(linear(f"gru_state_{group}", h), 3, -1)
        new = jnp.tanh(new_x + nn.sigmoid(reset_x + reset_h) * new_h)
        return new + nn.sigmoid(keep_x + keep_h) * (h - new)

    @nn.nowrap
    def _part(self, block: int) -> int:
        """Which of the embeddings that lie side by side a block reads."""
        if self.own_embeddings:
            return block
        return int(self.two_embeddings and not self.graph[block].rewarding)

    @nn.nowrap
    def _embedding_shares(self, embedding: jax.Array, count: int) -> list[jax.Array]:
        """What it adds to the first `count` posteriors. An unread part is never computed."""
        shares: list[jax.Array] = []
        for _, group in itertools.groupby(range(count), self._part):
            blocks = list(group)
            kernels = [
                self.kernels[f"posterior_hidden_{i}"][-self.embedding_size :] for i in blocks
            ]
            product = matmul(self.read_by(blocks, embedding), jnp.concatenate(kernels, -1))
            shares += cut(product, [self.h_sizes[i] for i in blocks])
        return shares

    @nn.nowrap
    def _heads(self, layout: Apart, linear: Linear, kind: str, h: Blocks) -> Blocks:
        return tuple(
            linear(f"{kind}_output_{i}", self._activate(layout, linear(f"{kind}_hidden_{i}", x)))
            for i, x in enumerate(h)
        )

    @nn.nowrap
    def _activate(self, layout: Apart, group: jax.Array) -> jax.Array:
        return self.activation(group * layout.rms_scales(group) if self.norm else group)

    @nn.nowrap
    def _moments(self, output: jax.Array) -> tuple[jax.Array, jax.Array]:
        mean, raw_std = jnp.split(output, 2, -1)
        return mean, nn.softplus(raw_std) + self.min_std

    @nn.nowrap
    def _normals(self, layout: Apart, outputs: Blocks) -> tuple[distrax.Normal, ...]:
        means, stds = zip(*map(self._moments, outputs), strict=True)
        return tuple(map(distrax.Normal, *(layout.split(x, layout.z_sizes) for x in (means, stds))))

    @nn.nowrap
    def _sample(self, outputs: Blocks, noise: Blocks) -> Blocks:
        moments = map(self._moments, outputs)
        return tuple(mean + std * draw for (mean, std), draw in zip(moments, noise, strict=True))

    @nn.nowrap
    def _layout(self, latent: Latent) -> Apart:
        kind, n = Merged if self.merged else Apart, len(latent.h)
        return kind(self.graph[:n], self.h_sizes[:n], self.z_sizes[:n], self.action_size)

    @nn.nowrap
    def _weights(self, layout: Apart, *layers: str) -> tuple[Named, Named]:
        """The kernels and biases of those layers, for each group, less the embedding's rows."""
        kernels: Named = {}
        biases: Named = {}
        for layer in layers:
            names = [f"{layer}_{i}" for i in range(len(layout.graph))]
            own, gates = [self.kernels[name] for name in names], _GATES.get(layer, 1)
            if layer == "input":
                groups = layout.input_kernels(own)
            else:
                own = [x[: -self.embedding_size] for x in own] if layer == _POSTERIOR[0] else own
                groups = layout.kernels(own, gates)
            kernels |= zip(names, groups, strict=False)
            biases |= zip(names, layout.join([self.biases[x] for x in names], gates), strict=False)
        return kernels, biases

    @nn.nowrap
    def _linear(self, layout: Apart, *layers: str) -> Linear:
        kernels, biases = self._weights(layout, *layers)
        return lambda name, x: matmul(x, kernels[name]) + biases[name]


def _to_groups(layout: Apart, latent: Latent) -> Latent:
    return Latent(layout.join(latent.h), layout.join(latent.z))


def _to_blocks(layout: Apart, groups: Latent) -> Latent:
    return Latent(layout.split(groups.h, layout.h_sizes), layout.split(groups.z, layout.z_sizes))
