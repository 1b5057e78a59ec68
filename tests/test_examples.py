import subprocess
import sys

import jax
import pytest

from examples import nnx_bridge, optax_loop


@pytest.mark.long
@pytest.mark.parametrize("example", [optax_loop, nnx_bridge])
def test_our_modules_learn_in_someone_elses_loop(example):
    loss, bounds = example.train(jax.random.key(0))
    assert loss[-10:].mean() < loss[0] / 5
    reward_relevant, _, action_controllable, action_uncontrollable = bounds[-30:].mean(0)
    assert reward_relevant > 0.5
    assert action_controllable > action_uncontrollable + 0.1


def test_the_modules_import_no_simulator_and_start_no_backend():
    code = """
import sys, ifactor_jax
assert "jax" not in sys.modules
import ifactor_jax.nets, ifactor_jax.objectives
assert not {"mujoco", "dm_control", "tensorboardX", "gymnasium"} & set(sys.modules)
ifactor_jax.load_policy, ifactor_jax.train, ifactor_jax.load_run
assert "mujoco" not in sys.modules
from jax._src import xla_bridge
assert not xla_bridge.backends_are_initialized()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
