"""Two environments in JAX, which step on the device that learns.

python examples/jax_env.py
ifactor gym --task=examples.jax_env:Drift --on_device --seeds=0,1,2
"""

import jax
import jax.numpy as jnp

import ifactor_jax
from ifactor_jax import ArraySpec, DeviceEnv, EnvSpec, FromGymnax, StepResult, batched

State = dict[str, jax.Array]


class Drift(DeviceEnv):
    """Steer a point to 0 for 50 steps, at up to 2 metres a second."""

    spec = EnvSpec(
        {"vector": ArraySpec((1,), "float32")}, action_size=1, action_low=-2, action_high=2
    )

    @batched
    def reset(self, key: jax.Array) -> State:
        return {"x": jax.random.normal(key, (1,)), "steps": jnp.int32(0)}

    @batched
    def step(self, state: State, action: jax.Array, key: jax.Array) -> tuple[State, StepResult]:
        x, steps = state["x"] + 0.05 * action, state["steps"] + 1
        result = StepResult(reward=-jnp.abs(x[0]), is_last=steps == 50, is_terminal=False)
        return {"x": x, "steps": steps}, result

    def observe(self, state: State) -> State:
        return {"vector": state["x"]}


def cartpole() -> DeviceEnv:
    """It needs gymnax: docs/your-environment.md says how to install that."""
    import gymnax

    return FromGymnax(*gymnax.make("CartPole-v1"))


if __name__ == "__main__":
    print(ifactor_jax.train(cartpole(), {"steps": 20_000})["eval_return"])
