"""The device environment of a stored run. Workers import `stored_runs`, which so avoids JAX."""

import jax
import jax.numpy as jnp

from ifactor_jax import ArraySpec, DeviceEnv, EnvSpec, StepResult, batched


class Drift(DeviceEnv):
    """The action moves the first of three sensors, and the reward is for its being near 0."""

    spec = EnvSpec({"vector": ArraySpec((3,), "float32")}, action_size=1)

    @batched
    def reset(self, key):
        return {"x": jax.random.normal(key, (3,)), "steps": jnp.int32(0)}

    @batched
    def step(self, state, action, key):
        x = state["x"].at[:1].add(0.4 * action) + 0.1 * jax.random.normal(key, (3,))
        steps = state["steps"] + 1
        return {"x": x, "steps": steps}, StepResult(-jnp.abs(x[0]), steps == 7, False)

    def observe(self, state):
        return {"vector": state["x"]}
