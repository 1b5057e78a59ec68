"""IFactor: four blocks, and the mutual-information terms."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from ..nets import Block, Latent
from ..nets.graph import GRAPHS
from ..objectives.mi_terms import MI_NAMES, MICritics, Pairs, mi_gain, mi_pairs
from ..records import Batch
from .base import Metrics, Params, apply
from .blocks import BlockModel, SideTerms


class IFactor(BlockModel):
    """Its side learner is the four MI critics."""

    side_steps = 1

    @property
    def graph(self) -> Sequence[Block]:
        return GRAPHS[self.config.model.graph]

    @property
    def critics(self) -> MICritics:
        return MICritics(self.config.mi.hidden)

    def init_side(self, key: jax.Array, latent: Latent, batch: Batch) -> Params:
        return self.critics.init(key, mi_pairs(self.graph, latent, batch, key))

    def side_terms(
        self, side: Params, latent: Latent, batch: Batch, key: jax.Array, updates: jax.Array
    ) -> SideTerms:
        mi, pairs = self.config.mi, mi_pairs(self.graph, latent, batch, key)
        if not any(mi.lambdas):
            return SideTerms({}, {}, pairs)
        gain = mi_gain(apply(self.critics, side, pairs), mi.lambdas)
        ramp = jnp.minimum(updates / mi.ramp, 1.0) if mi.ramp else 1.0
        return SideTerms({"mi": -gain}, {"mi": ramp}, pairs)

    def side_loss(self, side: Params, inputs: Sequence[Pairs]) -> tuple[jax.Array, Metrics]:
        """Every critic raises its own bound, also the two that the model lowers."""
        bounds = apply(self.critics, side, inputs)
        return -bounds.sum(), {f"mi/{i + 1}_{name}": bounds[i] for i, name in enumerate(MI_NAMES)}
