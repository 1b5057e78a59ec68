"""The `DeviceEnv` protocol, and one agent step of a batch of such environments."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

import jax
import jax.numpy as jnp

from ...common.action_units import ActionUnits
from ...records import Array, EnvSpec, Transition

State = Any  # a pytree of arrays [B, ...]
T = TypeVar("T")


class StepResult(NamedTuple):
    """What one env step gives, [B] each."""

    reward: Array
    is_last: Array  # the episode ended, for any reason
    is_terminal: Array  # it ended in a state with no future, not at a time limit
    diverged: Array = False  # the simulation became unstable: the episode is cut before this step


@runtime_checkable
class DeviceEnv(Protocol):
    """Pure functions of the states of B environments.

    A subclass gives `spec`, `reset`, `step` and `observe`. The library resets an environment
    whose episode has ended, so `step` need not.
    """

    spec: EnvSpec  # the observations and actions of one environment
    repeat: int = 1  # env steps per agent step

    def reset(self, keys: jax.Array) -> State:
        """The first states of new episodes, from keys [B]."""

    def step(self, state: State, action: jax.Array, keys: jax.Array) -> tuple[State, StepResult]:
        """One env step, with actions [B, A] in the units of `spec` or one-hot, and keys [B]."""

    def observe(self, state: State) -> dict[str, jax.Array]:
        """The observations [B, ...] that `spec` describes."""

    def snapshot(self, state: State) -> Any:
        """The arrays [B, ...] that a checkpoint stores. Later versions must be able to read them.

        Override it if the state has a layout that you do not control, such as a simulator's.
        """
        return state

    def restore(self, snapshot: Any) -> State:
        """The inverse of `snapshot`."""
        return snapshot

    def for_evaluation(self) -> "DeviceEnv":
        """The task as it is evaluated, without whatever only helps training."""
        return self


class AgentStep(NamedTuple):
    """The result of `advance`, [B, ...]."""

    state: State
    step: Transition
    env_steps: jax.Array  # 0 for a reset
    diverged: jax.Array


def batched(method: Callable[..., T]) -> Callable[..., T]:
    """Turns a method that is written for one environment into one for B."""

    @functools.wraps(method)
    def over_batch(self: DeviceEnv, *arrays: Any) -> T:
        return jax.vmap(functools.partial(method, self))(*arrays)

    return over_batch


def blank_states(env: DeviceEnv, count: int) -> State:
    """Zeros [count, ...], for environments that await their first reset."""
    shapes = jax.eval_shape(lambda: env.reset(jax.random.split(jax.random.key(0), count)))
    return jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), shapes)


def advance(
    env: DeviceEnv,
    state: State,
    action: jax.Array,
    reset: jax.Array,
    keys: jax.Array,
    for_replay: bool = False,
) -> AgentStep:
    """Repeats each of the agent's actions [B, A], or begins an episode where `reset` [B] is true.

    A step that diverged is no step of the environment, so `for_replay` a reset takes its place.
    """
    own_action = in_own_units(env.spec, action)

    def env_step(carry: Any, index: jax.Array) -> tuple[Any, None]:
        state, total, taken = carry
        # The first env step uses the keys as they are, as it does without an action repeat.
        step_keys = jnp.where(
            index == 0, keys, jax.vmap(jax.random.fold_in, (0, None))(keys, index)
        )
        stepped, result = env.step(state, own_action, step_keys)
        diverged = jnp.broadcast_to(result.diverged, reset.shape)
        sound = result._replace(reward=total.reward + result.reward, diverged=diverged)
        cut = total._replace(is_last=diverged, diverged=diverged)
        after = (*where(diverged, (state, cut), (stepped, sound)), taken + 1)
        return where(reset | total.is_last, carry, after), None

    no = jnp.zeros_like(reset)
    start = (state, StepResult(jnp.zeros(no.shape), no, no, no), no.astype(jnp.int32))
    (state, total, taken), _ = jax.lax.scan(env_step, start, jnp.arange(env.repeat))
    is_first = reset | (for_replay & total.diverged)
    stepped = (action, total.reward, total.is_last, total.is_terminal)
    begun = (env.reset(keys), *map(jnp.zeros_like, stepped))
    state, action, reward, is_last, is_terminal = where(is_first, begun, (state, *stepped))
    step = Transition(env.observe(state), action, reward, is_first, is_last, is_terminal)
    return AgentStep(state, step, taken, total.diverged)


def in_own_units(spec: EnvSpec, action: jax.Array) -> jax.Array:
    """An agent's actions [B, A], as `DeviceEnv.step` takes them."""
    return action if spec.discrete else ActionUnits.of(spec).to_own(jnp.asarray(action))


def where(mask: jax.Array, if_true: T, if_false: T) -> T:
    """For each environment of `mask` [B], its rows of one pytree [B, ...] or of the other."""
    return jax.tree.map(functools.partial(jax.vmap(jnp.where), mask), if_true, if_false)
