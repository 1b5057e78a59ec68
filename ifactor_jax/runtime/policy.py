"""A trained run as pure functions."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import flax.struct
import gymnasium
import jax
import jax.numpy as jnp

from ..envs.as_gym import Packed
from ..errors import InputError
from ..learner.acting import Weights
from ..learner.agent import Agent, make_agent
from ..models.blocks import BlockModel, block_features
from ..nets import Latent
from ..records import Array, Transition
from . import checkpoints
from .run_folder import RunFolder

Observation = Array | Mapping[str, Array]


class PolicyState(NamedTuple):
    """What a policy remembers of one episode."""

    latent: Latent  # of every block, [size] each
    action: jax.Array  # [A]: the last one chosen, one-hot if it is discrete


class Policy(flax.struct.PyTreeNode):
    """A pytree of weights. Its methods are pure and unbatched, for your own `jit` and `vmap`.

    An observation is an image [H, W, 3 x cameras] uint8, a vector [D], or a dict of both under
    "image" and "vector". An action is [A] in [-1, 1], or an index. Those are the forms of `wrap`.
    With a `key`, states and actions are sampled. Without one they are the same every time.
    """

    _weights: Weights
    _agent: Agent = flax.struct.field(pytree_node=False)

    def initial(self) -> PolicyState:
        """The state before an episode's first observation."""
        latent = jax.tree.map(lambda x: x[0], self._world.rssm.initial(1))
        return PolicyState(latent, jnp.zeros(self._agent.spec.action_size))

    def act(
        self, state: PolicyState, observation: Observation, key: jax.Array | None = None
    ) -> tuple[PolicyState, jax.Array]:
        """Takes in an observation, and chooses the next action."""
        keys = (None, None) if key is None else jax.random.split(key)
        latent = self.encode(state, observation, key=keys[0]).latent
        choices = self._agent.policy(self._weights.actor, self._world.features(latent))
        if keys[1] is None:
            action = choices.best(jax.random.key(0))
        else:
            action = choices.sample(jax.random.normal(keys[1], state.action.shape))
        return PolicyState(latent, action), action.argmax() if self._agent.spec.discrete else action

    def encode(
        self,
        state: PolicyState,
        observation: Observation,
        action: Array | None = None,
        key: jax.Array | None = None,
    ) -> PolicyState:
        """Takes in an observation, and the `action` that led to it if `act` did not choose that."""
        world, params, spec = self._world, self._weights.world, self._agent.spec
        if action is None:
            action = state.action
        elif spec.discrete:
            action = jax.nn.one_hot(action, spec.action_size)
        action = jnp.asarray(action, jnp.float32)
        if action.shape != state.action.shape:
            raise InputError(f"This policy has {spec.describe()}. Use vmap for a batch of actions.")
        no = jnp.zeros((), bool)
        step = Transition(self._checked(observation), action, jnp.zeros(()), no, no, no)
        steps = jax.tree.map(lambda x: x[None, None], step)
        noise = world.noise(jax.random.key(0) if key is None else key, (1, 1))
        noise = jax.tree.map(jnp.zeros_like, noise) if key is None else noise
        start = jax.tree.map(lambda x: x[None], state.latent)
        latent, _ = world.posterior(params, start, world.embed(params, steps), steps, noise)
        return PolicyState(jax.tree.map(lambda x: x[0, 0], latent), action)

    def features(self, state: PolicyState, blocks: Sequence[int] | None = None) -> jax.Array:
        """[..., F]: (h, z) of `blocks`, counted from 1; by default the reward-relevant ones."""
        if blocks is None:
            return self._world.features(state.latent)
        if not blocks or not all(1 <= block <= len(state.latent.h) for block in blocks):
            raise InputError(f"blocks are numbers from 1 to {len(state.latent.h)}: {blocks}")
        return jnp.concatenate([block_features(state.latent, block - 1) for block in blocks], -1)

    def wrap(self, env: gymnasium.Env) -> gymnasium.Env:
        """`env` as the run saw it: with this policy's forms, and its action repeat and time limit.

        The environments of `ifactor_jax.gym` have all that already, and need no wrapping.
        """
        config = self._agent.config
        if config.suite != "gym":
            return env
        if config.gym.pixels:
            env = gymnasium.wrappers.AddRenderObservation(env, render_only=True)
        packed = Packed(env, config.env)
        if (spec := packed.inner.spec) != self._agent.spec:
            learned = self._agent.spec.describe()
            raise InputError(f"This environment has {spec.describe()}, and the run {learned}.")
        return packed

    @property
    def _world(self) -> BlockModel:
        assert isinstance(self._agent.world, BlockModel)
        return self._agent.world

    def _checked(self, observation: Observation) -> dict[str, jax.Array]:
        wanted = self._agent.spec.observation
        given = observation if isinstance(observation, Mapping) else {min(wanted): observation}
        arrays = {key: jnp.asarray(x) for key, x in given.items()}
        shapes = {key: x.shape for key, x in arrays.items()}
        if shapes != {key: x.shape for key, x in wanted.items()}:
            raise InputError(
                f"This policy takes {self._agent.spec.describe()}, not {shapes}. `wrap` converts "
                "an environment, and vmap takes a batch."
            )
        if "image" in arrays and arrays["image"].dtype != jnp.uint8:
            raise InputError(f"The image must be uint8, not {arrays['image'].dtype}.")
        return {key: x.astype(wanted[key].dtype) for key, x in arrays.items()}


def load_policy(logdir: Path | str, checkpoint: int | None = None) -> Policy:
    """A run's newest checkpoint, or that one. It starts no environment."""
    folder = RunFolder(logdir)
    config = folder.required_config()
    if not config.has_policy or config.is_sac:
        raise InputError(f"load_policy needs a run with a model and a policy, not {config.suite}.")
    agent = make_agent(config, folder.stored_spec())
    weights = Weights.of(checkpoints.require(folder, agent, checkpoint).state)
    return Policy(jax.tree.map(jnp.asarray, weights), agent)
