import csv
import json

import numpy as np
import pytest
from ifactor_jax.benchmarks import durations
from PIL import Image

from experiments import grid, report
from ifactor_jax.comparison.aggregates import Aggregate, aggregate
from ifactor_jax.comparison.groups import find_runs, group_runs
from ifactor_jax.comparison.report import _returns_row
from ifactor_jax.config import preset
from ifactor_jax.errors import InputError, RunError
from ifactor_jax.storage import write_config

PLAIN = {"env.distractor": "none"}


def write_run(folder, final, name="small", **settings):
    folder.mkdir(parents=True)
    config = preset(name, {"task": "cheetah_run", "env.distractor": "video"} | settings)
    write_config(folder / "config.json", config, "cpu", {})
    rows = [{"env_steps": x, "eval/return": x / 10, "mi/1_reward_relevant": 0.1} for x in (10, 20)]
    (folder / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows) + '{"env')
    if final is not None:
        result = {"eval_return": final, "env_steps": config.steps}
        (folder / "result.json").write_text(json.dumps(result))


def test_the_steps_in_a_report_are_those_that_were_taken(tmp_path):
    write_run(tmp_path / "lowered", 500, steps=50_000)
    (tmp_path / "lowered/result.json").write_text('{"eval_return": 500, "env_steps": 200000}')
    write_run(tmp_path / "begun", None, task="walker_walk")
    report.main([str(tmp_path), f"--out={tmp_path / 'out'}"])
    rows = (tmp_path / "out/returns.md").read_text().splitlines()[2:]
    assert [row.split("|")[3].strip() for row in rows] == ["200,000", "20"]


def test_partial_episodes_are_named_and_count_in_no_mean(tmp_path):
    of_0_2 = {"eval_return": 210, "eval_returns": [200, 30, 400], "eval_diverged": 1}
    results = [
        {"eval_return": 100, "eval_diverged": 1, "eval_cut": 1, "eval_partial_returns": [1, 2]},
        {"eval_return": None, "eval_cut": 3, "eval_partial_returns": [1, 2, 3]},
        of_0_2 | {"eval_lengths": [1000, 80, 1000]},
        of_0_2 | {"eval_lengths": [500, 80, 1000]},  # either may be the one
    ]
    for seed, result in enumerate(results):
        write_run(tmp_path / str(seed), None, seed=seed)
        (tmp_path / str(seed) / "result.json").write_text(json.dumps(result))
    row = _returns_row(*group_runs(find_runs([tmp_path])))
    assert row["Mean return"] == "200.0"
    assert row["By seed"].replace(" partial left out", "") == "100 (2), none (3), 300 (1), none (1)"


def test_runs_are_grouped_by_all_but_their_seed(tmp_path):
    for seed, final in enumerate((100, 200, 600, None)):
        write_run(tmp_path / f"a/{seed}", final, seed=seed)
    write_run(tmp_path / "b", 50, agent="dreamer", envs=8)
    write_run(tmp_path / "c", 70, **{"mi.lambdas": (1, 1), "output.keep": 5})
    report.main([str(tmp_path), str(tmp_path / "b"), f"--out={tmp_path / 'out'}"])
    lines = (tmp_path / "out/returns.md").read_text().splitlines()[2:]
    assert [[cell.strip() for cell in line.split("|")[2:-1]] for line in lines] == [
        ["dreamer envs=8", "100,000", "50.0", "", "50"],
        # Each of the extremes is 1 in 27 of the resampled means, which is more than 2.5%.
        ["ifactor", "100,000", "300.0", "100.0 to 600.0", "100, 200, 600, unfinished"],
        ["ifactor mi.lambdas=1,1", "100,000", "70.0", "", "70"],
    ]
    with (tmp_path / "out/curves.csv").open() as file:
        assert list(csv.reader(file))[2] == [
            "cheetah_run-video",
            "dreamer envs=8",
            "0",
            "20",
            "2.0",
        ]
    assert (
        Image.open(tmp_path / "out/mi.png").width
        > 3 * Image.open(tmp_path / "out/curves.png").width
    )


