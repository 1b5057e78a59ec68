"""The protocols of a world model's parts, and the records that pass between them."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import flax.linen as nn
import jax

from ..config import ModelConfig, NetConfig
from ..nets import Block, Latent, activations
from ..nets.graph import rewarding_count
from ..records import Array, Batch, EnvSpec, Metrics, Params

Observation = Mapping[str, Array]  # "image" [..., H, W, C] uint8, "vector" [..., D], or both


class ModelSpec(NamedTuple):
    """What the parts of a world model are built from."""

    config: ModelConfig
    net: NetConfig
    env: EnvSpec
    graph: Sequence[Block]
    dtype: Any  # of the matmuls
    native_convolutions: bool = False

    @property
    def options(self) -> dict[str, Any]:
        """The keyword arguments that every network takes."""
        return net_options(self.net, self.dtype)

    @property
    def rewarding(self) -> int:
        """The number of reward-relevant blocks, which come first."""
        return rewarding_count(self.graph)

    @property
    def block_ends(self) -> tuple[int, ...]:
        """Where each block's features end."""
        sizes = map(sum, zip(self.config.h_sizes, self.config.z_sizes, strict=True))
        return tuple(itertools.accumulate(sizes))

    @property
    def splits(self) -> tuple[int, ...]:
        """Where the features end: those of the reward-relevant blocks, then each other block's."""
        return self.block_ends[self.rewarding - 1 :]

    @property
    def gates_pixels(self) -> bool:
        """Whether there is an image, and `model.pixel_gate` cuts it."""
        return "pixel_gate" in self.config.separator and "image" in self.env.observation

    @property
    def gates_sensors(self) -> bool:
        """Whether there is a vector, and `model.sensor_gate` sorts it."""
        vector = self.env.observation.get("vector")
        return bool(
            "sensor_gate" in self.config.separator
            and vector
            and not self.config.too_many_sensors(vector.shape[0])
        )


class Forward(NamedTuple):
    """One forward pass over a batch. Every term of the loss is a function of it."""

    params: Params  # the world model's: a dict with an entry for each network and statistic
    auxiliary_params: Params  # those of its `Auxiliary`, or None
    batch: Batch  # [T, B, ...], standardised if the model standardises
    embedding: jax.Array  # [T, B, E]: the encoder's output
    latent: Latent  # [T, B, ...]: posterior samples of every block
    features: jax.Array  # [T, B, F]: the same, as the decoder reads them
    kl: jax.Array  # [blocks, T, B]: KL(posterior || prior) in nats
    posterior_key: jax.Array  # drew the samples; fold in a number for more of the RSSM's noise
    key: jax.Array  # for any other draw
    updates: Array  # []: how many updates the weights have had


class Term(NamedTuple):
    """One term of the loss. It is logged without its weight."""

    value: jax.Array  # []: a mean over the batch's steps
    weight: Array = 1.0


class Losses(NamedTuple):
    """What one part adds to the loss."""

    terms: dict[str, Term]  # each is logged as loss/NAME
    metrics: Metrics | None = None  # only logged
    auxiliary_inputs: Any = None  # what an `Auxiliary` learns from after the model's own step
    statistics: Params = None  # new values of its entries in the parameters' `STATISTICS`


class ObservationModel(Protocol):
    """The encoder and the decoder p(o_t | s_t). An instance must be hashable."""

    def init(self, keys: jax.Array, observation: Observation, features: jax.Array) -> Params:
        """Its entries of the model's parameters, from keys [2] and example inputs [T, B, ...]."""

    def update_stats(self, params: Params, observation: Observation, updates: Array) -> Params:
        """New values for its entries that are running statistics, given a batch [T, B, ...]."""

    def embed(self, params: Params, observation: Observation) -> jax.Array:
        """[T, B, `BlockRSSM.embedding_width()`]."""

    def losses(self, forward: Forward) -> Losses:
        """-log p(o_t | s_t), or whatever takes its place."""

    def decode(self, params: Params, features: jax.Array) -> jax.Array:
        """Features [..., F] of all blocks -> images [..., H, W, C] uint8, or else vectors."""


class Regulariser(Protocol):
    """Further terms of the loss. An instance must be hashable."""

    def init(self, key: jax.Array, forward: Forward) -> Params:
        """Its entries of the model's parameters, given an example pass. By default it has none."""
        return {}

    def losses(self, forward: Forward) -> Losses:
        """Its terms, each with its weight."""


class Auxiliary(Regulariser, Protocol):
    """A regulariser whose networks have their own loss and optimiser, as an adversary has.

    What its `init` returns becomes `Forward.auxiliary_params`, which the model's loss holds fixed.
    """

    @property
    def steps(self) -> int:
        """How many gradient steps its networks take on each batch."""

    def auxiliary_loss(self, params: Params, inputs: Any) -> tuple[jax.Array, Metrics]:
        """Its networks' own loss [] on the `auxiliary_inputs` of its `losses`, and metrics."""


def apply(module: nn.Module, variables: Params, *args: Any, method: str | None = None) -> Any:
    """`module.apply`, with a result that the type checker accepts."""
    return module.apply(variables, *args, method=method)


def net_options(config: NetConfig, dtype: Any) -> dict[str, Any]:
    """The keyword arguments that every network takes."""
    return {
        "activation": activations.BY_NAME[config.activation],
        "norm": config.norm,
        "init_scale": config.init_scale,
        "dtype": dtype,
    }
