"""The paper's modified cartpole: a task cart, a distractor cart, and a light."""

import dataclasses
import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from ...config import CartpoleConfig, Config
from ...records import TRUTH, ArraySpec, EnvSpec
from .base import DeviceEnv, StepResult, batched
from .cartpole_drawing import TRACK, draw

_GRAVITY = 9.8
_POLE_MASS, _TOTAL_MASS = 0.1, 1.1
_HALF_LENGTH = 0.5
_SECONDS = 0.02
_START = 0.05
_FALLEN = {"modified": math.radians(45), "standard": math.radians(12)}
_FORCES = (-10.0, 10.0, -20.0, 20.0)  # by the action's two low bits; the third is the light's
_LIGHT_STEP = 0.1
_SCORING_RANGE = 1.8  # metres: the carts start across the track, so that their positions vary


class Cart(NamedTuple):
    """One cart with its pole, [] each. Checkpoints store these fields by name."""

    x: jax.Array  # metres
    speed: jax.Array
    angle: jax.Array  # radians from upright, to the right
    spin: jax.Array


class Scene(NamedTuple):
    """The state of one environment. Checkpoints store these fields by name."""

    task: Cart
    distractor: Cart
    light: jax.Array  # in [0, 1]
    steps: jax.Array


def push(cart: Cart, force: jax.Array, standard: bool) -> Cart:
    """One Euler step. Unless `standard`, the cart moves with its new speed, and so at once."""
    sin, cos = jnp.sin(cart.angle), jnp.cos(cart.angle)
    lever = _POLE_MASS * _HALF_LENGTH / _TOTAL_MASS
    drive = force / _TOTAL_MASS + lever * cart.spin**2 * sin
    turning = (_GRAVITY * sin - drive * cos) / (4 / 3 * _HALF_LENGTH - lever * cos**2)
    speed = cart.speed + _SECONDS * (drive - lever * turning * cos)
    return Cart(
        cart.x + _SECONDS * (cart.speed if standard else speed),
        speed,
        cart.angle + _SECONDS * cart.spin,
        cart.spin + _SECONDS * turning,
    )


@dataclasses.dataclass(frozen=True)
class Cartpole(DeviceEnv):
    """Eight one-hot actions. Bit 0 of the index is right, bit 1 is 20 N, and bit 2 is lighter.

    Attributes:
        truth: also show the true factors.
    """

    config: CartpoleConfig = dataclasses.field(default_factory=CartpoleConfig)
    image_size: int = 64
    episode_steps: int = 200
    truth: bool = False

    @functools.cached_property
    def spec(self) -> EnvSpec:  # type: ignore[override]  # here it is frozen
        shapes = jax.eval_shape(lambda: self.observe(self.reset(jax.random.key(0)[None])))
        observation = {key: ArraySpec(x.shape[1:], x.dtype.name) for key, x in shapes.items()}
        return EnvSpec(observation, 2 * len(_FORCES), can_terminate=True, discrete=True)

    def for_evaluation(self) -> "Cartpole":
        config = dataclasses.replace(self.config, start_range=self.config.eval_range)
        return dataclasses.replace(self, config=config)

    @batched
    def reset(self, key: jax.Array) -> Scene:
        draws = jax.random.uniform(key, (9,), minval=-1)
        reach = jnp.array([self.config.start_range, _START, _START, _START])
        task, distractor = Cart(*reach * draws[:4]), Cart(*reach * draws[4:8])
        return Scene(task, distractor, (draws[8] + 1) / 2, jnp.zeros((), jnp.int32))

    @batched
    def step(self, state: Scene, action: jax.Array, key: jax.Array) -> tuple[Scene, StepResult]:
        rules, forces = self.config.rules, jnp.array(_FORCES)
        standard = rules == "standard"
        lighter, which = jnp.divmod(action.argmax(), len(_FORCES))
        task = push(state.task, forces[which], standard)
        moved = push(state.distractor, jax.random.choice(key, forces), standard)
        stopped = _has_failed(state.distractor, "modified")
        distractor = jax.tree.map(lambda *x: jnp.where(stopped, *x), state.distractor, moved)
        light = jnp.clip(state.light + _LIGHT_STEP * (2 * lighter - 1), 0, 1)
        upright = jnp.maximum(1 - jnp.abs(task.angle) / _FALLEN[rules], 0)
        centred = jnp.maximum(1 - jnp.abs(task.x) / TRACK, 0)
        reward = jnp.ones(()) if standard else upright * centred
        failed, steps = _has_failed(task, rules), state.steps + 1
        outcome = StepResult(reward, failed | (steps >= self.episode_steps), failed)
        return Scene(task, distractor, light, steps), outcome

    @batched
    def observe(self, state: Scene) -> dict[str, jax.Array]:
        task, other = state.task, state.distractor
        image = draw((task.x, task.angle), (other.x, other.angle), state.light, self.image_size)
        factors = {
            "cart": [task.x],
            "pole": [task.angle],
            "speeds": [task.speed, task.spin],
            "light": [state.light],
            "distractor": [other.x, other.angle],
        }
        shown = {TRUTH + name: jnp.stack(x) for name, x in factors.items() if self.truth}
        return {"image": image} | shown


def make(config: Config, scoring: bool) -> Cartpole:
    """The environment of `experiments.cartpole`."""
    rules = config.cartpole
    rules = dataclasses.replace(rules, start_range=_SCORING_RANGE) if scoring else rules
    return Cartpole(rules, config.env.image_size, config.env.episode_steps, scoring)


def _has_failed(cart: Cart, rules: str) -> jax.Array:
    return (jnp.abs(cart.x) > TRACK) | (jnp.abs(cart.angle) > _FALLEN[rules])
