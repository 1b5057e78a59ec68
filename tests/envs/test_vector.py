import functools
import multiprocessing
import os
import subprocess

import numpy as np
import psutil
import pytest
from toys import Counter

from ifactor_jax.config import EnvConfig
from ifactor_jax.envs.host import Outcome, Reset, VectorEnv
from ifactor_jax.errors import RunError

ACTION = np.array([0.5], np.float32)


def test_records_follow_the_time_convention_across_workers():
    with VectorEnv(Counter, 3, EnvConfig(workers=2)) as envs:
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
def test_a_failed_worker_is_replaced_twice_and_then_named(fault, message):
    config = EnvConfig(workers=2, timeout=1 if fault == "hang" else 60)
    with VectorEnv(functools.partial(Counter, fault), 2, config) as envs:
        for restarts in (1, 2):
            envs.advance([None, Reset(0)])
            assert envs.advance([Reset(0), ACTION]) == [Outcome(), Outcome(is_last=True, lost=True)]
            assert envs.restarts == restarts
        envs.advance([None, Reset(0)])
        with pytest.raises(RunError, match=f"(?s)3 times.*worker 1 .*{message}"):
            envs.advance([None, ACTION])
    assert not multiprocessing.active_children()


def test_an_environment_that_cannot_be_made_has_its_traceback_and_the_others_close(tmp_path):
    def make_env():
        if (tmp_path / "taken").exists():
            raise EOFError("only one at a time")
        (tmp_path / "taken").touch()
        env = Counter()
        env.close = (tmp_path / "closed").touch
        return env

    with pytest.raises(RunError, match=r"(?s)worker 0 failed.*in make_env.*only one at a time"):
        VectorEnv(make_env, 2, EnvConfig(workers=1))
    assert (tmp_path / "closed").exists()


def test_a_simulators_own_process_ends_with_its_worker():
    def make_env():
        env = Counter()
        env.simulator = subprocess.Popen(["sleep", "60"])
        return env

    with VectorEnv(make_env, 1, EnvConfig()):
        (worker,) = multiprocessing.active_children()
        started = psutil.Process(worker.pid).children()
    _, left = psutil.wait_procs(started, timeout=5)
    assert len(started) == 1
    assert all(x.status() == psutil.STATUS_ZOMBIE for x in left)


def test_a_worker_takes_a_closure_and_is_told_its_renderer(tmp_path):
    def make_env():
        chosen = [os.environ[name] for name in ("MUJOCO_EGL_DEVICE_ID", "JAX_PLATFORMS")]
        env = Counter()
        env.close = lambda: (tmp_path / "closed").write_text(" ".join(chosen))
        return env

    VectorEnv(make_env, 1, EnvConfig(render_gpu=3)).close()
    assert (tmp_path / "closed").read_text() == "3 cpu"
