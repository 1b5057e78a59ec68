"""Denoised MDP's recurrent model, whose blocks do read each other at the same step."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp

from .graph import DENOISED_GRAPH, Block
from .ops import Dense
from .rssm import BlockRSSM, Blocks, Latent


class DenoisedRSSM(BlockRSSM):
    """The blocks are x and y, or x, y and z.

        priors        p(x | x before, a)    p(y | y before)    p(z | z before, a, x, y)
        posteriors    q(x, y | both h, z before, embedding)    q(z | its h, x, y, embedding)

    So x is imagined alone, but filtering needs every block.
    """

    graph: Sequence[Block] = DENOISED_GRAPH

    @nn.nowrap
    def _shapes(self) -> dict[str, tuple[int, int]]:
        shapes, h, z = super()._shapes(), self.h_sizes, self.z_sizes
        for i in range(2):
            shapes[f"posterior_hidden_{i}"] = (sum(h) + sum(z[2:]) + self.embedding_size, h[i])
            shapes[f"posterior_output_{i}"] = (sum(h[:2]), 2 * z[i])
        if len(h) == 3:
            present = sum(h[:2]) + sum(z[:2])
            shapes["input_2"] = (z[2] + self.action_size + present, h[2])
            shapes["deeper_2"] = (h[2], h[2])
            shapes["posterior_hidden_2"] = (h[2] + present + self.embedding_size, h[2])
        return shapes

    @nn.nowrap
    def _step(
        self,
        dense: Dense,
        before: Latent,
        action: jax.Array,
        noise: Blocks,
        seen: Blocks | None = None,
    ) -> tuple[Latent, Blocks]:
        def layer(name: str, *inputs: jax.Array, plus: jax.Array | float = 0.0) -> jax.Array:
            return self.activate(dense(name, jnp.concatenate(inputs, -1)) + plus)

        first = range(min(2, len(before.h)))
        inputs = [layer(f"input_{i}", self._parents(i, before, action)) for i in first]
        h = tuple(self._gru(dense, i, inputs[i], before.h[i]) for i in first)
        if seen is None:
            gaussians = tuple(self._head(dense, i, h[i]) for i in first)
        else:
            known = (*h, *before.h[2:], *before.z[2:])
            hidden = [layer(f"posterior_hidden_{i}", *known, plus=seen[i]) for i in first]
            gaussians = tuple(dense(f"posterior_output_{i}", jnp.hstack(hidden)) for i in first)
        if len(before.h) == 3:
            present = (*h, *map(self._sample, gaussians, noise))
            x = layer("deeper_2", layer("input_2", self._parents(2, before, action), *present))
            h += (self._gru(dense, 2, x, before.h[2]),)
            read = h[2] if seen is None else jnp.hstack([h[2], *present])
            gaussians += (self._head(dense, 2, read, seen),)
        return Latent(h, tuple(map(self._sample, gaussians, noise))), gaussians
