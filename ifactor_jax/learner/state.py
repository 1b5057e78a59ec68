"""Everything that learning changes, as one pytree."""

import flax.struct
import jax
import jax.numpy as jnp
import optax

from ..models.base import Params
from ..seeds import Purpose
from .agent import Agent


class Learner(flax.struct.PyTreeNode):
    params: Params
    opt_state: optax.OptState

    def step(self, optimizer: optax.GradientTransformation, grads: Params) -> "Learner":
        updates, opt_state = optimizer.update(grads, self.opt_state, self.params)
        return Learner(optax.apply_updates(self.params, updates), opt_state)


class TrainState(flax.struct.PyTreeNode):
    world: Learner
    side: Learner  # IFactor's MI critics, TIA's adversary, or SAC's temperature
    actor: Learner
    value: Learner
    slow_value: Params  # None without `policy.slow_value`
    return_spread: jax.Array  # [] running 5-95% range of imagined returns
    seed: jax.Array  # [] uint32
    updates: jax.Array  # [] int32, skipped ones included
    inherited: jax.Array  # [] int32: updates that the weights had before this run
    skipped: jax.Array  # [] int32: updates dropped as non-finite
    skipped_in_a_row: jax.Array  # [] int32

    def parameter_count(self) -> int:
        learners = (self.world, self.side, self.actor, self.value)
        return sum(x.size for learner in learners for x in jax.tree.leaves(learner.params))


def counter_key(seed: jax.Array | int, purpose: Purpose, counter: jax.Array | int = 0) -> jax.Array:
    """The key for use number `counter` of a purpose."""
    return jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), int(purpose)), counter)


def init_state(agent: Agent, seed: int | None = None) -> TrainState:
    """The state before any update, for `seed` or else the config's."""
    return _compiled_init(agent, jnp.uint32(agent.config.seed if seed is None else seed))


def state_shapes(agent: Agent) -> TrainState:
    return _compiled_init.eval_shape(agent, jnp.uint32(0))


def _init(agent: Agent, seed: jax.Array) -> TrainState:
    world_key, actor_key, value_key = jax.random.split(counter_key(seed, Purpose.INIT), 3)
    world, side = agent.world.init(world_key)
    features = agent.world.features(agent.world.initial(1))
    valued = jnp.pad(features, [(0, 0), (0, agent.spec.action_size * agent.config.is_sac)])
    actor, value = agent.actor.init(actor_key, features), agent.value.init(value_key, valued)

    def learner(name: str, params: Params) -> Learner:
        return Learner(params, agent.optimizer(name).init(params))

    return TrainState(
        world=learner("world", world),
        side=learner("side", side),
        actor=learner("actor", actor),
        value=learner("value", value),
        slow_value=value if agent.config.policy.slow_value else None,
        return_spread=jnp.zeros((), jnp.float32),
        seed=seed,
        updates=jnp.zeros((), jnp.int32),
        inherited=jnp.zeros((), jnp.int32),
        skipped=jnp.zeros((), jnp.int32),
        skipped_in_a_row=jnp.zeros((), jnp.int32),
    )


# It runs once, so optimising it would cost far more time than it saves.
_compiled_init = jax.jit(
    _init, static_argnums=0, compiler_options={"xla_backend_optimization_level": 0}
)
