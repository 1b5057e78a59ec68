"""The parts of an update, each compiled alone with its gradients, and the update's FLOPs."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ifactor_jax.agents import init_state, make_agent, state_shapes, update
from ifactor_jax.common.optimisation import gradient
from ifactor_jax.config import Config
from ifactor_jax.devices.placement import Placement
from ifactor_jax.method import Forward
from ifactor_jax.method.actor_critic import actor_loss, value_loss
from ifactor_jax.method.imagine import choose_starts
from ifactor_jax.method.losses import head_terms
from ifactor_jax.method.update import update_auxiliary
from ifactor_jax.nets import Latent
from ifactor_jax.records import Batch, EnvSpec

from .data import random_batch
from .flops import count_flops
from .timing import Work


def update_flops(config: Config, spec: EnvSpec) -> int:
    agent = make_agent(config, spec)
    inputs = state_shapes(agent), random_batch(config, spec)
    return count_flops(functools.partial(update, agent), *inputs)


def parts(config: Config, spec: EnvSpec, placed: Placement) -> dict[str, Callable[[], Work]]:
    """Each one's unit is its share of one update."""
    inputs = _Parts(placed.agent(config, spec), config, spec)

    def work(part: Callable[..., Any]) -> Work:
        compiled = jax.jit(part, compiler_options=placed.compiler_options())

        def run() -> float:
            jax.block_until_ready(compiled(inputs.state, inputs.batch, *inputs.made))
            return 1

        return Work(run)

    names = ("encoder", "recurrence", "decoder", "critics", "imagination", "optimiser")
    return {name: functools.partial(work, getattr(inputs, name)) for name in names}


class _Parts:
    """IFactor's parts. Each takes its state, a batch, and a random embedding and latent state."""

    def __init__(self, agent: Any, config: Config, spec: EnvSpec) -> None:
        self.agent, self.world, self.key = agent, agent.world, jax.random.key(0)
        self.state, batch, model = (
            init_state(agent, 0).agent,
            random_batch(config, spec),
            config.model,
        )
        generator = np.random.default_rng(0)

        def draw(size: int) -> Any:
            return 0.5 * generator.standard_normal((*batch.returns.shape, size), np.float32)

        embedding = draw(self.world.rssm.embedding_width())
        latent = Latent(tuple(map(draw, model.h_sizes)), tuple(map(draw, model.z_sizes)))
        self.batch, self.made = jax.device_put((batch, (embedding, latent)))

    def encoder(self, state: Any, batch: Batch, embedding: jax.Array, latent: Latent) -> Any:
        embed = functools.partial(self.world.embed, observation=batch.steps.observation)
        output, pull_back = jax.vjp(embed, state.world.params)
        return output, pull_back(embedding)[0]["encoder"]

    def recurrence(self, state: Any, batch: Batch, embedding: jax.Array, latent: Latent) -> Any:
        def run(params: Any, embedding: jax.Array) -> Any:
            noise = self.world.rssm.noise(self.key, batch.returns.shape)
            latent, kl = self.world.infer(params, embedding, batch.steps, noise)
            return latent, jnp.stack(kl).mean()

        outputs, pull_back = jax.vjp(run, state.world.params, embedding)
        grads, d_embedding = pull_back((latent, jnp.ones(())))
        return outputs, grads["rssm"], d_embedding

    def decoder(self, state: Any, batch: Batch, embedding: jax.Array, latent: Latent) -> Any:
        """With the heads, and with the step of any gate."""

        def loss(params: Any) -> Any:
            forward = self._forward(params, None, batch, embedding, params["latent"])
            losses = self.world.separators[0].losses(forward)
            terms = losses.terms | head_terms(self.world, params, forward.latent, batch.steps)
            return sum(term.value for term in terms.values()), losses.statistics

        outputs, grads = gradient(loss, state.world.params | {"latent": latent})
        return outputs, grads["decoder"], grads["reward"], grads["latent"]

    def critics(self, state: Any, batch: Batch, embedding: jax.Array, latent: Latent) -> Any:
        """All that the MI terms add: the model's gradient, and the critics' own update."""

        def loss(embedding: jax.Array, latent: Latent) -> Any:
            forward = self._forward(None, state.side.params, batch, embedding, latent)
            losses = self.agent.objective.auxiliary.losses(forward)
            return sum((x.value for x in losses.terms.values()), 0.0), losses.auxiliary_inputs

        (d_embedding, d_latent), rows = jax.grad(loss, (0, 1), has_aux=True)(embedding, latent)
        return update_auxiliary(self.agent.objective, state.side, rows), d_embedding, d_latent.z

    def imagination(self, state: Any, batch: Batch, embedding: jax.Array, latent: Latent) -> Any:
        nets, latent = self.agent.nets, latent.first(self.world.spec.rewarding)
        count, burn_in = nets.config.starts, nets.config.burn_in
        starts = choose_starts(latent, batch.steps.is_terminal, count, self.key, burn_in)
        d_actor, trajectory = jax.grad(actor_loss, has_aux=True)(
            state.actor.params, nets, self.world, state, starts, self.key
        )
        inputs = (state.value.params, nets, state.slow_value, trajectory)
        return d_actor, jax.grad(value_loss, has_aux=True)(*inputs)

    def optimiser(self, state: Any, batch: Batch, embedding: jax.Array, latent: Latent) -> Any:
        adam = self.agent.objective.optimizer
        return [adam.apply(x, x.params) for x in (state.world, state.actor, state.value)]

    def _forward(
        self, params: Any, critics: Any, batch: Batch, embedding: jax.Array, latent: Latent
    ) -> Forward:
        unused: Any = None
        features = latent.features()
        return Forward(
            params, critics, batch, embedding, latent, features, unused, unused, self.key, 0
        )
