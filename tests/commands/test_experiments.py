import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from experiments import evaluate
from ifactor_jax import __main__

ROOT = Path(__file__).parents[2]
DEBUG = ("experiments.dmc", "--task=cheetah_run", "--preset=debug", "--env.workers=1")
BRIEF = ("--steps=600", "--env.episode_steps=48", "--train.precision=float32")


def run(*args, status=0, **variables):
    """The output of `python -m ARGS`, in a process of its own."""
    usual = {k: v for k, v in os.environ.items() if k not in ("MUJOCO_GL", "PYOPENGL_PLATFORM")}
    ended = subprocess.run(
        [sys.executable, "-m", *args],
        cwd=ROOT,
        env=usual | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    assert ended.returncode == status, ended.stdout
    assert "Traceback" not in ended.stdout
    return ended.stdout


def read(path):
    return json.loads(path.read_text())


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dmc") / "run één"
    return folder, run(*DEBUG, *BRIEF, f"--logdir={folder}")


def test_a_run_says_what_it_is_and_writes_its_folder(trained):
    folder, output = trained
    names = ["preset", "device", "precision", "MI weights", "renderer", "parameters", "replay"]
    assert [line[:12].strip() for line in output.splitlines()[:7]] == names
    result, config = read(folder / "result.json"), read(folder / "config.json")
    assert (result["env_steps"], result["updates"]) == (600, 8)
    assert result["eval_return"] == np.mean(result["eval_returns"])
    assert (config["format_version"], config["task"]) == (3, "cheetah_run")
    assert config["versions"]["mujoco"][0].isdigit()


def test_tensorboard_has_the_logged_scalars_pictures_and_video(trained):
    folder, _ = trained
    rows = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    board = EventAccumulator(str(folder)).Reload()
    for name in (
        "loss/image",
        "kl/block_4",
        "mi/4_action_uncontrollable",
        "eval/return",
        "train/return",
    ):
        expected = [(row["env_steps"], row[name]) for row in rows if name in row]
        np.testing.assert_allclose([(x.step, x.value) for x in board.Scalars(name)], expected, 1e-6)
    assert set(board.Tags()["images"]) == {"eval/video", "model/open_loop", "model/reconstruction"}
    assert Image.open(io.BytesIO(board.Images("eval/video")[-1].encoded_image_string)).n_frames > 10


def test_evaluate_replays_the_saved_policy_on_another_device_count(trained, no_workers, no_report):
    folder, _ = trained
    evaluate.main([f"--logdir={folder}"])  # it trained with one device, and the tests have two
    replayed, final = read(folder / "evaluation/result.json"), read(folder / "result.json")
    np.testing.assert_allclose(replayed["eval_returns"], final["eval_returns"], atol=1e-3)
    assert Image.open(folder / "evaluation/video.gif").size == (64, 64)


def test_evaluate_plays_the_policy_under_another_distractor(trained, no_workers, no_report):
    folder, _ = trained
    evaluate.main([f"--logdir={folder}", "--distractor=video_rgb"])
    replayed, final = (read(folder / x / "result.json") for x in ("evaluation-video_rgb", "."))
    assert replayed["footage"] == "held_out"
    assert replayed["eval_returns"] != pytest.approx(final["eval_returns"], abs=1e-6)
    assert read(folder / "config.json")["env"]["distractor"] == "none"


@pytest.fixture
def refusal(monkeypatch, capsys):
    """The message with which `ifactor ARGS` exits with status 2, in this process."""

    def refusal(*args):
        monkeypatch.setattr(sys, "argv", ["ifactor", *args])
        with pytest.raises(SystemExit, match="2"):
            __main__.main()
        return capsys.readouterr().err

    return refusal


def test_another_model_is_refused_and_the_run_is_untouched(trained, refusal):
    folder, _ = trained
    before = (folder / "config.json").read_text()
    output = refusal("dmc", *DEBUG[1:], f"--logdir={folder}", "--model.z_sizes=1,1,1,1")
    assert "model.z_sizes: stored 4,2,2,2, now 1,1,1,1" in output
    assert (folder / "config.json").read_text() == before


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--task=cheeta_run"], "Did you mean cheetah_run?"),
        (["--envs=0"], "envs must be at least 1"),
        (["--stepz=5"], "Did you mean --steps?"),
        (["--steps=1e9", "--train.replay_steps=1e9"], "Lower --train.replay_steps"),
    ],
)
def test_bad_input_is_named_before_anything_is_written(flags, message, refusal, tmp_path):
    flags = [*DEBUG[1:], f"--logdir={tmp_path / 'run'}", "--env.workers=1", *flags]
    assert message in refusal("dmc", *flags)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="EGL is Linux's default")
def test_a_renderer_that_cannot_start_is_named(tmp_path):
    no_driver = {"__EGL_VENDOR_LIBRARY_FILENAMES": "missing.json"}
    output = run(*DEBUG, f"--logdir={tmp_path / 'run'}", status=2, **no_driver)
    assert "apt-get install libegl1" in output
    assert not list(tmp_path.iterdir())


def test_evaluate_needs_a_run(refusal, tmp_path):
    assert "not a run folder" in refusal("evaluate", f"--logdir={tmp_path}")


def test_the_installed_command_lists_the_settings_without_importing_jax(refusal):
    output = run("ifactor_jax", "dmc", "--help", PYTHONPROFILEIMPORTTIME="1")
    assert "--model.separator" in output
    assert "--model.embedding" not in output
    assert "| ifactor_jax.cli" in output
    assert " jax\n" not in output
    assert "Did you mean evaluate?" in refusal("evalute")
