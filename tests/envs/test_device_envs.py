import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from ifactor_jax.envs.device.base import DeviceEnv, StepResult, advance


@dataclasses.dataclass(frozen=True)
class Counter(DeviceEnv):
    """Pays its step number. It terminates at 5, and its physics diverges at 12."""

    repeat: int = 3

    def reset(self, keys):
        return jnp.zeros(len(keys))

    def step(self, state, action, keys):
        state = state + 1
        return state, StepResult(state, state == 5, state == 5, diverged=state == 12)

    def observe(self, state):
        return {"vector": state[:, None]}


def test_an_action_is_repeated_up_to_an_ending_and_a_diverged_step_is_dropped():
    state, reset = jnp.array([0.0, 3, 10, 5]), jnp.array([False, False, False, True])
    keys = jax.random.split(jax.random.key(0), 4)
    after, step, env_steps, diverged = jax.jit(advance, static_argnums=0)(
        Counter(), state, jnp.ones((4, 1)), reset, keys
    )
    assert after.tolist() == step.observation["vector"].ravel().tolist() == [3, 5, 11, 0]
    assert step.reward.tolist() == [1 + 2 + 3, 4 + 5, 11, 0]
    assert env_steps.tolist() == [3, 2, 2, 0]
    assert step.action.ravel().tolist() == [1, 1, 1, 0]
    flags = np.array([step.is_first, step.is_last, step.is_terminal, diverged], int)
    assert flags.tolist() == [[0, 0, 0, 1], [0, 1, 1, 0], [0, 1, 0, 0], [0, 0, 1, 0]]


def test_for_the_replay_a_reset_takes_the_place_of_a_step_that_diverged():
    state, reset = jnp.array([0.0, 10]), jnp.zeros(2, bool)
    keys = jax.random.split(jax.random.key(0), 2)
    after, step, _, diverged = advance(Counter(), state, jnp.ones((2, 1)), reset, keys, True)
    assert (after.tolist(), step.reward.tolist()) == ([3, 0], [6, 0])
    assert step.is_first.tolist() == diverged.tolist() == [False, True]
    assert not step.is_last.any()
