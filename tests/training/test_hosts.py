import json
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import chex
import pytest
from run_checks import contents, logged
from toys import Dot, counting_config

from ifactor_jax.launch.online import train
from ifactor_jax.storage import RunFolder

COMMAND = """
from ifactor_jax import registry
from ifactor_jax.cli import Parser, run_command, run_training
from ifactor_jax.envs import sources
from toys import COUNTING_AGENT, Dot

registry.register("agent", "counting", COUNTING_AGENT)
sources.environment = lambda config, task: Dot
run_command(lambda argv: run_training(Parser("dot", ""), argv))
"""
pytestmark = pytest.mark.usefixtures("counting_agent", "no_workers")


def run_hosts(*flags_of_each):
    with socket.create_server(("127.0.0.1", 0)) as free:
        meeting = [f"--coordinator=127.0.0.1:{free.getsockname()[1]}", "--hosts=2"]
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", COMMAND, *meeting, f"--host={host}", *flags],
            cwd=Path(__file__).parents[1],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for host, flags in enumerate(flags_of_each)
    ]
    try:
        return [(process.communicate(timeout=500)[0], process.returncode) for process in processes]
    finally:
        for process in processes:
            process.kill()


@pytest.mark.long
def test_two_hosts_make_the_updates_of_one_and_a_run_moves_between_them(tmp_path):
    def config_of(steps):
        """With one size of replay, runs of any length share their compiled train step."""
        return counting_config(steps=steps, **{"train.replay_steps": 100})

    alone, together = RunFolder(tmp_path / "alone"), RunFolder(tmp_path / "together")
    train(Dot, config_of(50), alone)
    shutil.copytree(alone.path, together.path)
    # Up to the end of the prefill the actions are the same for any number of hosts.
    train(Dot, config_of(100), alone)
    flags = [f"--logdir={together.path}", "--steps=100", "--train.overlap=on"]
    for output, status in run_hosts(flags, flags):
        assert status == 0, output
        assert "at 100 env steps" in output

    ((state, _, steps), counters), ((expected, _, expected_steps), expected_counters) = (
        contents(folder) for folder in (together, alone)
    )
    assert "on 2 hosts" in json.loads(together.config.read_text())["devices"][0]
    assert state.updates == 10
    chex.assert_trees_all_equal(steps, expected_steps)
    chex.assert_trees_all_close(state, expected, rtol=1e-3, atol=1e-4)
    assert counters | {"eval_returns": 0} == expected_counters | {"eval_returns": 0}
    assert logged(together, "train/return") == logged(alone, "train/return")
    assert train(Dot, config_of(120), together)["updates"] == 20  # on one device again


@pytest.mark.long
def test_hosts_with_different_settings_both_stop(tmp_path):
    flags = [f"--logdir={tmp_path / 'run'}", "--task=dot", "--preset=debug"]
    for output, status in run_hosts(flags, [*flags, "--seed=1"]):
        assert status == 2, output
        assert "different settings" in output
    assert not list(tmp_path.iterdir())
