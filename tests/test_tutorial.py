import json
import re
import shlex
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from ifactor_jax.benchmarks import format_writers

from benchmarks import plants
from experiments import offline

DOCS = Path(__file__).parents[1] / "docs"
TEXT = (DOCS / "offline.md").read_text().split("\n## ")[1]
TINY = ["--preset=debug", "--updates=2", "--agent=dreamer", "--model.separator=none"]


@pytest.mark.long
def test_the_tutorial_runs_from_the_dataset_to_the_plot(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    format_writers.lerobot_v3(tmp_path / "my_robot")
    with mock.patch("ifactor_jax.analysis.run.write_analysis"):
        for command in re.findall(r"experiments\.offline (.*)", TEXT.replace("\\\n", "")):
            offline.main([*shlex.split(command), *TINY, "--held_out=0.3"])
    latents = np.load("runs/my_robot/latents.npz")
    assert np.bincount(latents["episode"]).tolist() == list(format_writers.LENGTHS)
    assert latents["held_out"].tolist() == [False] * 19 + [True] * 9
    exec(re.search(r"(?s)```python\n(.*?)```", TEXT)[1], names := {})
    assert names["predicted"].shape == names["joints"][names["ahead"]].shape == (3, 2)
    assert (tmp_path / "prediction.png").stat().st_size > 5000


def test_the_forecasting_tutorial_runs_from_the_csv_to_a_plan(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text = (DOCS / "forecasting.md").read_text()
    plants.main([*re.search(r"-m benchmarks\.plants (.*)", text)[1].split(), "--rows=2000"])
    flags = re.search(r"-m experiments\.offline (.*)", text)[1].split()
    offline.main([*flags, *TINY, "--frames=50", "--probe_steps=1"])
    printed, result = (
        capsys.readouterr().out,
        json.loads(Path("runs/tanks/result.json").read_text()),
    )
    assert re.search(r"action_pump +upper +raises +0 ", printed)
    forecast, (upper, lower) = result["forecast"], result["effects"]
    assert (forecast["horizons"][-1], forecast["sensors"][1]["name"]) == (50, "lower")
    assert forecast["model"][3] < forecast["persistence"][3] / 3
    # At half its flow, the pump holds a level of (u / 50)², whose slope is 0.04.
    assert [upper["size"], lower["size"]] == pytest.approx([0.04, 0.04], abs=0.012)
    assert Path("runs/tanks/analysis/index.html").read_text().count("data:image/png") >= 6

    exec("".join(re.findall(r"(?s)```python\n(.*?)```", text)), names := {})
    assert (names["low"] < names["future"].observation["lower"]).all()
    assert (names["future"].observation["lower"] < names["high"]).all()
    assert names["planned"].observation["lower"][-5:] == pytest.approx(1.5, abs=0.1)
