"""The networks and optimisers of an agent. They hold no arrays."""

import dataclasses
from typing import Any, cast

import jax
import jax.numpy as jnp
import optax

from .. import nets
from ..models.base import Params, Perception, WorldModel, net_options
from ..models.blocks import BlockModel
from ..models.denoised_mdp import DenoisedMDP
from ..models.given import GivenState
from ..models.ifactor import IFactor
from ..models.tia import TIA
from ..nets.actor import Policy
from ..nets.mlp import TwinHeads
from ..records import EnvSpec
from ..settings.fields import walk
from ..settings.schema import Config

_MODELS = {"ifactor": IFactor, "dreamer": BlockModel, "denoised_mdp": DenoisedMDP, "tia": TIA}


@dataclasses.dataclass(frozen=True)
class Agent:
    """Agents that compute the same are equal, and so share their compiled programs."""

    config: Config = dataclasses.field(compare=False)
    spec: EnvSpec = dataclasses.field(compare=False)
    perception: Perception = dataclasses.field(compare=False)
    actor: nets.Actor = dataclasses.field(compare=False)
    value: nets.ScalarHead | TwinHeads = dataclasses.field(compare=False)
    identity: str

    @property
    def world(self) -> WorldModel:
        """SAC has none, and uses only the `Perception` in it."""
        return cast(WorldModel, self.perception)

    def optimizer(self, learner: str) -> optax.GradientTransformation:
        """Clipped Adam for the learner of that name in the train state."""
        config = self.config
        rates = {
            "world": config.model.learning_rate,
            "side": config.policy.value_learning_rate if config.is_sac else config.mi.learning_rate,
            "actor": config.policy.actor_learning_rate,
            "value": config.policy.value_learning_rate,
        }
        clip = optax.clip_by_global_norm(config.train.clip)
        if learner == "world" and config.model.weight_decay:
            decay = config.model.weight_decay
            adam = optax.adamw(rates[learner], eps=1e-7, weight_decay=decay, mask=_matrices)
            return optax.chain(clip, adam)
        return optax.chain(clip, optax.adam(rates[learner], eps=1e-7))

    def policy(self, params: Params, features: jax.Array) -> Policy:
        return self.actor.bind(params)(features)

    def values(self, params: Params, features: jax.Array) -> jax.Array:
        return self.value.bind(params)(features)


def make_agent(
    config: Config, spec: EnvSpec, dtype: Any = jnp.float32, merged: bool = False
) -> Agent:
    """`merged` is `BlockRSSM`'s. Neither it nor `dtype` changes the parameters."""
    policy, gain, options = config.policy, config.net.output_gain, net_options(config.net, dtype)
    # Compiled code takes the seed as an argument, and reads nothing that a resume may change.
    fixed = [x.value for x in walk(config) if not x.rule.may_change and x.name != "seed"]
    distribution = "categorical" if spec.discrete else policy.distribution
    return Agent(
        config,
        spec,
        GivenState(spec) if config.is_sac else _MODELS[config.agent](config, spec, dtype, merged),
        nets.Actor(policy.actor, spec.action_size, distribution, policy.min_std, gain, **options),
        (TwinHeads if config.is_sac else nets.ScalarHead)(
            policy.value, gain, policy.value_unit, **options
        ),
        repr((fixed, spec, jnp.dtype(dtype), merged)),
    )


def _matrices(params: Params) -> Params:
    """Weight decay leaves biases and statistics of the data alone."""
    return jax.tree.map_with_path(lambda path, _: "kernel" in str(path[-1]), params)
