"""What the training loop needs of an agent."""

from collections.abc import Mapping
from typing import Any, Protocol

import jax

from .. import registry
from ..config import Config
from ..nets.compute import Compute
from ..records import Array, Batch, EnvSpec, Metrics, Params, Transition

State = Any  # an agent's own `flax.struct.PyTreeNode`, with everything that learning changes
Carry = Any  # a pytree of arrays [B, ...]: what a policy remembers within an episode


class Agent(Protocol):
    """Pure functions of an agent's state, which the loop compiles.

    Write one as a frozen dataclass of its networks and settings. Equal agents then share their
    compiled programs. A checkpoint stores the state's fields by name.
    """

    def __hash__(self) -> int:
        return id(self)  # a frozen dataclass replaces this with a hash of its fields

    def init(self, key: jax.Array) -> State:
        """The state before any update."""

    def update(
        self, state: State, batch: Batch, key: jax.Array, updates: jax.Array
    ) -> tuple[State, Metrics]:
        """Learns from a batch [T, B, ...]. `updates` [] counts the weights' earlier updates.

        It returns at least one metric []. If any is not finite, the loop keeps the old state.
        """

    def policy_params(self, state: State) -> Params:
        """The part of the state that `act` and `report` need."""

    def init_carry(self, batch_size: int) -> Carry:
        """The carry of B environments before their first step."""

    def act(
        self, params: Params, carry: Carry, step: Transition, key: jax.Array, explore: bool
    ) -> tuple[Carry, jax.Array]:
        """Observes `step` [B, ...], and returns the new carry and the next actions [B, A].

        The carry must be cleared where `step.is_first`. Evaluation does not `explore`.
        """

    def report(self, params: Params, episode: Transition) -> dict[str, Array]:
        """Images [H, W, 3] uint8 to log by name, from an evaluation episode [T, 1, ...]."""
        return {}

    @property
    def reviewed(self) -> tuple[str, ...]:
        """The entries of the observation that `review` reads. With none, it is never called."""
        return ()

    def review(self, state: State, steps: Transition) -> State:
        """Learns on the host, in NumPy, from an overview [N, ...] of all the experience so far."""
        return state

    def prepare(self, params: Params, observation: Mapping[str, Array]) -> Any:
        """Arrays [T, B, ...] that an update would compute from each of those observations.

        A replay may keep them for `Batch.prepared`, so only a review may change them. `params` are
        the policy's.
        """
        return {}

    def warm_start(self, state: State, source: State) -> State:
        """What a new `state` takes from another run's, for `--init-from`. By default it is all."""
        return source


def make_agent(config: Config, spec: EnvSpec, compute: Compute = Compute()) -> Agent:  # noqa: B008
    """The agent that a run's settings name, for an environment."""
    registry.require(*config.parts)
    return registry.make("agent", config.agent, config, spec, compute)
