"""A trained run as pure functions."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import flax.struct
import gymnasium
import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from .agents import make_agent
from .common.sharding import batch_of_one, take
from .config import EnvConfig
from .envs.device.base import DeviceEnv
from .envs.host.as_gym import AsGym, Packed
from .envs.host.from_gym import FromGym, Task, observed
from .envs.host.spaces import spaces_of
from .errors import InputError
from .launch.forms import Forms, Observation, as_array
from .method import WorldModelAgent
from .method.actor_critic import PolicyParams
from .records import Array, Params, Transition
from .storage import RunFolder, checkpoints

Seen = dict[str, jax.Array]  # an observation as the networks take it


class PolicyState(NamedTuple):
    """What a policy remembers of one episode."""

    latent: Any  # every block's h and z, [size] each, and any memory; or another agent's carry
    action: jax.Array  # [A]: the last one, as the networks take it: in [-1, 1], or one-hot


class Policy(flax.struct.PyTreeNode):
    """A pytree of weights. Its methods are pure, jitted and unbatched, for your own `vmap`.

    An observation is an image [H, W, 3 x cameras] uint8, a vector [D], or a dict of both under
    "image" and "vector". An action is [A] in the environment's units and within its limits, or
    its discrete choice. Those are the forms of `wrap`. A policy that learned from a dataset takes
    that dataset's own forms and units, and keeps to the range of its actions.
    With a `key`, states and actions are sampled. Without one they are the same every time.
    """

    _weights: Params
    _agent: Any = flax.struct.field(pytree_node=False)
    _forms: Forms = flax.struct.field(pytree_node=False)
    _wrapping: Any = flax.struct.field(pytree_node=False, default=None)  # None for a dataset

    def initial(self) -> PolicyState:
        """The state before an episode's first observation."""
        latent = take(self._agent.world.initial(1))
        return PolicyState(latent, self._no_action())

    def act(
        self, state: PolicyState, observation: Observation, key: jax.Array | None = None
    ) -> tuple[PolicyState, jax.Array]:
        """Observes, and returns the new state and the next action."""
        return self._act(state, self._checked(observation), key)

    def encode(
        self,
        state: PolicyState,
        observation: Observation,
        action: Array | None = None,
        key: jax.Array | None = None,
    ) -> PolicyState:
        """Observes. Give the `action` that led to the observation, unless `act` chose it.

        None led to an episode's first, so one that comes with the initial state is ignored.
        """
        if action is None:
            action = state.action
        else:
            if (action := as_array(action)).size != (width := self._forms.actions.width):
                raise InputError(f"An action has {width} numbers. Use vmap for a batch of actions.")
            begins = ~state.latent.features().any()
            action = self._forms.pack_actions(action[None], begins)[0]
        return self._encode(PolicyState(state.latent, action), self._checked(observation), key)

    def features(self, state: PolicyState, blocks: Sequence[int] | None = None) -> jax.Array:
        """[..., F]: (h, z) of `blocks`, counted from 1; by default the reward-relevant ones."""
        if blocks is None:
            return self._agent.world.policy_features(state.latent)
        if not blocks or not all(1 <= block <= len(state.latent.h) for block in blocks):
            raise InputError(f"blocks are numbers from 1 to {len(state.latent.h)}: {blocks}")
        return jnp.concatenate([state.latent.block(block - 1) for block in blocks], -1)

    def wrap(self, env: gymnasium.Env) -> gymnasium.Env:
        """`env` as the run saw it: with this policy's forms, and its action repeat and time limit.

        One of `ifactor_jax.gym` has all that already, and is only checked.
        """
        if self._wrapping is None:  # it learned from a dataset, and takes that one's forms
            return env
        (gym, settings), learned = self._wrapping, self._forms.spec
        is_ours = isinstance(env.unwrapped, AsGym)
        has_our_forms = (env.observation_space, env.action_space) == spaces_of(learned)
        if has_our_forms and not learned.parts and not gym.on_device:
            if is_ours and (repeat := env.get_wrapper_attr("repeat")) != settings.repeat:
                raise InputError(f"This environment's repeat is {repeat}, not {settings.repeat}.")
            return env
        inner = FromGym(env := observed(env, gym), settings)
        spec = inner.spec
        bare = dataclasses.replace(
            spec, can_terminate=learned.can_terminate, parts=(), action_keys=()
        )
        fits = learned.fits(spec if learned.parts else bare)
        if not fits or (is_ours and not learned.parts):
            seen = f"{env.observation_space} and {env.action_space}" if fits else spec.describe()
            raise InputError(f"This environment has {seen}, and the run {learned.describe()}.")
        return Packed(env, inner, learned, self._forms.dtype)

    @jax.jit
    def _act(
        self, state: PolicyState, seen: Seen, key: jax.Array | None
    ) -> tuple[PolicyState, jax.Array]:
        keys = (None, None) if key is None else jax.random.split(key)
        latent = self._encode(state, seen, keys[0]).latent
        distribution = self._agent.nets.policy(
            self._weights.actor, self._agent.world.policy_features(latent)
        )
        if keys[1] is None:
            action = distribution.best(jax.random.key(0))
        else:
            action = distribution.sample(jax.random.normal(keys[1], state.action.shape, "f4"))
        return PolicyState(latent, action.astype("f4")), self._outward(action)

    @jax.jit
    def _encode(self, state: PolicyState, seen: Seen, key: jax.Array | None) -> PolicyState:
        latent, step = batch_of_one((state.latent, _step(seen, state.action)))
        latent = self._agent.world.observe_step(self._weights.world, latent, step, key)
        return PolicyState(take(latent), state.action)

    def _no_action(self) -> jax.Array:
        return jnp.zeros(self._forms.spec.action_size, jnp.float32)

    def _outward(self, action: jax.Array) -> jax.Array:
        return self._forms.actions.to_own(action.astype(jnp.float32))

    def _checked(self, observation: Observation) -> Seen:
        forms, wanted = self._forms, self._forms.spec.observation
        if self._wrapping is None:
            if isinstance(observation, Mapping):
                return take(forms.pack({k: as_array(x)[None] for k, x in observation.items()}))
            return take(forms.pack(as_array(observation)[None]))
        given = observation if isinstance(observation, Mapping) else {min(wanted): observation}
        arrays = {key: as_array(x) for key, x in given.items()}
        shapes = {key: x.shape for key, x in arrays.items()}
        if shapes != {key: x.shape for key, x in wanted.items()}:
            raise InputError(
                f"This policy takes {forms.spec.describe()}, not {shapes}. `wrap` converts "
                "an environment, and vmap takes a batch."
            )
        if "image" in arrays and arrays["image"].dtype != jnp.uint8:
            raise InputError(f"The image must be uint8, not {arrays['image'].dtype}.")
        return {k: forms.standardise([x]) if k == "vector" else x for k, x in arrays.items()}


