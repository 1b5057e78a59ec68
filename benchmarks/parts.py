"""The parts of an update, each compiled alone with its gradients, and the update's FLOPs."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ifactor_jax.learner.agent import Agent, make_agent
from ifactor_jax.learner.imagination import actor_loss, choose_starts, value_loss
from ifactor_jax.learner.state import TrainState, init_state, state_shapes
from ifactor_jax.learner.update import update
from ifactor_jax.models.ifactor import IFactor
from ifactor_jax.nets import Latent
from ifactor_jax.objectives.mi_terms import mi_gain, mi_pairs
from ifactor_jax.records import Batch, EnvSpec
from ifactor_jax.runtime import placement
from ifactor_jax.settings.schema import Config

from .data import random_batch
from .flops import count_flops
from .timing import Work

_LEARNERS = ("world", "actor", "value")


def update_flops(config: Config, spec: EnvSpec) -> int:
    agent = make_agent(config, spec)
    inputs = state_shapes(agent), random_batch(config, spec)
    return count_flops(functools.partial(update, agent), *inputs)


def parts(config: Config, spec: EnvSpec, precision: str) -> dict[str, Callable[[], Work]]:
    """Each one's unit is its share of one update."""
    agent = placement.learning_agent(config, spec, precision)
    inputs, options = _Parts(agent), placement.compiler_options(precision)

    def work(part: Callable[..., Any]) -> Work:
        compiled = _compile(part, options)

        def run() -> float:
            jax.block_until_ready(compiled(inputs.state, inputs.batch, inputs.made))
            return 1

        return Work(run)

    names = ("encoder", "recurrence", "decoder", "critics", "imagination", "optimiser")
    return {name: functools.partial(work, getattr(inputs, name)) for name in names}


def _compile(part: Callable[..., Any], options: dict[str, Any]) -> Callable[..., Any]:
    return jax.jit(part, compiler_options=options)


class _Parts:
    """Each part takes the state, a batch, and what other parts would have made of them."""

    def __init__(self, agent: Agent) -> None:
        assert isinstance(agent.world, IFactor)
        self.agent, self.world, self.key = agent, agent.world, jax.random.key(0)
        self.state, self.batch = init_state(agent), random_batch(agent.config, agent.spec)
        shape, model = self.batch.returns.shape, agent.config.model
        generator = np.random.default_rng(0)

        def draw(size: int) -> Any:
            return 0.5 * generator.standard_normal((*shape, size), np.float32)

        latent = Latent(tuple(map(draw, model.h_sizes)), tuple(map(draw, model.z_sizes)))
        self.batch, self.made = jax.device_put((self.batch, (draw(model.embedding), latent)))

    def encoder(self, state: TrainState, batch: Batch, made: Any) -> Any:
        embedding, pull_back = jax.vjp(
            lambda params: self.world.embed(params, batch.steps), state.world.params
        )
        return embedding, pull_back(made[0])[0]["encoder"]

    def recurrence(self, state: TrainState, batch: Batch, made: Any) -> Any:
        def run(params: Any, embedding: jax.Array) -> Any:
            noise = self.world.noise(self.key, batch.returns.shape)
            latent, kl = self.world.infer(params, embedding, batch.steps, noise)
            return latent, jnp.stack(kl).mean()

        outputs, pull_back = jax.vjp(run, state.world.params, made[0])
        grads, d_embedding = pull_back((made[1], jnp.ones(())))
        return outputs, grads["rssm"], d_embedding

    def decoder(self, state: TrainState, batch: Batch, made: Any) -> Any:
        def loss(params: Any, latent: Latent) -> Any:
            weight = jnp.full(batch.returns.shape, 1 / batch.returns.size)
            terms = self.world.prediction_losses(params, latent, batch.steps, weight, state.updates)
            return sum(terms.values())

        value, (grads, d_latent) = jax.value_and_grad(loss, (0, 1))(state.world.params, made[1])
        return value, grads["decoder"], grads["reward"], d_latent

    def critics(self, state: TrainState, batch: Batch, made: Any) -> Any:
        """All that the MI terms add: the model's gradient, and the critics' own update."""

        def gain(latent: Latent) -> Any:
            pairs = mi_pairs(self.world.graph, latent, batch, self.key)
            bounds: Any = self.world.critics.apply(state.side.params, pairs)
            return mi_gain(bounds, self.agent.config.mi.lambdas), pairs

        d_latent, pairs = jax.grad(gain, has_aux=True)(made[1])
        grads, bounds = jax.grad(self.world.side_loss, has_aux=True)(state.side.params, pairs)
        side = state.side.step(self.agent.optimizer("side"), grads)
        return side, bounds, d_latent.z if any(self.agent.config.mi.lambdas) else None

    def imagination(self, state: TrainState, batch: Batch, made: Any) -> Any:
        agent, latent = self.agent, made[1].first(self.world.rewarding)
        count = agent.config.policy.starts
        starts = choose_starts(latent, batch.steps.is_terminal, count, self.key)
        d_actor, dream = jax.grad(actor_loss, has_aux=True)(
            state.actor.params, agent, state, starts, self.key
        )
        return d_actor, jax.grad(value_loss)(state.value.params, agent, state.slow_value, dream)

    def optimiser(self, state: TrainState, batch: Batch, made: Any) -> Any:
        learners = {name: getattr(state, name) for name in _LEARNERS}
        return [x.step(self.agent.optimizer(name), x.params) for name, x in learners.items()]
