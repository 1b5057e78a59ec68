"""Denoised MDP (Wang et al., 2022): a signal x, an uncontrollable y, and a reward-free z."""

import jax

from ..config import Config
from ..method import Compute, EnvSpec, ModelSpec, Objective, WorldModel, WorldModelAgent
from ..method.infer import Heads
from ..method.parts import apply
from ..nets import Latent
from ..nets.denoised_rssm import DenoisedRSSM
from ..nets.graph import DENOISED_GRAPH
from ..records import Params

_Y = 1  # the index of its block


class AdditiveReward(Heads):
    """The observed reward is r_x(x) + r_y(y), and the policy is paid r_x alone."""

    blocks = 2

    def init(self, keys: jax.Array, latent: Latent) -> Params:
        noise_reward = self.net.init(jax.random.fold_in(keys[0], 1), latent.block(_Y))
        return super().init(keys, latent) | {"noise_reward": noise_reward}

    def observed_reward(self, params: Params, latent: Latent) -> jax.Array:
        noise_reward = apply(self.net, params["noise_reward"], latent.block(_Y))
        return super().observed_reward(params, latent) + noise_reward


def make(config: Config, env: EnvSpec, compute: Compute) -> WorldModelAgent:
    """Acting carries every block, since the posterior of x reads them all."""
    graph = DENOISED_GRAPH[: config.blocks]
    spec = ModelSpec(config.model, config.net, env, graph, compute)
    world = WorldModel.of(spec, rssm=DenoisedRSSM, heads=AdditiveReward)
    return WorldModelAgent.of(config, Objective.of(config, world), carried=len(graph))
