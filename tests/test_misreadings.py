"""Input that is easy to misread gives the right result, or is named."""

import json
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from gymnasium import spaces

from ifactor_jax import InputError
from ifactor_jax.common.files import cache_folder
from ifactor_jax.comparison.groups import find_runs, group_runs
from ifactor_jax.config import Config, parse_all, preset
from ifactor_jax.devices.machine import _memory_limits
from ifactor_jax.envs.host.spaces import Observations
from ifactor_jax.objectives import kl_loss
from ifactor_jax.storage import RunFolder, write_config

LEVELS = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)


def test_numbers_are_not_cast_to_their_boxs_type():
    packed = Observations(spaces.Box(0, 9, (3,), np.uint8), 8).pack(np.array([0.25, -1, 300]))
    assert packed["vector"].tolist() == [0.25, -1, 300]


@pytest.mark.parametrize(("high", "frame"), [(1, LEVELS), (255, LEVELS / 255)])
def test_pixels_on_another_scale_than_their_box_are_refused(high, frame):
    observations = Observations(spaces.Box(0, high, (32, 32, 3)), 8)
    observations.pack(0 * frame)
    with pytest.raises(ValueError, match=r"observation has pixels from 0 to.*would be blank"):
        observations.pack(frame)


@pytest.mark.parametrize("frame", [LEVELS * 0.999, LEVELS / 127.5 - 1])
def test_colours_that_their_box_would_clip_are_refused(frame):
    with pytest.raises(ValueError, match="Colours would be lost"):
        Observations(spaces.Box(0, 1, (32, 32, 3)), 8).pack(frame)


@pytest.mark.parametrize(
    ("high", "frame", "warnings"),
    [(1, LEVELS[..., 0] / 100, 1), (255, LEVELS, 0), (255, LEVELS % 2, 0), (1, LEVELS / 255, 0)],
)
def test_pixels_that_are_clipped_to_their_box_are_named_once(high, frame, warnings, capsys):
    observations = Observations(spaces.Box(0, high, frame.shape), 8)
    for one in (0 * frame, frame, frame):
        observations.pack(one)
    assert capsys.readouterr().err.count("observation has pixels from 0 to") == warnings


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("g=5,", {"g": 5}),
        ("g=5 n=2", {"g": 5, "n": 2}),
        ("slippery=FALSE", {"slippery": False}),
        ("name=a b, size=(1, 2)", {"name": "a b", "size": [1, 2]}),
    ],
)
def test_keyword_arguments_as_people_type_them(text, meant):
    assert json.loads(parse_all(Config(), {"gym.kwargs": text})["gym.kwargs"]) == meant


def test_a_report_passes_over_other_tools_and_doubts_lambdas(tmp_path, capsys):
    for seed in range(3):
        (tmp_path / str(seed)).mkdir()
        config = preset("debug", {"suite": "gym", "task": "python:lambda", "seed": seed})
        write_config(tmp_path / str(seed) / "config.json", config, "cpu", {})
    (tmp_path / "2/config.json").write_text('{"algo": "ppo"}')
    (tmp_path / "2/checkpoints/100").mkdir(parents=True)
    (group,) = group_runs(find_runs([tmp_path]))
    assert len(group.runs) == 2
    assert "2 runs whose environments were lambdas" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("group", "limited"),
    [
        ("0::/", "memory.max"),
        ("0::/slurm/job_1/step_0", "slurm/job_1/memory.max"),
        ("4:cpu,memory:/docker/a", "memory/memory.limit_in_bytes"),
    ],
)
def test_a_memory_limit_is_found_at_any_level_of_either_cgroup(group, limited, tmp_path):
    for name, text in (("proc/self/cgroup", group), (f"sys/fs/cgroup/{limited}", "4096")):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text + "\n")
    assert set(_memory_limits(tmp_path)) == {4096}


def test_an_address_is_no_run_folder_and_a_cache_needs_a_home(monkeypatch):
    with pytest.raises(InputError, match="is an address"):
        RunFolder("gs://bucket/run")
    monkeypatch.delenv("XDG_CACHE_HOME")
    no_home = mock.patch.object(Path, "home", side_effect=RuntimeError)
    with no_home, pytest.raises(InputError, match="Set XDG_CACHE_HOME"):
        cache_folder()


def test_a_file_of_data_is_no_run_and_no_error(tmp_path):
    (tmp_path / "episodes.npz").touch()
    assert RunFolder(tmp_path / "episodes.npz").stored_config() is None


def test_free_nats_over_no_block_change_nothing():
    assert kl_loss(np.array([[1.0], [2.0]]), (1.0, 0.5), floored=0, free_nats=3.0) == 2
