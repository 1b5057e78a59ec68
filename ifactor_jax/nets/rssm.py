"""A recurrent state-space model whose state is split into blocks by a parent graph."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import chex
import distrax
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from .base import Net
from .graph import IFACTOR_GRAPH, Block, check_graph, rewarding_count
from .hoisted_scan import Linear, hoisted_scan, product

Blocks = tuple[jax.Array, ...]


class Latent(NamedTuple):
    """The state of all blocks, or of the first few. Each array is [..., size] float32."""

    h: Blocks  # the deterministic parts
    z: Blocks  # the Gaussian samples

    def features(self) -> jax.Array:
        """[..., F]: (h, z) of each block in turn."""
        return jnp.concatenate([part for pair in zip(*self, strict=True) for part in pair], -1)

    def first(self, count: int) -> "Latent":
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
    """

    h_sizes: Sequence[int]
    z_sizes: Sequence[int]
    action_size: int
    embedding_size: int
    graph: Sequence[Block] = IFACTOR_GRAPH
    min_std: float = 0.1
    std_bias: float = 0.0

    def setup(self) -> None:
        check_graph(self.graph)
        if not len(self.h_sizes) == len(self.z_sizes) == len(self.graph):
            raise ValueError(f"h_sizes and z_sizes need {len(self.graph)} entries, one per block")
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
        draws = jax.random.normal(key, (*shape, sum(self.z_sizes)))
        return tuple(jnp.split(draws, list(itertools.accumulate(self.z_sizes))[:-1], -1))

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
        chex.assert_shape(embedding, (*is_first.shape, self.embedding_size))
        chex.assert_shape(action, (*is_first.shape, self.action_size))
        kernels, offsets = {}, {}
        for i, h_size in enumerate(self.h_sizes[: len(start.h)]):
            for layer in (
                "input",
                "gru_input",
                "gru_state",
                "posterior_hidden",
                "posterior_output",
            ):
                name = f"{layer}_{i}"
                kernels[name], bias = self.kernels[name], self.biases[name]
                offsets[name] = jnp.broadcast_to(bias, (*is_first.shape, len(bias)))
            # The embedding's share of the posterior is known before the scan.
            name = f"posterior_hidden_{i}"
            offsets[name] += product(embedding, kernels[name][h_size:])
            kernels[name] = kernels[name][:h_size]
        xs = (action, is_first, noise)
        latent, outputs = hoisted_scan(self._filter_step, kernels, offsets, start, xs)
        return latent, tuple(distrax.Normal(*self._moments(output)) for output in outputs)

    def prior(self, latent: Latent) -> tuple[distrax.Normal, ...]:
        """Each block's p(z | h), for any leading axes."""
        outputs = self._heads(self._linear, "prior", latent.h)
        return tuple(distrax.Normal(*self._moments(output)) for output in outputs)

    def imagine(self, latent: Latent, action: jax.Array, noise: Blocks) -> Latent:
        """One step under the prior, from a state [B, ...], an action and `noise(key, (B,))`."""
        h = self._advance(self._linear, latent, action)
        return Latent(h, self._sample(self._heads(self._linear, "prior", h), noise))

    @nn.nowrap
    def _filter_step(
        self, linear: Linear, latent: Latent, x: tuple[jax.Array, jax.Array, Blocks]
    ) -> tuple[Latent, tuple[Latent, Blocks]]:
        action, is_first, noise = x
        latent, action = jax.tree.map(
            lambda part: jnp.where(is_first[:, None], 0.0, part), (latent, action)
        )
        h = self._advance(linear, latent, action)
        outputs = self._heads(linear, "posterior", h)
        latent = Latent(h, self._sample(outputs, noise))
        return latent, (latent, outputs)

    @nn.nowrap
    def _advance(self, linear: Linear, latent: Latent, action: jax.Array) -> Blocks:
        advanced = []
        for i, (block, h) in enumerate(zip(self.graph, latent.h, strict=False)):
            inputs = [latent.z[p] for p in block.parents]
            inputs += [latent.h[p] for p in block.parents if p != i]
            inputs += [action] if block.controllable else []
            x = self.activate(linear(f"input_{i}", jnp.concatenate(inputs, -1)))
            reset_x, keep_x, new_x = jnp.split(linear(f"gru_input_{i}", x), 3, -1)
            reset_h, keep_h, new_h = jnp.split(linear(f"gru_state_{i}", h), 3, -1)
            new = jnp.tanh(new_x + nn.sigmoid(reset_x + reset_h) * new_h)
            advanced.append(new + nn.sigmoid(keep_x + keep_h) * (h - new))
        return tuple(advanced)

    @nn.nowrap
    def _heads(self, linear: Linear, kind: str, h: Blocks) -> Blocks:
        return tuple(
            linear(f"{kind}_output_{i}", self.activate(linear(f"{kind}_hidden_{i}", part)))
            for i, part in enumerate(h)
        )

    @nn.nowrap
    def _moments(self, output: jax.Array) -> tuple[jax.Array, jax.Array]:
        mean, raw_std = jnp.split(output, 2, -1)
        return mean, nn.softplus(raw_std) + self.min_std

    @nn.nowrap
    def _sample(self, outputs: Blocks, noise: Blocks) -> Blocks:
        moments = map(self._moments, outputs)
        return tuple(mean + std * draw for (mean, std), draw in zip(moments, noise, strict=False))

    @nn.nowrap
    def _linear(self, name: str, x: jax.Array) -> jax.Array:
        return product(x, self.kernels[name]) + self.biases[name]
