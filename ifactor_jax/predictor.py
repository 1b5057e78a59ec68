"""A trained world model as pure functions: what happens if I do this?"""

from pathlib import Path
from typing import Any, NamedTuple

import flax.struct
import jax
import jax.numpy as jnp

from .common.sharding import batch_of_one
from .envs.device.base import DeviceEnv
from .envs.host.from_gym import Task
from .errors import InputError
from .launch.forms import Forms, Observation
from .method import WorldModel as Networks
from .method import agent_with_model
from .method.observe import reward_unit
from .method.parts import latent_of, memory_of, with_memory
from .nets import Latent
from .records import Array, Params, Transition
from .storage import RunFolder, checkpoints


class ModelState(flax.struct.PyTreeNode):
    """What a world model knows after some steps."""

    latent: Latent  # of every block, [size] each
    _memory: jax.Array  # [M]: the separators', of the last step; zeros if that was imagined
    _offset: Any  # [D]: by how much the last vector that was seen differs from its reconstruction
    _is_bare: bool = flax.struct.field(pytree_node=False)  # observations came as one array


class Future(NamedTuple):
    """What follows each of H actions, [H, ...]."""

    observation: Observation  # a dict or an array, like those that were observed
    reward: jax.Array | None  # None if the data had no reward
    state: ModelState
    continuation: jax.Array  # the chance that the step is not terminal


class WorldModel(flax.struct.PyTreeNode):
    """A pytree of weights. Its methods are pure and unbatched, for your own `jit` and `vmap`.

    Everything is in the units of the dataset or the environment. With a `key`, states are sampled.
    Without one, each is its distribution's mean.
    """

    _params: Params
    _networks: Networks = flax.struct.field(pytree_node=False)
    _forms: Forms = flax.struct.field(pytree_node=False)

    def observe(
        self,
        observations: Observation,
        actions: Array,
        state: ModelState | None = None,
        key: jax.Array | None = None,
    ) -> ModelState:
        """The state after T steps, of which actions[t] led to observations[t].

        They follow `state`, or else begin an episode, and then the first action is ignored.
        """
        networks, seen = self._networks, self._forms.pack(observations)
        action = self._forms.pack_actions(actions, begins=state is None)
        count = len(next(iter(seen.values())))
        if not count or len(action) != count:
            raise InputError(
                f"observe needs an action for each of one or more observations: the one that led "
                f"there. It has {len(action)} for {count}."
            )
        no = jnp.zeros(count, bool)
        steps = Transition(
            seen, action, jnp.zeros(count, "f4"), no.at[0].set(state is None), no, no
        )
        start = networks.initial(1)
        if state:
            start = batch_of_one(with_memory(state.latent, state._memory))
        steps = jax.tree.map(lambda x: x[:, None], steps)
        last = jax.tree.map(lambda x: x[-1, 0], networks.observe(self._params, start, steps, key))
        latent, offset = latent_of(last), None
        if "vector" in seen:
            offset = seen["vector"][-1] - self._decode(batch_of_one(latent))["vector"][0]
        return ModelState(latent, memory_of(last), offset, not hasattr(observations, "keys"))

    def imagine(self, state: ModelState, actions: Array, key: jax.Array | None = None) -> Future:
        """What follows `state` under actions [H, A].

        A vector is the last one that was seen, plus the change that the model predicts. A camera's
        frames are uint8 RGB, at the model's size.
        """
        networks, action = self._networks, self._forms.pack_actions(actions)[:, None]
        noise = networks.rssm.noise(jax.random.key(0) if key is None else key, action.shape[:2])
        noise = jax.tree.map(jnp.zeros_like, noise) if key is None else noise
        latent = networks.imagine(self._params, batch_of_one(state.latent), action, noise)
        latent = jax.tree.map(lambda x: x[:, 0], latent)
        seen, offset = self._decode(latent), None
        if "vector" in seen:
            offset = jnp.broadcast_to(state._offset, seen["vector"].shape)
            seen["vector"] += offset
        parts = self._forms.unpack(seen)
        memory = jnp.zeros((len(action), *state._memory.shape), "f4")
        _, continuation = networks.heads.predict(self._params, networks.policy_features(latent))
        return Future(
            next(iter(parts.values())) if state._is_bare else parts,
            self._reward(latent),
            ModelState(latent, memory, offset, state._is_bare),
            continuation,
        )

    def _decode(self, latent: Latent) -> dict[str, jax.Array]:
        return self._networks.decode_all(self._params, latent.features())

    def _reward(self, latent: Latent) -> jax.Array | None:
        if (unit := self._forms.reward_scale) is None:
            return None
        reward = unit * self._networks.heads.observed_reward(self._params, latent)
        running = self._params.get("scales")
        return reward * reward_unit(running) if running else reward


def load_world_model(
    run: Path | str, checkpoint: int | None = None, make_env: Task | DeviceEnv = None
) -> WorldModel:
    """That of an online or offline run, at its newest checkpoint or that one. It reads no data.

    `make_env` is as for `load_policy`.
    """
    folder = RunFolder(run)
    forms = Forms.of_run(folder).with_limits(folder, make_env)
    agent = agent_with_model(folder.required_config(), forms.spec)
    params = checkpoints.require(folder, agent, checkpoint).state.agent.world.params
    return WorldModel(jax.tree.map(jnp.asarray, params), agent.world, forms.with_scales(params))
