"""No model at all: the observation is the state."""

import jax
import jax.numpy as jnp

from ..records import EnvSpec, Transition
from .base import Metrics, Params


class GivenState:
    """The `Perception` of SAC. Its side learner is the temperature."""

    side_steps = 1

    def __init__(self, spec: EnvSpec) -> None:
        self.spec = spec

    def init(self, key: jax.Array) -> tuple[Params, Params]:
        return None, {"log_temperature": jnp.zeros(())}

    def side_loss(self, side: Params, inputs: jax.Array) -> tuple[jax.Array, Metrics]:
        """From the policy's entropy, whose target is minus the action's size."""
        log = side["log_temperature"]
        return log * (inputs + self.spec.action_size), {"policy/temperature": jnp.exp(log)}

    def initial(self, batch_size: int) -> jax.Array:
        return jnp.zeros((batch_size, *self.spec.observation["vector"].shape))

    def filter(
        self, params: Params, latent: jax.Array, step: Transition, key: jax.Array
    ) -> jax.Array:
        return step.observation["vector"]

    def features(self, latent: jax.Array) -> jax.Array:
        return latent
