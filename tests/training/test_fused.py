"""Training on a device environment with discrete actions and episodes that terminate."""

import json

import chex
import numpy as np
import pytest
from doors import Doors
from run_checks import logged
from toys import tiny_config

from ifactor_jax.agents import make_agent
from ifactor_jax.data.loading import load_episodes
from ifactor_jax.launch.online import train, train_seeds
from ifactor_jax.storage import RunFolder, checkpoints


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


@pytest.mark.long
def test_the_policy_learns_to_stay_alive(tmp_path, no_report):
    result, _, _ = run(tmp_path, steps=1600, agent="dreamer", **{"model.h_sizes": (32,)})
    returns = [value for _, value in logged(RunFolder(tmp_path), "train/return")]
    assert returns[0] < 2.5  # chance gives 1.5
    assert np.mean(result["eval_lengths"]) > 14
    assert result["eval_returns"] == result["eval_lengths"]
