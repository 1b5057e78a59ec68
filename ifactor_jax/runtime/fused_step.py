"""Acting, stepping, storing and updating, in one compiled scan."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ..envs.pure import PureEnv
from ..learner.acting import Weights
from ..learner.agent import Agent
from ..learner.state import TrainState
from ..learner.train_step import batch_of_update
from ..learner.update import update
from ..models.base import Metrics, PolicyLatent
from ..records import Array
from ..replay.ring import Ring, append
from .pure_collector import Scenes, take_tick
from .schedule import acts_uniformly, rounds_earned


class Play(NamedTuple):
    """All that ticks change."""

    ring: Ring
    latent: PolicyLatent
    scenes: Scenes
    env_steps: Array  # [] int32
    episodes: Array  # [] int32: those that ended in this scan
    rewards: Array  # [] float32: the sum of their returns


def play_and_learn(
    agent: Agent, env: PureEnv, length: int, state: TrainState, play: Play, until: Array
) -> tuple[TrainState, Play, Metrics]:
    """`length` times: takes ticks until an update is owed, then makes it.

    That is the order of the host's loop. From `until` env steps on it takes no more ticks, and a
    turn with no update left to make has metrics of 0.
    """
    config, rows = agent.config, range(agent.config.envs)
    learn = jax.jit(functools.partial(update, agent))  # so that it is traced once

    def owes(state: TrainState, play: Play) -> jax.Array:
        rounds = rounds_earned(config, play.env_steps)
        has_window = play.ring.written >= config.train.length
        return has_window & (rounds > state.updates // config.train.round_updates)

    def tick(state: TrainState, play: Play) -> Play:
        inputs = (
            state.seed,
            play.ring.written,
            acts_uniformly(config, play.env_steps, state.inherited),
        )
        before = (play.latent, play.scenes)
        latent, scenes = take_tick(agent, env, rows, Weights.of(state), before, *inputs)
        step = scenes.latest
        return Play(
            append(play.ring, jax.tree.map(lambda x: x[:, None], step)),
            latent,
            scenes,
            play.env_steps + jnp.sum(~step.is_first),
            play.episodes + step.is_last.sum(),
            play.rewards + jnp.sum(scenes.rewards, where=step.is_last),
        )

    def turn(carry: tuple[TrainState, Play], _: None) -> tuple[Any, Metrics]:
        state, play = carry
        play = jax.lax.while_loop(
            lambda play: ~owes(state, play) & (play.env_steps < until),
            functools.partial(tick, state),
            play,
        )
        batch = batch_of_update(config, play.ring, state.seed, state.updates)
        idle = jax.tree.map(jnp.zeros_like, learn.eval_shape(state, batch)[1])
        state, metrics = jax.lax.cond(
            owes(state, play), learn, lambda state, _: (state, idle), state, batch
        )
        return (state, play), metrics

    (state, play), metrics = jax.lax.scan(turn, (state, play), length=length)
    return state, play, metrics


def make_fused_step(
    agent: Agent, env: PureEnv, length: int, compiler_options: dict[str, Any]
) -> jax.stages.Wrapped:
    """`play_and_learn`, compiled. It consumes the state and the play."""
    return jax.jit(
        _bind(agent, env, length), donate_argnums=(0, 1), compiler_options=compiler_options
    )


@functools.lru_cache(maxsize=8)  # JAX traces a function anew unless it is the same object
def _bind(agent: Agent, env: PureEnv, length: int) -> Any:
    return functools.partial(play_and_learn, agent, env, length)
