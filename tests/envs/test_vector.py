import functools
import multiprocessing

import numpy as np
import pytest
from toys import Counter

from ifactor_jax.envs.vector import VectorEnv
from ifactor_jax.envs.worker import Reset
from ifactor_jax.errors import RunError

ACTION = np.array([0.5], np.float32)


def test_records_follow_the_time_convention_across_workers():
    with VectorEnv(Counter, 3, workers=2) as envs:
        envs.advance([Reset(0)] * 3)
        envs.advance([ACTION, ACTION, None])
        earlier = envs.latest
        envs.advance([ACTION, ACTION, None])
        envs.advance([ACTION, Reset(1), -ACTION])
        step = envs.latest
        with pytest.raises(RunError, match="not finite"):
            envs.advance([None, None, ACTION * np.nan])
    assert step.observation["image"][:, 0, 0, 0].tolist() == step.reward.tolist() == [3, 0, 1]
    assert step.action[:, 0].tolist() == [0.5, 0, -0.5]
    assert step.is_first.tolist() == [False, True, False]
    assert step.is_last.tolist() == [True, False, False]
    assert not step.is_terminal.any()
    assert earlier.observation["image"][:, 0, 0, 0].tolist() == earlier.reward.tolist() == [1, 1, 0]
    assert not step.observation["image"][:, -1, -1, -1].any(), "a worker imported JAX"
    assert not multiprocessing.active_children()


@pytest.mark.parametrize(
    ("fault", "message"),
    [("raise", "a fault in the environment"), ("die", "exit code 7"), ("hang", "no answer")],
)
def test_a_failed_worker_is_named_and_none_is_left(fault, message):
    with VectorEnv(functools.partial(Counter, fault), 2, workers=2) as envs:
        envs.advance([Reset(0)] * 2)
        envs.timeout = 0.2 if fault == "hang" else 60
        with pytest.raises(RunError, match=f"(?s)worker 1 .*{message}"):
            envs.advance([None, ACTION])
    assert not multiprocessing.active_children()