class _OwnPolicy(Policy):
    """That of an agent with an `act` of its own, which sees no reward here.

    Its state is the agent's carry, and the step's number, which gives the key if there is none.
    """

    def initial(self) -> PolicyState:
        carry = take(self._agent.init_carry(1))
        return PolicyState((carry, jnp.zeros((), jnp.int32)), self._no_action())

    @jax.jit
    def _act(
        self, state: PolicyState, seen: Seen, key: jax.Array | None
    ) -> tuple[PolicyState, jax.Array]:
        (carry, number), explore = state.latent, key is not None
        step = _step(seen, state.action)._replace(is_first=number == 0)
        key = jax.random.fold_in(jax.random.key(0), number) if key is None else key
        carry, action = take(
            self._agent.act(self._weights, *batch_of_one((carry, step)), key, explore)
        )
        return PolicyState((carry, number + 1), action.astype("f4")), self._outward(action)

    def encode(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError("This agent acts in its own way, so its policy has no blocks to show.")

    features = encode


def _step(seen: Seen, action: jax.Array) -> Transition:
    no = jnp.zeros((), bool)
    return Transition(seen, action, jnp.zeros((), "f4"), no, no, no)


def load_policy(
    logdir: Path | str, checkpoint: int | None = None, make_env: Task | DeviceEnv = None
) -> Policy:
    """A run's newest checkpoint, or that one. It starts no environment.

    `make_env` is a run's `FromGymnax`, or its `module:NAME`. It gives the limits of the actions if
    the run is of release 0.2.0 or older, which did not store them.
    """
    folder = RunFolder(logdir)
    config = folder.required_config()
    if not config.is_online and not config.offline.learn_policy:
        raise InputError(
            f"{folder.path} is an offline run with no policy. That needs --learn-policy."
        )
    forms = Forms.of_run(folder).with_limits(folder, make_env)
    agent = make_agent(config, forms.spec)
    params = agent.policy_params(checkpoints.require(folder, agent, checkpoint).state.agent)
    # Only these settings, so that the policies of several seeds have one pytree structure.
    env = config.env
    settings = EnvConfig(
        repeat=env.repeat, episode_steps=env.episode_steps, image_size=env.image_size
    )
    wrapping = (dataclasses.replace(config.gym, kwargs=""), settings) if config.is_online else None
    kind = Policy if type(agent).act is WorldModelAgent.act else _OwnPolicy
    forms = forms.with_scales(params.world if isinstance(params, PolicyParams) else {})
    return kind(jax.tree.map(jnp.asarray, params), agent, forms, wrapping)


def export_policy(policy: Policy) -> jax.export.Exported:
    """`policy.act` without a key, for any device. Its state is one vector, which starts at 0.

    It takes its vector as float64 if float32 would lose a sensor's changes.
    """
    forms, (start, unflatten) = policy._forms, ravel_pytree(policy.initial())

    def act(state: jax.Array, observation: Observation) -> tuple[jax.Array, jax.Array]:
        after, action = policy.act(unflatten(state), observation)
        return ravel_pytree(after)[0], action

    def described(shape: tuple[int, ...], is_image: object) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(shape, "uint8" if is_image else forms.dtype)

    shapes = {k: described(x.shape, k == "image") for k, x in forms.spec.observation.items()}
    if policy._wrapping is None:
        shapes = {x.name: described(x.shape, x.takes_uint8) for x in forms.parts}
    observation = shapes if len(shapes) > 1 else next(iter(shapes.values()))
    with jax.enable_x64(forms.needs_float64):
        return jax.export.export(jax.jit(act), platforms=("cpu", "cuda", "tpu"))(start, observation)
