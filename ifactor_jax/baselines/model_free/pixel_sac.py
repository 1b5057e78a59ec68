"""SAC on an encoder of stacked frames, which the Q functions and one more loss train."""

import dataclasses
from typing import ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from ...agents.base import Agent, Compute
from ...common.optimisation import STATISTICS, Adam, gradient
from ...config import Config
from ...config.learning import ModelFreeConfig
from ...errors import InputError
from ...method.actor_critic import ActorCriticState, PolicyParams
from ...method.parts import apply, net_options
from ...nets import ConvEncoder
from ...records import Batch, EnvSpec, Metrics, Params, Transition
from .. import sac
from . import frames


class Window(NamedTuple):
    """A step t of B sequences, and the N steps after it."""

    features: jax.Array  # [B, F]: of the stack at t
    targets: dict[int, jax.Array]  # [B, F]: the target encoder's, of the stack so many steps on
    actions: jax.Array  # [N, B, A]: the first was taken at t
    rewards: jax.Array  # [N, B]: the first followed it
    valid: jax.Array  # [B] bool: no reset lies among these steps


class Representation(nn.Module):
    """A loss [] of a `Window` and a key, with any networks that it needs."""

    offsets: ClassVar[tuple[int, ...]] = (1,)  # the `Window.targets` that it reads
    critic_weight: ClassVar[float] = 1.0  # of the Q functions' loss beside it


class StackEncoder(nn.Module):
    """Stacks [B, H, W, K C] uint8 -> features [B, F]."""

    convolutions: ConvEncoder

    @nn.compact
    def __call__(self, stacks: jax.Array) -> jax.Array:
        return nn.LayerNorm()(self.convolutions(stacks))


