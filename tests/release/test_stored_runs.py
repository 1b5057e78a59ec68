"""Runs that release 0.1.0 stored open whole, and today's code makes the same updates."""

import json
import shutil

import chex
import numpy as np
import pytest
from release import stored_runs
from release.pins import RELEASE, pinned
from release.stored_runs import RUNS, logged
from run_checks import newest

import ifactor_jax
from ifactor_jax.storage import RunFolder

pytestmark = pytest.mark.usefixtures("no_workers", "no_report")
TIERS = dict.fromkeys(("denoised_mdp", "offline", "tia"), pytest.mark.slow)
TIERS["cartpole"] = pytest.mark.long
EACH_RUN = [pytest.param(name, marks=TIERS.get(name, ())) for name in RUNS]


@pytest.fixture(autouse=True)
def no_analysis(monkeypatch):
    """tests/commands covers the analysis that ends an offline run."""
    monkeypatch.setattr("ifactor_jax.analysis.run.write_analysis", lambda *_: None)


@pytest.fixture(autouse=True)
def one_clip_for_tia(monkeypatch):
    """That release wrongly clipped its two models together. All else must still be the same."""
    monkeypatch.setattr("ifactor_jax.agents.tia._DISTRACTOR_PARAMETERS", "")


def assert_logs_agree(folder, expected):
    """Up to the rounding of another CPU. Rows may have gained entries."""
    for row, then in zip(logged(folder), expected, strict=True):
        assert {name: row[name] for name in then} == pytest.approx(then, rel=2e-3, abs=2e-5)


@pytest.mark.parametrize("name", EACH_RUN)
def test_three_updates_from_a_stored_config_give_the_same_metrics(name, tmp_path):
    stored = [f"--config={RELEASE / name}/config.json"]  # no default of SAC's has changed
    stored_runs.train(name, tmp_path, RELEASE, more=stored * (name != "sac"))
    assert_logs_agree(tmp_path, logged(RELEASE / name))
    assert sum(any(x.startswith("grad_norm/") for x in row) for row in logged(tmp_path)) == 3
    now, then = (json.loads((x / "config.json").read_text()) for x in (tmp_path, RELEASE / name))
    del then["resolved"]["scan_length"]  # no result depends on it
    assert then["resolved"].items() <= now["resolved"].items()


def test_a_real_agent_that_stops_and_resumes_equals_one_that_does_not(tmp_path):
    stored = f"--config={RELEASE}/foreground/config.json"  # its update is compiled already
    for name, steps in (("resumed", 40), ("resumed", 56), ("unbroken", 56)):
        stored_runs.train("foreground", tmp_path / name, RELEASE, more=[stored, f"--steps={steps}"])
    resumed, unbroken = (newest(RunFolder(tmp_path / x))[:2] for x in ("resumed", "unbroken"))
    chex.assert_trees_all_equal(resumed, unbroken)


@pytest.mark.parametrize("name", EACH_RUN)
def test_a_stored_run_resumes_as_it_would_have_in_its_release(name, tmp_path):
    folder = shutil.copytree(RELEASE / name, tmp_path / "run")
    stored_runs.train(name, folder, RELEASE, resume=True)
    assert_logs_agree(folder, pinned("resumed")[name])
    assert json.loads((folder / "result.json").read_text())["updates"] == 5


@pytest.mark.parametrize("name", [name for name in RUNS if name != "offline"])
def test_a_stored_policy_earns_the_same_returns(name, tmp_path):
    folder = shutil.copytree(RELEASE / name, tmp_path / "run")
    task = [stored_runs.TASK] if RUNS[name][0] == "gym" else []
    stored_runs.command("evaluate", f"--logdir={folder}", *task)
    now, then = (
        json.loads((x / "result.json").read_text()) for x in (folder / "evaluation", folder)
    )
    assert now["eval_returns"] == pytest.approx(then["eval_returns"], rel=1e-3)


def test_a_stored_offline_model_gives_the_same_latents():
    latents = ifactor_jax.encode_recordings(RELEASE / "offline", RELEASE / "episodes.npz")
    stored = np.load(RELEASE / "offline/latents.npz")
    for name in ("block_1", "block_2", "block_3", "block_4"):
        np.testing.assert_allclose(latents[name], stored[name], atol=1e-5)


def test_a_stored_group_model_encodes_acts_and_decodes_the_same():
    model = ifactor_jax.load_group_model(RELEASE / "groups")
    codes = model.encode(np.load(RELEASE / "transitions.npz")["observation"])
    np.testing.assert_allclose(codes, pinned("groups")["codes"], atol=1e-4)
    after = model.decode(model.act(codes, 0))
    np.testing.assert_allclose(after, pinned("groups")["after"], atol=1e-4)
