"""The records that pass between the steps, and the protocols of further terms of the loss."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import flax.linen as nn
import flax.struct
import jax

from ..agents import Compute
from ..config import ModelConfig, NetConfig
from ..nets import Block, Latent
from ..nets.base import ACTIVATIONS
from ..nets.graph import rewarding_count
from ..nets.rssm import Blocks
from ..records import Array, Batch, EnvSpec, Metrics, Params

Observation = Mapping[str, Array]  # "image" [..., H, W, C] uint8, "vector" [..., D], or both


class ModelSpec(NamedTuple):
    """What the parts of a world model are built from."""

    config: ModelConfig
    net: NetConfig
    env: EnvSpec
    graph: Sequence[Block]
    compute: Compute

    @property
    def options(self) -> dict[str, Any]:
        """The keyword arguments that every network takes."""
        return net_options(self.net, self.compute)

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
    def policy_size(self) -> int:
        """Where the features of the reward-relevant blocks end."""
        return self.block_ends[self.rewarding - 1]


class Belief(NamedTuple):
    """A `Latent` after real steps, with what the separators remember of the last one."""

    h: Blocks
    z: Blocks
    memory: jax.Array  # [..., M]

    def features(self) -> jax.Array:
        return latent_of(self).features()

    def block(self, index: int) -> jax.Array:
        return latent_of(self).block(index)

    def first(self, count: int) -> "Belief":
        return self._replace(h=self.h[:count], z=self.z[:count])


State = Latent | Belief


def latent_of(state: State) -> Latent:
    """The blocks alone."""
    return Latent(state.h, state.z)


def memory_of(state: State) -> jax.Array:
    """[..., M], where M is 0 if no separator has a memory."""
    return state.memory if isinstance(state, Belief) else state.h[0][..., :0]


def with_memory(latent: Latent, memory: jax.Array) -> State:
    """The inverse of `latent_of` and `memory_of`."""
    return Belief(*latent, memory) if memory.shape[-1] else latent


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
    prepared: Mapping[str, Any]  # by each separator's key: what it made of the observation


class Term(NamedTuple):
    """One term of the loss. It is logged without its weight."""

    value: jax.Array  # []: a mean over the batch's steps
    weight: Array = 1.0


class Losses(flax.struct.PyTreeNode):
    """What one part adds to the loss, or all of them together."""

    terms: dict[str, Term]  # each is logged as loss/NAME
    metrics: Metrics = dataclasses.field(default_factory=dict)  # only logged
    # New values of its entries in params["statistics"], which no gradient moves.
    statistics: Params = dataclasses.field(default_factory=dict)
    auxiliary_inputs: Any = None  # what an `Auxiliary` learns from after the model's own step


class Regulariser(Protocol):
    """Further terms of the loss. Write one as a frozen dataclass, so that it is hashable.

    Its factory takes the `WorldModel`, and `model.regularisers` names it.
    """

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


def net_options(config: NetConfig, compute: Compute) -> dict[str, Any]:
    """The keyword arguments that every network takes."""
    return {
        "activation": ACTIVATIONS[config.activation],
        "norm": config.norm,
        "init_scale": config.init_scale,
        **compute.options,
    }
