import re
import shlex
from pathlib import Path
from unittest import mock

import format_writers
import numpy as np

from experiments import offline

PAGE = (Path(__file__).parents[1] / "docs" / "offline.md").read_text()
TEXT = PAGE.split("\n## ")[1]
TINY = ["--preset=debug", "--updates=2", "--agent=dreamer", "--model.separator=none"]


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
