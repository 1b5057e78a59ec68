"""A device environment with discrete actions and episodes that terminate."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from toys import SPEC

from ifactor_jax.envs.device.base import DeviceEnv, StepResult, batched


@dataclasses.dataclass(frozen=True)
class Doors(DeviceEnv):
    """The picture shows which of three doors is safe. Every step pays 1, also a fatal one.

    So only the chance of going on tells the actions apart.
    """

    spec = dataclasses.replace(SPEC, action_size=3, can_terminate=True, discrete=True)

    @batched
    def reset(self, key):
        return jax.random.randint(key, (), 0, 3), jnp.int32(0)

    @batched
    def step(self, state, action, key):
        wrong, steps = action.argmax() != state[0], state[1] + 1
        door = jnp.where(wrong, -1, jax.random.randint(key, (), 0, 3))
        return (door, steps), StepResult(jnp.float32(1), wrong | (steps == 15), wrong)

    @batched
    def observe(self, state):
        return {"image": jnp.full((8, 8, 3), 255 * (jnp.arange(3) == state[0]), jnp.uint8)}

    def snapshot(self, state):
        return {"door_and_steps": state[0] + 1 + 4 * state[1]}

    def restore(self, snapshot):
        steps, door = np.divmod(snapshot["door_and_steps"], 4)
        return door - 1, steps
