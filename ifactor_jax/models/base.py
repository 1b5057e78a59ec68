"""What the learner, the policy and the loop may ask of a world model."""

from typing import Any, NamedTuple, Protocol

import flax.linen as nn
import jax

from ..nets import activations
from ..records import Batch, Transition
from ..settings.learning import NetConfig

Params = Any
PolicyLatent = Any  # a pytree: the part of the state that acting and imagining need
Metrics = dict[str, jax.Array]


class Observed(NamedTuple):
    """What a world model learned of a batch, beside its loss."""

    latent: PolicyLatent  # [T, B, ...]
    side_inputs: Any  # for `side_loss`
    metrics: Metrics


class Perception(Protocol):
    """What acting needs, as pure functions of parameters.

    A side learner has its own loss and optimiser.
    """

    side_steps: int  # that the side learner takes on each batch; 0 if there is none

    def init(self, key: jax.Array) -> tuple[Params, Params]:
        """The model's parameters, and its side learner's."""

    def side_loss(self, side: Params, inputs: Any) -> tuple[jax.Array, Metrics]: ...

    def initial(self, batch_size: int) -> PolicyLatent: ...

    def filter(
        self, params: Params, latent: PolicyLatent, step: Transition, key: jax.Array
    ) -> PolicyLatent:
        """The state after one real step [B, ...]."""

    def features(self, latent: PolicyLatent) -> jax.Array:
        """[..., F]: all that the actor and the value see."""


class WorldModel(Perception, Protocol):
    """What learning in imagination needs besides."""

    def track(self, params: Params, batch: Batch, updates: jax.Array) -> Params:
        """Moves the parameters that are averages of the data, before the loss sees a batch."""

    def loss(
        self, params: Params, side: Params, batch: Batch, key: jax.Array, updates: jax.Array
    ) -> tuple[jax.Array, Observed]: ...

    def noise(self, key: jax.Array, shape: tuple[int, ...]) -> Any:
        """Draws for `imagine`, with leading axes `shape`."""

    def imagine(
        self, params: Params, latent: PolicyLatent, action: jax.Array, noise: Any
    ) -> PolicyLatent:
        """The state after one predicted step."""

    def outcome(self, params: Params, features: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The expected reward on arriving at a state, and the chance that it is not terminal."""

    def predict(
        self, params: Params, steps: Transition, context: int, key: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """Observations [T, B, ...]: reconstructed, and predicted blind after `context` steps."""


def apply(module: nn.Module, variables: Params, *args: Any, method: str | None = None) -> Any:
    """`module.apply`, whose result has no declared type."""
    return module.apply(variables, *args, method=method)


def net_options(config: NetConfig, dtype: Any) -> dict[str, Any]:
    """The keyword arguments that every network takes."""
    return {
        "activation": activations.BY_NAME[config.activation],
        "norm": config.norm,
        "init_scale": config.init_scale,
        "dtype": dtype,
    }
