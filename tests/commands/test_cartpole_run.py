import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from release.stored_runs import recorded

from experiments import analyze, dmc, evaluate
from ifactor_jax.errors import InputError

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A stored run. tests/release trains the same one with this command, and evaluates it."""
    folder = tmp_path_factory.mktemp("cartpole") / "run"
    return shutil.copytree(recorded("0_1") / "cartpole", folder)


def read(path):
    return json.loads(path.read_text())


def test_the_saved_policy_plays_the_same_episodes_and_draws_its_predictions(run):
    evaluate.main([f"--logdir={run}"])
    result, replayed = read(run / "result.json"), read(run / "evaluation/result.json")
    assert read(run / "config.json")["resolved"]["fused"]
    assert replayed["eval_lengths"] == result["eval_lengths"]
    np.testing.assert_allclose(replayed["eval_returns"], result["eval_returns"], 1e-5)
    strip = np.asarray(Image.open(run / "evaluation/open_loop.png"))
    assert strip.shape == (2 * 8, 8 * 8, 3)
    assert (strip[:8] != strip[8:]).any()


@pytest.mark.long
def test_the_analysis_scores_every_factor_and_embeds_its_animations(run):
    analyze.main([f"--logdir={run}"])
    r2 = read(run / "analysis/result.json")["r2"]
    assert set(r2) == {"cart", "pole", "speeds", "light", "distractor"}
    assert list(r2["light"]) == ["1", "2", "3", "4", "1,2", "3,4"]
    assert Image.open(run / "analysis/open_loop.gif").n_frames > 5
    assert (run / "analysis/index.html").read_text("utf-8").count("data:image/gif") == 2


@pytest.mark.long
def test_the_example_in_the_docs_runs(run):
    section = (DOCS / "api.md").read_text().partition("## The analysis")[2]
    (code,) = re.findall(r"```python\n(.*?)```", section, re.S)
    code = code.replace('"runs/cartpole/small-seed0"', "RUN").replace("=250", "=4")
    exec(code, names := {"RUN": run})
    assert names["frames"].shape == (24, 8, 8, 3)
    starts = [names[f"{side}_episodes"].factors["cart"][0] for side in ("fit", "test")]
    assert starts[0] != starts[1]


def test_another_command_does_not_take_over_the_run(run):
    with pytest.raises(InputError, match=r"belongs to experiments\.cartpole, not dmc"):
        dmc.main(["--task=cheetah_run", f"--logdir={run}"])