def test_an_outside_agent_is_reported_and_not_imported(tmp_path, monkeypatch):
    (tmp_path / "outside.py").write_text("raise AssertionError('it was imported')")
    monkeypatch.syspath_prepend(tmp_path)
    for seed, final in enumerate((100, 300)):
        write_run(run := tmp_path / str(seed), final, seed=seed)
        stored = json.loads((run / "config.json").read_text())
        (run / "config.json").write_text(json.dumps(stored | {"agent": "outside:make"}))
    report.main([str(tmp_path), f"--out={tmp_path / 'out'}"])
    row = (tmp_path / "out/returns.md").read_text().splitlines()[2]
    assert [cell.strip() for cell in row.split("|")[2:5]] == ["outside:make", "100,000", "200.0"]


def test_no_runs_and_a_copied_run_are_refused(tmp_path):
    with pytest.raises(InputError, match="no run in"):
        report.main([str(tmp_path)])
    for name in "ab":
        write_run(tmp_path / name, 1)
    with pytest.raises(InputError, match="count twice"):
        report.main([str(tmp_path)])


@pytest.mark.parametrize(("backend", "suffix"), [("dm_control", ""), ("mjx", "-mjx")])
def test_scores_across_tasks_stand_beside_the_published_ones(backend, suffix, tmp_path):
    finals = {"cheetah_run": (0, 100, 200, 300), "walker_walk": (400, 500, 600, 1000)}
    for task, scores in finals.items():
        for seed, final in enumerate(scores):
            write_run(
                tmp_path / "runs" / f"{task}{seed}",
                final,
                task=task,
                seed=seed,
                **PLAIN | {"env.backend": backend},
            )
    report.main([str(tmp_path / "runs"), f"--out={tmp_path}", "--published"])
    rows = [
        [x.strip() for x in row.split("|")[1:-1]]
        for row in (tmp_path / "aggregates.md").read_text().splitlines()
    ]
    ours, theirs = (next(x for x in rows if x[0].startswith(y)) for y in ("ifactor", "DreamerV3"))
    assert ours[1:5] == ["100,000", "2", "387.5", "350.0"]
    low, high = map(float, ours[5].split(" to "))
    assert 200 <= low < 350 < high <= 650
    assert theirs[3:] == ["488.0", "488.0", ""]  # 337 and 639
    beside = " ".join((tmp_path / "published.md").read_text().split())
    assert f"| cheetah_run{suffix} | DreamerV3 | 100,000 | 337 | github.com/danijar/" in beside
    assert r"cheetah\_run" in (tmp_path / "returns.tex").read_text()
    assert all((tmp_path / f"{x}.pdf").read_bytes()[:4] == b"%PDF" for x in ("curves", "profiles"))


def test_a_label_names_a_setting_that_the_runs_of_another_task_lack(tmp_path):
    write_run(tmp_path / "gated", 1, **PLAIN)
    write_run(tmp_path / "ungated", 1, task="walker_walk", **PLAIN, **{"model.pixel_gate": False})
    gated, ungated = (x.label for x in group_runs(find_runs([tmp_path])))
    assert (gated, ungated) == ("ifactor", "ifactor model.separator=sensor_gate")


def test_an_aggregate_holds_the_runs_of_one_recipe_and_all_of_them(tmp_path):
    finals = {
        ("cheetah_run", "small"): 100,
        ("walker_walk", "small"): 200,
        ("hopper_hop", "small"): 600,
        ("cheetah_run", "paper"): 10,
        ("finger_spin", "paper"): 30,
        ("reacher_easy", "large"): 900,
    }
    for (task, name), final in finals.items():
        write_run(tmp_path / "runs" / task / name, final, name, task=task, steps=100_000, **PLAIN)
    found = aggregate(group_runs(find_runs([tmp_path / "runs"])), {})
    assert {one.label: one.mean() for one in found} == {
        "ifactor preset=paper": 20,
        "ifactor preset=small": 300,
    }


def test_a_folder_after_published_is_not_read_as_its_file(tmp_path):
    with pytest.raises(InputError, match="Put the runs first"):
        report.main(["--published", str(tmp_path)])


def test_a_profile_counts_every_task_alike():
    one = Aggregate("a", 1, {"x": [10, 30, 30, 30], "y": [20]})
    assert one.profile(np.array([0, 10, 20, 30])).tolist() == [1, 7 / 8, 3 / 8, 0]
    assert one.interval() is None


