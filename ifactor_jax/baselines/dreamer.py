"""Dreamer (Hafner et al., 2020): one block, which reads the action and leads to reward."""

from ..config import Config
from ..method import Compute, EnvSpec, ModelSpec, Objective, WorldModel, WorldModelAgent
from ..nets.graph import DREAMER_GRAPH


def make(config: Config, env: EnvSpec, compute: Compute) -> WorldModelAgent:
    world = WorldModel.of(ModelSpec(config.model, config.net, env, DREAMER_GRAPH, compute))
    return WorldModelAgent.of(config, Objective.of(config, world))
