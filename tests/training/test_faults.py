"""Signals and a full disk, on real processes."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import chex
import psutil
import pytest
from run_checks import OFTEN, contents, logged, newest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toys import Dot, counting_config

from ifactor_jax.errors import InputError
from ifactor_jax.launch.online import train
from ifactor_jax.storage import RunFolder

TESTS = Path(__file__).parents[1]
KILLS = 2  # benchmarks.soak makes a hundred
LONG = OFTEN | {"steps": 10**6}
pytestmark = pytest.mark.usefixtures("counting_agent", "no_workers")


@pytest.fixture
def start():
    started = []

    def start(folder, settings, fault=""):
        command = [sys.executable, TESTS / "toy_run.py", folder.path, json.dumps(settings), fault]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        ours = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
        started.append(subprocess.Popen(command, **pipes, start_new_session=True))
        signal.signal(signal.SIGHUP, ours)
        return started[-1]

    yield start
    for process in started:
        process.kill()


def wait_until(process, condition):
    deadline = time.monotonic() + 600
    while not condition():
        assert process.poll() is None, process.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.003)


def finish(process, children=()):
    """The output, once the process and all its `children` are gone."""
    output, _ = process.communicate(timeout=120)
    _, left = psutil.wait_procs(children, timeout=30)
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in left)
    return output


def shared_memory(children):
    """The names of the blocks that those processes have mapped."""
    return {x.path for child in children for x in child.memory_maps() if "/psm_" in x.path}


@pytest.mark.long
def test_a_run_that_is_killed_at_random_equals_an_unbroken_one(start, tmp_path):
    settings, generator = OFTEN | {"steps": 1500 * KILLS}, random.Random(0)
    folder, unbroken = RunFolder(tmp_path / "killed"), RunFolder(tmp_path / "unbroken")
    train(Dot, counting_config(**settings), unbroken)
    for kill in range(KILLS):
        before = newest(folder)
        process, number = start(folder, settings), before.number if before else 0
        wait_until(process, (folder.checkpoints / str(number + 1)).exists)
        children = psutil.Process(process.pid).children(recursive=True)
        if kill % 2:
            time.sleep(generator.uniform(0, 0.3))
        else:  # inside a save
            wait_until(process, lambda: any(folder.checkpoints.glob("*tmp*")))
            time.sleep(generator.uniform(0, 0.05))
        process.kill()
        output = finish(process, children)
        assert "Warning" not in output
        assert not before or f"resuming at {before.progress.env_steps:,} env" in output
    train(Dot, counting_config(**settings), folder)

    (arrays, counters), (expected_arrays, expected_counters) = contents(folder), contents(unbroken)
    chex.assert_trees_all_equal(arrays, expected_arrays)
    assert counters == expected_counters
    board = EventAccumulator(str(folder.path)).Reload()
    for name in ("loss/image", "train/return", "eval/return"):
        assert logged(folder, name) == logged(unbroken, name)
        assert [x.step for x in board.Scalars(name)] == [step for step, _ in logged(folder, name)]
    assert not [*folder.path.rglob("*.partial"), *folder.checkpoints.glob("*.*")]


@pytest.mark.parametrize(
    ("number", "fault"),
    [(signal.SIGINT, ""), pytest.param(signal.SIGTERM, "stuck", marks=pytest.mark.long)],
)
def test_a_signal_to_the_group_saves_and_leaves_nothing_behind(number, fault, start, tmp_path):
    folder = RunFolder(tmp_path)
    process = start(folder, LONG | {"output.save_every": 10**6, "eval.every": 10**6}, fault)
    wait_until(process, (tmp_path / "stuck").exists if fault else lambda: len(folder.logged()) > 9)
    with pytest.raises(InputError, match="Another process"):
        train(Dot, counting_config(**LONG), folder)
    children, reached = psutil.Process(process.pid).children(), folder.logged()[-1]["env_steps"]
    if sys.platform == "linux":
        assert {Path(name).exists() for name in shared_memory(children)} == {False}
    os.killpg(process.pid, number)
    if number == signal.SIGTERM:  # a launcher passes on the one that it received
        time.sleep(0.5)
        process.terminate()
    output = finish(process, children)
    assert process.returncode == 128 + number, output
    assert "Traceback" not in output
    assert newest(folder).progress.env_steps >= reached > 0


def test_a_hang_up_saves_though_nothing_reads_the_output_any_more(start, tmp_path):
    folder = RunFolder(tmp_path)
    process = start(folder, LONG | {"output.save_every": 10**6, "eval.every": 10**6})
    wait_until(process, lambda: len(folder.logged()) > 9)
    process.stdout.close()  # as tee does when it ends
    os.killpg(process.pid, signal.SIGHUP)
    assert process.wait(120) == 128 + signal.SIGHUP
    assert folder.has_checkpoint()


@pytest.mark.long
def test_a_stuck_worker_dies_with_its_killed_parent(start, tmp_path):
    process = start(RunFolder(tmp_path), OFTEN | {"train.prefill": 1000}, "stuck")
    wait_until(process, (tmp_path / "stuck").exists)
    children = psutil.Process(process.pid).children()
    process.kill()
    finish(process, children)
    assert len(children) >= 2


def test_a_full_disk_stops_the_run_and_leaves_the_checkpoint_whole(start, tmp_path):
    folder, idle = RunFolder(tmp_path), OFTEN | {"train.prefill": 1000}
    train(Dot, counting_config(**idle), folder)
    before = contents(folder)
    output = finish(process := start(folder, idle | {"steps": 410}, "full"))
    assert process.returncode == 1, output
    assert "Cannot save a checkpoint" in output
    chex.assert_trees_all_equal(contents(folder)[0], before[0])
    assert train(Dot, counting_config(**idle | {"steps": 420}), folder)["env_steps"] == 420
