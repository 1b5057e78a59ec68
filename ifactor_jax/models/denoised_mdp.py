"""Denoised MDP: a signal x, an uncontrollable noise y and, if wanted, a reward-free noise z."""

from collections.abc import Sequence

import jax

from ..nets import Block, Latent
from ..nets.denoised_rssm import DenoisedRSSM
from ..nets.graph import DENOISED_GRAPH
from .base import Params, apply
from .blocks import BlockModel, block_features

_Y = 1  # the index of its block


class DenoisedMDP(BlockModel):
    """The reward is r_x(x) + r_y(y). The policy sees x, and is paid r_x."""

    rssm_type = DenoisedRSSM

    @property
    def graph(self) -> Sequence[Block]:
        return DENOISED_GRAPH[: self.config.blocks]

    def init_more(self, key: jax.Array, latent: Latent) -> Params:
        return {"noise_reward": self.head.init(key, block_features(latent, _Y))}

    def initial(self, batch_size: int) -> Latent:
        """Every block, since the posterior of x reads them all."""
        return self.rssm.initial(batch_size)

    def reward_blocks(self, latent: Latent) -> Latent:
        return latent.first(2)

    def observed_reward(self, params: Params, latent: Latent) -> jax.Array:
        noise = apply(self.head, params["noise_reward"], block_features(latent, _Y))
        return super().observed_reward(params, latent) + noise