@dataclasses.dataclass(frozen=True)
class PixelSAC(Agent):
    """Its carry is the stack of frames.

    `world` holds the parameters `encoder` and `representation`, and the statistic `target`, which
    is a slow copy of the encoder's.
    """

    config: ModelFreeConfig
    env: EnvSpec
    learner: sac.SAC  # on the features
    encoder: StackEncoder
    representation: Representation
    optimizer: Adam

    @property
    def ahead(self) -> int:
        """The steps of a window after its first."""
        return max(1, *self.representation.offsets)

    def init(self, key: jax.Array) -> ActorCriticState:
        keys = jax.random.split(key, 3)
        encoder = self.encoder.init(keys[0], self.init_carry(2))
        features = jnp.zeros((2, self.config.features))
        steps = jax.tree.map(jnp.asarray, self.env.zeros(self.ahead, 2))
        targets = dict.fromkeys(self.representation.offsets, features)
        window = Window(features, targets, steps.action, steps.reward, steps.is_first[0])
        params = {
            "encoder": encoder,
            "representation": self.representation.init(keys[1], window, key),
            STATISTICS: {"target": encoder},
        }
        return self.learner.init(keys[2]).replace(world=self.optimizer.init(params))

    def update(
        self, state: ActorCriticState, batch: Batch, key: jax.Array, updates: jax.Array
    ) -> tuple[ActorCriticState, Metrics]:
        """One step for the encoder and the Q functions together, and then SAC's other steps."""
        loss_key, actor_key = jax.random.split(key)
        pretrained, nets = updates >= self.config.pretrain, self.learner.nets
        both = {"world": state.world.params | {STATISTICS: None}, "value": state.value.params}
        inputs = (state, batch.steps, pretrained, loss_key)
        (_, (transitions, metrics)), grads = gradient(self.loss, both, *inputs)

        world = self.optimizer.apply(state.world, grads["world"])
        target = world.params[STATISTICS]["target"]
        target = optax.incremental_update(world.params["encoder"], target, self.config.slow_encoder)
        world = world.replace(params=world.params | {STATISTICS: {"target": target}})

        learned = nets.with_value(state, nets.value_optimizer.apply(state.value, grads["value"]))
        learned, policy_metrics = self.learner.update_policy(learned, transitions, actor_key)
        state = jax.tree.map(lambda new, old: jnp.where(pretrained, new, old), learned, state)
        norms = {f"grad_norm/{name}": optax.tree.norm(x) for name, x in grads.items()}
        return state.replace(world=world), metrics | policy_metrics | norms

    def loss(
        self,
        params: Params,
        state: ActorCriticState,
        steps: Transition,
        pretrained: jax.Array,
        key: jax.Array,
    ) -> tuple[jax.Array, tuple[sac.Transitions, Metrics]]:
        """Equation 14, on sequences whose first steps only fill a stack."""
        shift_key, own_key, q_key = jax.random.split(key, 3)
        now, target = self.config.stack - 1, state.world.params[STATISTICS]["target"]

        def encode(encoder: Params, offset: int, view: int) -> jax.Array:
            image = steps.observation["image"]
            stacks = frames.stack_at(image, steps.is_first, now + offset, self.config.stack)
            stacks = frames.shift(stacks, self.config.shift, jax.random.fold_in(shift_key, view))
            return apply(self.encoder, encoder, stacks)

        features = encode(params["world"]["encoder"], 0, 0)
        targets = {x: encode(target, x, 1 + x) for x in sorted({1, *self.representation.offsets})}
        later = jax.tree.map(lambda x: x[now + 1 :], steps)
        window = Window(features, targets, later.action, later.reward, ~later.is_first.any(0))
        own = apply(self.representation, params["world"]["representation"], window, own_key)

        action, reward = later.action[0], later.reward[0]
        transitions = sac.Transitions(
            features, action, reward, targets[1], ~later.is_terminal[0], ~later.is_first[0]
        )
        critic, _ = self.learner.q_loss(params["value"], state, transitions, q_key)
        total = own + pretrained * self.representation.critic_weight * critic
        return total, (transitions, {"loss/representation": own, "loss/value": critic})

    def policy_params(self, state: ActorCriticState) -> PolicyParams:
        return PolicyParams(state.world.params["encoder"], state.actor.params)

    def init_carry(self, batch_size: int) -> jax.Array:
        height, width, depth = self.env.observation["image"].shape
        return jnp.zeros((batch_size, height, width, self.config.stack * depth), jnp.uint8)

    def act(
        self,
        params: PolicyParams,
        carry: jax.Array,
        step: Transition,
        key: jax.Array,
        explore: bool,
    ) -> tuple[jax.Array, jax.Array]:
        stacks = frames.push(carry, step.observation["image"], step.is_first)
        features = apply(self.encoder, params.world, stacks)
        return stacks, self.learner.nets.act(params.actor, features, key, explore)


def around(
    representation: Representation, config: Config, env: EnvSpec, compute: Compute
) -> PixelSAC:
    """The agent with that loss."""
    if env.discrete or set(env.observation) != {"image"}:
        raise InputError(
            f"{config.agent} needs images alone and continuous actions, not {env.describe()}."
        )
    own = config.model_free
    _check_layers(own, min(env.observation["image"].shape[:2]))
    options = net_options(config.net, compute)
    convolutions = ConvEncoder(own.channels, own.kernels, own.strides, own.features, **options)
    learner = sac.on_features(config, env, compute, own.features)
    learner = dataclasses.replace(
        learner,
        temperature_optimizer=Adam("side", own.temperature_learning_rate, config.train.clip),
        temperature=own.temperature,
        entropy=own.entropy,
    )
    optimizer = learner.nets.value_optimizer._replace(name="world")
    agent = PixelSAC(own, env, learner, StackEncoder(convolutions), representation, optimizer)
    if config.train.length != (length := own.stack + agent.ahead):
        raise InputError(f"{config.agent} with a stack of {own.stack} needs train.length={length}.")
    return agent


def _check_layers(config: ModelFreeConfig, side: int) -> None:
    if not len(config.channels) == len(config.kernels) == len(config.strides) > 1:
        raise InputError(
            "model_free.channels, kernels and strides need one value for each of 2 or more layers."
        )
    for kernel, stride in zip(config.kernels, config.strides, strict=True):
        if kernel > side:
            raise InputError(f"model_free.kernels has {kernel}, for a map of {side} cells a side.")
        side = (side - kernel) // stride + 1
