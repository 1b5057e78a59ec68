"""The rewards of the Control Suite's 20 standard tasks (Tassa et al., 2018), in JAX."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ....records import Array


class Readings(NamedTuple):
    """One environment after a step, with its parts by name."""

    model: Any  # MuJoCo's `MjModel`
    data: Any  # MJX's `Data`
    control: Array = None
    noise: Array = 0.0  # of `video_sensor`

    def position(self, body: str) -> jax.Array:
        return self.data.xpos[self.model.body(body).id]

    def centre_of_mass(self, body: str) -> jax.Array:
        return self.data.xipos[self.model.body(body).id]

    def upright(self, body: str) -> jax.Array:
        """The cosine of its tilt."""
        return self.data.xmat[self.model.body(body).id, 2, 2]

    def site(self, name: str) -> jax.Array:
        return self.data.site_xpos[self.model.site(name).id]

    def geom(self, name: str) -> jax.Array:
        return self.data.geom_xpos[self.model.geom(name).id]

    def sensor(self, name: str) -> jax.Array:
        """Its first entry, which is the forward one of a velocity."""
        return self.sensors(name)[0]

    def sensors(self, *names: str) -> jax.Array:
        """All their entries, in a row."""
        places = ((x.adr[0], x.dim[0]) for x in map(self.model.sensor, names))
        return jnp.concatenate([self.data.sensordata[at : at + size] for at, size in places])


def _bell(excess: Array, margin: float) -> jax.Array:
    """1 without any excess, and 0.1 at the margin."""
    return 0.1 ** jnp.square(jnp.maximum(excess, 0) / margin)


def _ramp(x: Array, goal: float, zero: float = 0.0) -> jax.Array:
    """Rises in a line from 0 at `zero` to 1 at `goal`."""
    return jnp.clip((x - zero) / (goal - zero), 0, 1)


def _gentle(control: jax.Array) -> jax.Array:
    """1 without any force, and 0.8 with the greatest."""
    return 1 - jnp.minimum(jnp.square(control), 1).mean() / 5


def _acrobot(now: Readings) -> jax.Array:
    distance = jnp.linalg.norm(now.site("target") - now.site("tip"))
    return _bell(distance - now.model.site("target").size[0], 1)


def _ball_in_cup(now: Readings) -> jax.Array:
    room = now.model.site("target").size - now.model.geom("ball").size[0]
    return jnp.all((jnp.abs(now.site("target") - now.position("ball")) < room)[::2])


def _cartpole(now: Readings) -> jax.Array:
    upright = (1 + now.upright("pole_1")) / 2
    centred = (1 + _bell(jnp.abs(now.data.qpos[0]), 2)) / 2
    slow = (1 + _bell(jnp.abs(now.data.qvel[1]), 5)) / 2
    return upright * centred * slow * _gentle(now.control)


def _cartpole_sparse(now: Readings) -> jax.Array:
    return (jnp.abs(now.data.qpos[0]) <= 0.25) & (now.upright("pole_1") >= 0.995)


def _cheetah(now: Readings) -> jax.Array:
    return _ramp(now.sensor("torso_subtreelinvel") + 10 * now.noise, 10)


def _finger_spin(now: Readings) -> jax.Array:
    return now.sensor("hinge_velocity") <= -15


def _finger_turn(now: Readings) -> jax.Array:
    distance = jnp.linalg.norm((now.site("target") - now.site("tip"))[::2])
    return distance <= now.model.site("target").size[0]


def _hopper_stands(now: Readings) -> jax.Array:
    height = now.centre_of_mass("torso")[2] - now.centre_of_mass("foot")[2]
    return (height >= 0.6) & (height <= 2)


def _hopper_stand(now: Readings) -> jax.Array:
    return _hopper_stands(now) * _gentle(now.control)


def _hopper_hop(now: Readings) -> jax.Array:
    return _hopper_stands(now) * _ramp(now.sensor("torso_subtreelinvel"), 2)


def _pendulum(now: Readings) -> jax.Array:
    return now.upright("pole") >= math.cos(math.radians(8))


def _quadruped(speed: float, now: Readings) -> jax.Array:
    return _ramp(now.upright("torso"), 1, -1) * _ramp(now.sensor("velocimeter"), speed, -speed)


def _reacher(now: Readings) -> jax.Array:
    radii = now.model.geom("target").size[0] + now.model.geom("finger").size[0]
    distance = jnp.linalg.norm((now.geom("target") - now.geom("finger"))[:2]) + radii * now.noise
    return (distance >= 0) & (distance <= radii)


def _walker_stand(now: Readings) -> jax.Array:
    height = now.position("torso")[2] + 1.2 * now.noise
    return (3 * _bell(1.2 - height, 0.6) + (1 + now.upright("torso")) / 2) / 4


def _walker_move(speed: float, now: Readings) -> jax.Array:
    return _walker_stand(now) * (1 + 5 * _ramp(now.sensor("torso_subtreelinvel"), speed)) / 6


# The reward [] of one env step, by task. A sparse one is a bool.
REWARDS: dict[str, Callable[[Readings], jax.Array]] = {
    "acrobot_swingup": _acrobot,
    "ball_in_cup_catch": _ball_in_cup,
    "cartpole_balance": _cartpole,
    "cartpole_balance_sparse": _cartpole_sparse,
    "cartpole_swingup": _cartpole,
    "cartpole_swingup_sparse": _cartpole_sparse,
    "cheetah_run": _cheetah,
    "finger_spin": _finger_spin,
    "finger_turn_easy": _finger_turn,
    "finger_turn_hard": _finger_turn,
    "hopper_hop": _hopper_hop,
    "hopper_stand": _hopper_stand,
    "pendulum_swingup": _pendulum,
    "quadruped_run": functools.partial(_quadruped, 5),
    "quadruped_walk": functools.partial(_quadruped, 0.5),
    "reacher_easy": _reacher,
    "reacher_hard": _reacher,
    "walker_run": functools.partial(_walker_move, 8),
    "walker_stand": _walker_stand,
    "walker_walk": functools.partial(_walker_move, 1),
}
