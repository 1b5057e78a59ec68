import json
import types

import numpy as np
import pytest

from experiments.groups import main
from ifactor_jax import load_group_model
from ifactor_jax.config import GroupsConfig
from ifactor_jax.errors import InputError
from ifactor_jax.groups import methods, summary
from ifactor_jax.groups.data import worlds
from ifactor_jax.groups.data.compression import Compression
from ifactor_jax.groups.training import Fit, Fitter

SCENES = np.random.default_rng(0).normal(size=(2, 5, 6))
DATA, LABELS, MATRICES, _ = worlds.product(
    [worlds.cyclic("a", 5), worlds.cyclic("b", 3)],
    lambda a, b: np.tanh(SCENES[0, a] + SCENES[1, b]),
)


@pytest.mark.long
def test_the_command_learns_a_users_factors_and_says_what_it_left_out(tmp_path, capsys):
    """Action 2 is never seen, and 5 moves both factors."""
    successors = DATA.after.reshape(15, 4)
    after = np.append(DATA.after, successors[successors[:, 0], 2])
    before = np.append(DATA.before, range(15))
    np.savez(
        tmp_path / "mine.npz",
        observation=DATA.table[before],
        action=np.append(np.array([0, 1, 3, 4])[DATA.action], [5] * 15),
        next_observation=DATA.table[after],
        factors=LABELS[before],
    )
    flags = [f"--data={tmp_path / 'mine.npz'}", f"--logdir={tmp_path / 'run'}", "--restarts=1"]
    main([*flags, "--steps=2000"])
    result = json.loads((tmp_path / "run" / "result.json").read_text())
    assert result["clusters"] == [[0, 1], [3, 4]] and result["edges"] == []
    assert result["attempts"][result["kept_attempt"]]["stage"] == "step 3, warm"
    assert result["metrics"]["independence"] > 0.98 and result["metrics"]["block_sap"] > 0.98
    assert result["rollouts"]["hit_rate"][-1] == 1 and not result["reliable"]
    said = capsys.readouterr().out
    assert "Action 2 is never seen" in said and "action 5, which seems to move two" in said
    assert len(list((tmp_path / "run").glob("*.png"))) == 4

    model = load_group_model(tmp_path / "run")
    predicted = model.decode(model.act(model.encode(DATA.table), 3))
    assert np.abs(predicted - DATA.table[successors[:, 2]]).max() < 0.2
    with pytest.raises(InputError, match="another steps"):
        main(flags)

    results = {"mine": {"gma_vae": [result]}}
    assert summary.table(results).splitlines()[2].count("1 of 1") == 2
    assert len(summary.by_method(results).axes[0].patches) == 2 * len(summary.METRICS)
    assert sum(len(x.get_xdata()) for x in summary.by_error(results).axes[0].lines[::2]) >= 3


@pytest.mark.parametrize(
    ("errors", "kept", "problems"),
    [
        ([0.05], 0, 0),
        ([0.9, 0.2, 0.01], 2, 0),
        ([0.9, 0.1, 0.2, 0.3], 1, 0),
        ([0.9, 0.3, 1, 1], 1, 1),
    ],
)
def test_step_3_starts_afresh_for_longer_until_its_error_is_low(
    errors, kept, problems, monkeypatch
):
    """Step 1 is perfect, and each attempt at step 3 is replaced by its error."""
    angles, asked = 2 * np.pi * LABELS / [5, 3], []
    codes = DATA.showing(np.stack([np.cos(angles), np.sin(angles)], -1).reshape(15, 4))

    def fit(stage, model, data, steps, warm=None):
        asked.append((stage, steps))
        own = np.full(4, [0, *errors][len(asked) - 1])
        return Fit(stage, model, None, codes, None, None, MATRICES, own, MATRICES, own)

    monkeypatch.setattr(methods, "warm_start", lambda *_: None)
    answer = methods.discover(GroupsConfig(steps=1000), DATA, types.SimpleNamespace(fit=fit))
    fresh = [("step 3", steps) for steps in (1000, 2000, 3000)]
    assert asked == [("step 1", 1000), ("step 3, warm", 500), *fresh][: 1 + len(errors)]
    assert (answer.fit.error, len(answer.problems)) == (errors[kept], problems)


@pytest.mark.long
def test_step_3_finds_the_blocks_from_scratch():
    answer = methods.discover(GroupsConfig(steps=2000, warm_start=False), compressed(), Fitter(0))
    assert answer.fit.stage == "step 3" and answer.fit.error < 0.1 and not answer.problems


@pytest.mark.long
@pytest.mark.parametrize(
    ("method", "predicted"), [("lsbd_vae", 4), ("quessard", 2), ("beta_vae", 0)]
)
def test_each_baseline_learns_the_scenes_and_some_actions(method, predicted):
    config, fitter = GroupsConfig(method=method, steps=500, restarts=1), Fitter(0)
    answer = methods.fit_baseline(config, compressed(), fitter, MATRICES)
    assert fitter.curves[-1]["loss/reconstruction"] < 0.1
    assert (answer.fit.errors < 0.25).sum() >= predicted


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--env=coil2", "Download the processed COIL-20"),
        ("--compare", "Download the processed COIL-20"),
        ("--data=x.npz --method=lsbd_vae", "needs the true matrices"),
        ("--data=x.npz --env=coil2", "--env is for the built-in worlds"),
    ],
)
def test_bad_flags_leave_nothing_behind(tmp_path, flags, message):
    with pytest.raises(InputError, match=message):
        main([*flags.split(), f"--logdir={tmp_path / 'run'}"])
    assert not (tmp_path / "run").exists()


def compressed():
    return DATA.showing(Compression.of(DATA.table).compress(DATA.table))
