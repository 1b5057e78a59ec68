"""A trained world model as pure functions: what happens if I do this?"""

from pathlib import Path
from typing import Any, NamedTuple

import flax.struct
import jax
import jax.numpy as jnp

from .common.action_units import ActionUnits
from .common.sharding import batch_of_one, take
from .envs.device.base import DeviceEnv
from .envs.host.from_gym import Task
from .errors import InputError
from .forecasting import Forecaster
from .launch.forms import Forms, Observation
from .method import WorldModel as Networks
from .method import agent_with_model
from .method.observe import reward_unit
from .method.parts import State, latent_of, memory_of, with_memory
from .nets import Latent
from .records import Array, Params, Transition
from .storage import RunFolder, checkpoints
from .storage.forecaster_file import read_forecaster


class ModelState(flax.struct.PyTreeNode):
    """What a world model knows after some steps."""

    latent: Latent  # of every block, [size] each
    _memory: jax.Array  # [M]: the separators', of the last step; zeros if that was imagined
    _vector: Any  # the forecaster's `Seen`; without one, the last vector less its reconstruction
    _is_bare: bool = flax.struct.field(pytree_node=False)  # observations came as one array


class Future(NamedTuple):
    """What follows each of H actions, [H, ...]."""

    observation: Observation  # a dict or an array, like those that were observed
    reward: jax.Array | None  # None if the data had no reward
    state: ModelState
    continuation: jax.Array  # the chance that the step is not terminal


class WorldModel(flax.struct.PyTreeNode):
    """A pytree of weights. Its methods are pure, jitted and unbatched, for your own `vmap`.

    Everything is in the units of the dataset or the environment. With a `key`, states are sampled.
    Without one, each is its distribution's mean.
    """

    _params: Params
    _forecaster: Forecaster | None
    _networks: Networks = flax.struct.field(pytree_node=False)
    _forms: Forms = flax.struct.field(pytree_node=False)

    @property
    def action_units(self) -> ActionUnits:
        """The actions' limits, or their choices."""
        return self._forms.actions

    def observe(
        self,
        observations: Observation,
        actions: Array,
        state: ModelState | None = None,
        key: jax.Array | None = None,
    ) -> ModelState:
        """The state after T steps, of which actions[t] led to observations[t].

        They follow `state`, or else begin an episode, and then the first action is ignored. A
        sensor that is NaN is a gap, which the forecaster fills.
        """
        seen = self._forms.pack(observations)
        action = self._forms.pack_actions(actions, begins=state is None)
        count = len(next(iter(seen.values())))
        if not count or len(action) != count:
            raise InputError(
                f"observe needs an action for each of one or more observations: the one that led "
                f"there. It has {len(action)} for {count}."
            )
        latent, memory, vector = self._observe(state, seen, action, key)
        return ModelState(latent, memory, vector, not hasattr(observations, "keys"))

    def imagine(self, state: ModelState, actions: Array, key: jax.Array | None = None) -> Future:
        """What follows `state` under actions [H, A].

        A camera's frames are uint8 RGB, at the model's size.
        """
        future = self._imagine(state, self._forms.pack_actions(actions), key)
        parts = self._forms.unpack(future.observation)
        return future._replace(observation=next(iter(parts.values())) if state._is_bare else parts)

    # The rest is in the model's units, since converting them may need NumPy's float64.

    @jax.jit
    def _observe(
        self, state: ModelState | None, seen: Any, action: jax.Array, key: jax.Array | None
    ) -> tuple[Latent, jax.Array, Any]:
        vector: Any = None
        if forecaster := self._forecaster:
            past = state._vector if state else forecaster.initial()
            vector, seen["vector"] = forecaster.observe(past, seen["vector"], action)
        last = take(self._follow(state, seen, action, key), len(action) - 1)
        if "vector" in seen and not forecaster:
            vector = seen["vector"][-1] - self._decode(batch_of_one(latent_of(last)))["vector"][0]
        return latent_of(last), memory_of(last), vector

    @jax.jit
    def _imagine(self, state: ModelState, action: jax.Array, key: jax.Array | None) -> Future:
        networks, seen, vector = self._networks, dict[str, jax.Array](), None
        if self._forecaster:
            own_key = None if key is None else jax.random.fold_in(key, 1)
            vector, seen["vector"] = self._forecaster.imagine(state._vector, action, own_key)
        if seen.keys() == networks.spec.env.observation.keys():  # so the reward fits the forecast
            states = self._follow(state, seen, action, key)
            latent, memory = latent_of(states), memory_of(states)
        else:
            latent = self._dream(state.latent, action, key)
            memory = jnp.zeros((len(action), *state._memory.shape), "f4")
            seen = self._decode(latent) | seen
        if "vector" in seen and not self._forecaster:
            vector = jnp.broadcast_to(state._vector, seen["vector"].shape)
            seen["vector"] += vector
        _, continuation = networks.heads.predict(self._params, networks.policy_features(latent))
        after = ModelState(latent, memory, vector, state._is_bare)
        return Future(seen, self._reward(latent), after, continuation)

    def _follow(
        self, state: ModelState | None, seen: Any, action: jax.Array, key: jax.Array | None
    ) -> State:
        """The posterior's states [T, ...]."""
        no = jnp.zeros(len(action), bool)
        steps = Transition(seen, action, no.astype("f4"), no.at[0].set(state is None), no, no)
        start = self._networks.initial(1)
        if state:
            start = batch_of_one(with_memory(state.latent, state._memory))
        steps = jax.tree.map(lambda x: x[:, None], steps)
        return take(self._networks.observe(self._params, start, steps, key), axis=1)

    def _dream(self, start: Latent, action: jax.Array, key: jax.Array | None) -> Latent:
        """The prior's states [H, ...]."""
        networks = self._networks
        noise = networks.rssm.noise(jax.random.key(0) if key is None else key, (len(action), 1))
        noise = jax.tree.map(jnp.zeros_like, noise) if key is None else noise
        return take(
            networks.imagine(self._params, batch_of_one(start), action[:, None], noise), axis=1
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
    params = checkpoints.require(folder, agent, checkpoint).state.agent.in_use.world
    fitted = read_forecaster(folder)
    params, forecaster = jax.tree.map(jnp.asarray, (params, fitted and fitted.forecaster))
    return WorldModel(params, forecaster, agent.world, forms.with_scales(params))
