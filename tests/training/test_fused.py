"""Training on a device environment with discrete actions and episodes that terminate."""

import dataclasses
import json

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from run_checks import logged
from toys import SPEC, tiny_config

from ifactor_jax.agents import make_agent
from ifactor_jax.data.loading import load_episodes
from ifactor_jax.envs.device.base import DeviceEnv, StepResult, batched
from ifactor_jax.storage import RunFolder, checkpoints
from ifactor_jax.training.online import train, train_seeds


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


def configured(**settings):
    usual = {
        "agent": "counting",
        "model.open_loop": 2,
        "train.scan_length": 10,
        "train.replay_steps": 250,
    }
    return tiny_config(**usual | settings)


def stored(path, config):
    state = checkpoints.load(RunFolder(path), make_agent(config, Doors.spec)).state
    return state, load_episodes(path, 8).steps


def run(path, **settings):
    config = configured(**settings)
    return train(Doors(), config, RunFolder(path)), *stored(path, config)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, counting_agent):
    return run(tmp_path_factory.mktemp("unbroken"))


def test_the_fused_scan_takes_the_steps_and_updates_of_the_host_driver(unbroken, tmp_path):
    result, state, steps = run(tmp_path, **{"train.replay": "host"})
    assert json.loads((tmp_path / "config.json").read_text())["resolved"]["replay"] == "host"
    assert unbroken[0]["updates"] == result["updates"] == 110
    assert unbroken[0]["env_steps"] == result["env_steps"]
    chex.assert_trees_all_equal(unbroken[2], steps)
    chex.assert_trees_all_close(unbroken[1], state, atol=1e-5)


@pytest.mark.parametrize("settings", [{"train.devices": 2}, {"train.overlap": "on"}])
def test_two_devices_or_evaluating_meanwhile_change_nothing(settings, unbroken, tmp_path):
    result, state, steps = run(tmp_path, **settings)
    assert json.loads((tmp_path / "config.json").read_text())["resolved"]["fused"]
    assert result["eval_returns"] == unbroken[0]["eval_returns"]
    chex.assert_trees_all_equal(unbroken[2], steps)
    chex.assert_trees_all_close(unbroken[1], state, atol=1e-5)


def test_a_seed_among_others_is_the_run_that_it_is_alone(unbroken, tmp_path):
    config = configured()
    train_seeds(
        Doors(), config, {seed: RunFolder(tmp_path / str(seed)) for seed in (7, config.seed)}
    )
    assert json.loads((tmp_path / "7/config.json").read_text())["resolved"]["fused"]
    state, steps = stored(tmp_path / str(config.seed), config)
    chex.assert_trees_all_equal(unbroken[2], steps)
    chex.assert_trees_all_close(unbroken[1], state, atol=1e-5)
    assert not np.array_equal(stored(tmp_path / "7", config)[1].action, steps.action)


def test_a_resumed_run_equals_an_unbroken_one(unbroken, tmp_path):
    run(tmp_path, steps=250)
    _, state, steps = run(tmp_path)
    chex.assert_trees_all_equal(state, unbroken[1])
    assert steps.action.sum(-1).tolist() == (~steps.is_first).tolist()


@pytest.mark.slow
def test_the_policy_learns_to_stay_alive(tmp_path, no_report):
    result, _, _ = run(tmp_path, steps=1600, agent="dreamer", **{"model.h_sizes": (32,)})
    returns = [value for _, value in logged(RunFolder(tmp_path), "train/return")]
    assert returns[0] < 2.5  # chance gives 1.5
    assert np.mean(result["eval_lengths"]) > 14
    assert result["eval_returns"] == result["eval_lengths"]
