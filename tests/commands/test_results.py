"""No command replaces a result, and none hides that its output was lost."""

import errno
import io
import json
import os
import shutil
import sys

import numpy as np
import pytest
from release.stored_runs import recorded

from experiments import evaluate, groups, offline, synthetic
from ifactor_jax.cli import Parser, run_command
from ifactor_jax.common.checksums import checksum
from ifactor_jax.config import GroupsConfig, SyntheticConfig, preset
from ifactor_jax.data.loading import load_episodes
from ifactor_jax.errors import InputError
from ifactor_jax.storage import write_config
from ifactor_jax.storage.results import write_result


@pytest.mark.parametrize(
    ("settings", "flags", "name"),
    [
        ({}, ["--episodes=3", "--footage=held_out"], "evaluation"),
        ({}, ["--footage=training"], "evaluation-training"),
        ({"eval.footage": "training"}, ["--footage=held_out"], "evaluation-held_out"),
        ({}, ["--videos=some/cars"], "evaluation-videos-cars"),
        ({}, ["--distractor=video_rgb", "--footage=training"], "evaluation-video_rgb-training"),
        ({}, ["--distractor=dcs_easy", "--env.dynamic"], "evaluation-dcs_easy-dynamic"),
        (
            {"suite": "cartpole", "task": "cartpole", "env.distractor": "none"},
            ["--cartpole.eval_range=1.5"],
            "evaluation-range-1.5",
        ),
    ],
)
def test_each_condition_of_an_evaluation_has_its_own_folder(
    settings, flags, name, tmp_path, monkeypatch
):
    def stop(source, config, folder, out, number):
        raise StopIteration(out.name)

    config = preset("debug", {"task": "cheetah_run", "env.distractor": "video"} | settings)
    write_config(tmp_path / "config.json", config, "cpu", {})
    monkeypatch.setattr("ifactor_jax.envs.sources.environment", lambda *_, **__: None)
    monkeypatch.setattr("ifactor_jax.cli.evaluation.evaluate_run", stop)
    with pytest.raises(StopIteration, match=f"^{name}$"):
        evaluate.main([f"--logdir={tmp_path}", *flags])


def test_another_result_moves_the_earlier_one_aside_with_its_figures(tmp_path):
    for score in (1, 1, 2, 3):
        write_result(tmp_path, {"score": score, "sizes": (1, 2)})
        (tmp_path / "video.gif").write_text(str(score))
    assert len(list(tmp_path.rglob("result.json"))) == 3
    for score, place in enumerate(("earlier/1", "earlier/2", "."), 1):
        assert json.loads((tmp_path / place / "result.json").read_text())["score"] == score
        assert (tmp_path / place / "video.gif").read_text() == str(score)


def stamps(folder):
    return {x.name: x.stat().st_mtime_ns for x in folder.glob("*.json*")}


def test_a_finished_offline_run_is_left_as_it_is(tmp_path, monkeypatch):
    folder = shutil.copytree(recorded("0_2") / "offline", tmp_path / "run")
    for name in ("run.export_latents", "run.write_analysis", "saved_run.with_data"):
        monkeypatch.setattr(f"ifactor_jax.analysis.{name}", lambda *_: None)
    data = recorded("0_2") / "episodes.npz"
    flags, before = [f"--logdir={folder}", f"--data={data}"], stamps(folder)
    offline.main([*flags, "--updates=1"])
    shutil.rmtree(folder / "checkpoints")
    with pytest.raises(InputError, match="its checkpoints are missing"):
        offline.main(flags)
    assert stamps(folder) == before


def test_a_finished_study_is_told_again_and_not_trained_again(tmp_path, capsys):
    result = {"attempts": [], "clusters": [], "notes": ["as it was"], "problems": []}
    write_config(tmp_path / "config.json", GroupsConfig(), "cpu", {})
    write_result(tmp_path, result)
    before = stamps(tmp_path)
    groups.main([f"--logdir={tmp_path}"])
    assert "as it was" in capsys.readouterr().out and stamps(tmp_path) == before


def test_a_finished_study_does_not_pass_for_that_of_other_data(tmp_path, capsys):
    data, zeros, folder = tmp_path / "data.npz", np.zeros((2, 3, 1)), tmp_path / "run"
    np.savez(data, observation=zeros, action=zeros, reward=zeros[..., 0])
    dataset = load_episodes(data)
    result = {"method": "tdrl", "mi": [0.25], "data_checksum": checksum(dataset.steps)}
    write_result(folder, result)
    write_config(folder / "config.json", SyntheticConfig(data=str(data)), "cpu", {})
    synthetic.main(flags := [f"--logdir={folder}", f"--data={data}"])
    assert "in nats: 0.25" in capsys.readouterr().out
    np.savez(data, observation=zeros, action=zeros, reward=zeros[..., 0] + 1)
    with pytest.raises(InputError, match="results from other data"):
        synthetic.main(flags)


class Failing(io.RawIOBase):
    def __init__(self, number):
        self.number = number

    def writable(self):
        return True

    def write(self, data):
        if number := self.number:
            self.number = 0
            raise OSError(number, os.strerror(number))
        return len(data)


@pytest.mark.parametrize("argv", [[], ["--help"]])
@pytest.mark.parametrize(("number", "status"), [(errno.ENOSPC, 1), (errno.EPIPE, 141), (None, 1)])
def test_a_command_whose_output_is_lost_does_its_work_and_fails(
    argv, number, status, monkeypatch, capsys
):
    def main(argv):
        Parser("test", "").parse(argv)
        print("a result")
        done.append(True)

    done = []
    monkeypatch.setattr(sys, "stderr", sys.stderr)
    monkeypatch.setattr(sys, "stdout", number and io.TextIOWrapper(Failing(number)))
    with pytest.raises(SystemExit, match=f"^{status}$"):
        run_command(main, argv)
    assert done or argv
    assert ("stdout could not be written" in capsys.readouterr().err) == (status == 1)
