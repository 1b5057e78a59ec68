"""What the Control Suite's standard tasks observe of their state, in dm_control's order."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from .rewards import Readings

_X, _Z = 0, 2
_TOES = ("toe_front_left", "toe_front_right", "toe_back_right", "toe_back_left")


def vector(task: str, now: Readings) -> jax.Array:
    """[D] float32, for a task of `REWARDS`."""
    read = next(read for start, read in _SENSORS.items() if task.startswith(start))
    return jnp.concatenate([jnp.ravel(x) for x in read(now)], dtype=jnp.float32)


def _acrobot(now: Readings) -> list[jax.Array]:
    return [now.data.xmat[1:, _X, _Z], now.data.xmat[1:, _Z, _Z], now.data.qvel]


def _ball_in_cup(now: Readings) -> list[jax.Array]:
    return [now.data.qpos, now.data.qvel]


def _cartpole(now: Readings) -> list[jax.Array]:
    pole = now.data.xmat[2]
    return [now.data.qpos[0], pole[_Z, _Z], pole[_X, _Z], now.data.qvel]


def _cheetah(now: Readings) -> list[jax.Array]:
    return [now.data.qpos[1:], now.data.qvel]


def _finger_spin(now: Readings) -> list[jax.Array]:
    tip = (now.site("tip") - now.position("spinner"))[::2]
    touch = jnp.log1p(now.sensors("touchtop", "touchbottom"))
    return [now.data.qpos[:2], tip, now.data.qvel, touch]


def _finger_turn(now: Readings) -> list[jax.Array]:
    target = (now.site("target") - now.position("spinner"))[::2]
    distance = jnp.linalg.norm((now.site("target") - now.site("tip"))[::2])
    return [*_finger_spin(now), target, distance - now.model.site("target").size[0]]


def _hopper(now: Readings) -> list[jax.Array]:
    return [now.data.qpos[1:], now.data.qvel, jnp.log1p(now.sensors("touch_toe", "touch_heel"))]


def _pendulum(now: Readings) -> list[jax.Array]:
    pole = now.data.xmat[1]
    return [pole[_Z, _Z], pole[_X, _Z], now.data.qvel]


def _quadruped(now: Readings) -> list[jax.Array]:
    hinges = [now.data.qpos[7:], now.data.qvel[6:], now.data.act]  # after the torso's free joint
    torso = [now.sensors("velocimeter"), now.upright("torso"), now.sensors("imu_accel", "imu_gyro")]
    loads = now.sensors(*(f"{kind}_{toe}" for kind in ("force", "torque") for toe in _TOES))
    return [*hinges, *torso, jnp.arcsinh(loads)]


def _reacher(now: Readings) -> list[jax.Array]:
    return [now.data.qpos, (now.geom("target") - now.geom("finger"))[:2], now.data.qvel]


def _walker(now: Readings) -> list[jax.Array]:
    return [now.data.xmat[1:, _X, ::2], now.position("torso")[_Z], now.data.qvel]


# By the start of a task's name.
_SENSORS: dict[str, Callable[[Readings], list[jax.Array]]] = {
    "acrobot": _acrobot,
    "ball_in_cup": _ball_in_cup,
    "cartpole": _cartpole,
    "cheetah": _cheetah,
    "finger_spin": _finger_spin,
    "finger_turn": _finger_turn,
    "hopper": _hopper,
    "pendulum": _pendulum,
    "quadruped": _quadruped,
    "reacher": _reacher,
    "walker": _walker,
}
