"""Training on a pure environment with discrete actions and episodes that terminate."""

import dataclasses
import json

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from run_checks import logged
from toys import SPEC, tiny_config

from ifactor_jax.envs.pure import PureEnv, PureOutcome
from ifactor_jax.learner.agent import make_agent
from ifactor_jax.recordings.loading import load_recording
from ifactor_jax.runtime import checkpoints
from ifactor_jax.runtime.run_folder import RunFolder
from ifactor_jax.runtime.training import train


@dataclasses.dataclass(frozen=True)
class Doors(PureEnv):
    """The picture shows which of three doors is safe. Every step pays 1, also a fatal one.

    So only the chance of going on tells the actions apart.
    """

    spec = dataclasses.replace(SPEC, action_size=3, can_terminate=True, discrete=True)

    def reset(self, key):
        return jax.random.randint(key, (), 0, 3), jnp.int32(0)

    def step(self, state, action, key):
        wrong, steps = action.argmax() != state[0], state[1] + 1
        door = jnp.where(wrong, -1, self.reset(key)[0])
        return (door, steps), PureOutcome(jnp.float32(1), wrong | (steps == 15), wrong)

    def observe(self, state):
        return {"image": jnp.full((8, 8, 3), 255 * (jnp.arange(3) == state[0]), jnp.uint8)}


def run(path, **settings):
    usual = {"model.open_loop": 2, "train.scan_length": 10, "train.replay_steps": 250}
    config, folder = tiny_config(**usual | settings), RunFolder(path)
    result = train(Doors(), config, folder)
    state = checkpoints.load(folder, make_agent(config, Doors.spec)).state
    return result, state, load_recording(path, 8).steps


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return run(tmp_path_factory.mktemp("unbroken"))


def test_the_fused_scan_takes_the_steps_and_updates_of_the_hosts_loop(unbroken, tmp_path):
    result, state, steps = run(tmp_path, **{"train.replay": "host"})
    assert json.loads((tmp_path / "config.json").read_text())["resolved"]["replay"] == "host"
    assert unbroken[0]["updates"] == result["updates"] == 110
    assert unbroken[0]["env_steps"] == result["env_steps"]
    chex.assert_trees_all_equal(unbroken[2], steps)
    chex.assert_trees_all_close(unbroken[1].world.params, state.world.params, atol=5e-3)


def test_a_resumed_run_equals_an_unbroken_one(unbroken, tmp_path):
    run(tmp_path, steps=250)
    _, state, steps = run(tmp_path)
    chex.assert_trees_all_equal(state, unbroken[1])
    assert steps.action.sum(-1).tolist() == (~steps.is_first).tolist()


def test_the_policy_learns_to_stay_alive(tmp_path):
    result, _, _ = run(tmp_path, steps=1600)
    returns = [value for _, value in logged(RunFolder(tmp_path), "train/return")]
    assert returns[0] < 2.5  # chance gives 1.5
    assert np.mean(result["eval_lengths"]) > 14
    assert result["eval_returns"] == result["eval_lengths"]