def test_a_tasks_name_stays_text_in_every_table(tmp_path):
    write_run(tmp_path / "run", 1, suite="gym", task="=SUM(1:2)|<b>_50%", **PLAIN)
    report.main([str(tmp_path / "run"), f"--out={tmp_path}"])
    assert "\n'=SUM(1:2)|<b>_50%," in (tmp_path / "returns.csv").read_text()
    assert r"=SUM(1:2)\|\<b\>\_50%" in (tmp_path / "returns.md").read_text()
    assert (
        r"\textbar{}\ensuremath{<}b\ensuremath{>}\_50\%" in (tmp_path / "returns.tex").read_text()
    )


def listed(capsys, *flags):
    grid.main([*flags, "--list"])
    return capsys.readouterr().out.splitlines()


def test_each_grid_has_its_documented_jobs():
    counts = {name: sum(map(len, make([]))) for name, make in grid.GRIDS.items()}
    assert counts == dict(dmc=252, robodesk=35, ablation=16, sac=30, probes=10, video=11, suite=20)


@pytest.mark.parametrize(("figure", "jobs"), [("ablation", 16), ("sac", 30), ("probes", 10)])
def test_shards_divide_a_grid(figure, jobs, capsys, tmp_path):
    parts = [listed(capsys, figure, f"--root={tmp_path}", f"--shard={i}/3") for i in range(3)]
    lines = [line for part in parts for line in part]
    assert len(set(lines)) == len(lines) == jobs


@pytest.mark.parametrize(("figure", "jobs"), [("video", 7), ("sac", 6)])
def test_given_seeds_replace_those_of_a_grid(figure, jobs, capsys, tmp_path):
    lines = listed(capsys, figure, f"--root={tmp_path}", "--seeds=7,9")
    assert len(set(lines)) == 2 * jobs
    assert [sum(f"--seed={seed}" in line for line in lines) for seed in (7, 9)] == [jobs, jobs]


def test_the_ablation_has_the_mi_terms_in_a_preset_that_lacks_them(capsys, tmp_path):
    lines = listed(capsys, "ablation", f"--root={tmp_path}", "--seeds=0", "--preset=small")
    weights = [line.split("--mi.lambdas=")[-1].split()[0] for line in lines]
    assert weights == ["0.1,0.1", "0,0"] * 2


def test_a_grid_passes_a_switch_and_a_file_to_its_trainings_but_not_to_sac(tmp_path, capsys):
    (tmp_path / "own.toml").write_text("model.free_nats = 2.0")
    given = [f"--config={tmp_path / 'own.toml'}", "--model.pixel_gate=false"]
    trained, *sacs = listed(capsys, "sac", f"--root={tmp_path}", "--seeds=0", *given)
    assert set(given) < set(trained.split())
    assert len(sacs) == 5 and not set(given) & set(" ".join(sacs).split())


def test_a_grid_skips_finished_runs_and_goes_on_after_a_failure(tmp_path, capsys, monkeypatch):
    flags, runs = ["video", f"--root={tmp_path}", "--preset=small"], tmp_path / "cheetah_run-video"
    write_run(runs / "ifactor-seed0", 5)
    write_run(runs / "ifactor-seed1", None, seed=1)
    assert len(listed(capsys, *flags)) == 10
    assert len(listed(capsys, *flags, "--steps=200000")) == 11
    with pytest.raises(InputError, match="has other --videos"):
        listed(capsys, *flags, f"--videos={tmp_path}")
    started = []

    def fail(arguments):
        started.append(arguments[0])
        raise RunError("a fault")

    monkeypatch.setattr("experiments.dmc.main", fail)
    monkeypatch.setattr(durations, "training_rate", lambda config: 100)
    for seed, steps in enumerate([100_000, 40_000]):
        rows = [{"env_steps": x, "updates": 1, "seconds": 900 + x / 20} for x in (2000, steps)]
        (runs / f"ifactor-seed{seed}/metrics.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with pytest.raises(RunError, match=r"ifactor-seed1.*pisac-seed0"):
        grid.main(flags)
    assert (len(started), started[0]) == (10, f"--logdir={runs / 'ifactor-seed1'}")
    # IFactor has 160,000 steps left at its logs' 20 a second, and the others 800,000 at 100.
    assert "will take about 4.4 hours" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--shard=3/3", "from 0 to N - 1"),
        ("--seed=1", "chooses seed"),
        ("--seeds=1,1", "different seeds"),
        ("--step=1", "--steps"),
        ("--lst", "mean --list"),
    ],
)
def test_bad_flags_of_a_grid_are_named(flag, message):
    with pytest.raises(InputError, match=message):
        grid.main(["dmc", flag])
