import jax
import numpy as np
import pytest
from toys import SeenDot

from ifactor_jax.agents import make_agent, state_shapes
from ifactor_jax.baselines.sac import Transitions
from ifactor_jax.config import preset
from ifactor_jax.records import Batch

CONFIG = preset("debug", {"suite": "sac", "policy.discount": 0.8})


def test_time_limits_bootstrap_from_the_lower_q_and_resets_are_left_out():
    agent = make_agent(CONFIG, SeenDot.spec)
    state = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), state_shapes(agent).agent)
    state.side.params["log_temperature"] -= 100
    for head, q in zip(state.slow_value["params"].values(), (10, 30), strict=True):
        head["output"]["bias"] += q
    steps = SeenDot.spec.zeros(2, 3)
    steps.reward[1] = 1
    steps.is_last[1, :2] = steps.is_terminal[1, 1] = steps.is_first[1, 2] = True
    batch = Transitions.of(Batch(steps, None, None))
    loss = jax.jit(lambda: agent.q_loss(state.value.params, state, batch, jax.random.key(0))[0])()
    assert float(loss) == pytest.approx(2 * ((1 + 0.8 * 10) ** 2 + 1 + 0) / 3)
