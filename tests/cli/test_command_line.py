import shutil
from pathlib import Path

import pytest

from ifactor_jax.cli import Parser, parse_training, plan_runs, run_training
from ifactor_jax.config import preset
from ifactor_jax.config.presets import SECTIONS
from ifactor_jax.devices import machine
from ifactor_jax.errors import InputError
from ifactor_jax.storage import RunFolder, write_config


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def plan(*flags):
    return plan_runs(parse_training(Parser("test", ""), flags))


def parse(*flags):
    config, folders = plan(*flags)
    return config, folders[config.seed]


def begin(*flags):
    """Stores a run as its command would, with a checkpoint."""
    config, folder = parse(*flags)
    folder.path.mkdir(parents=True)
    write_config(folder.config, config, "cpu", {}, chosen=folder.chosen(config))
    (folder.checkpoints / "1").mkdir(parents=True)
    return config, folder


@pytest.mark.parametrize(("on_cpu", "name"), [(True, "small"), (False, "medium")])
def test_auto_follows_the_machine(on_cpu, name, tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "on_cpu", lambda: on_cpu)
    config, folder = parse("--task=a_b", "--seed=3")
    assert config == preset(name, {"task": "a_b", "seed": 3})
    assert folder.path == tmp_path / "runs" / "a_b" / f"{name}-seed3"


@pytest.mark.parametrize(
    ("on_cpu", "flags", "expected"),
    [
        (False, [], ("mjx", 64)),
        (False, ["--distractor=video", "--envs=256"], ("mjx", 256)),
        (True, [], ("dm_control", 4)),
        (False, ["--task=humanoid_walk"], ("dm_control", 8)),
        (False, ["--preset=medium"], ("dm_control", 8)),
        (False, ["--env.workers=2"], ("mjx", 64)),
        (False, ["--env.fast_render=false"], ("dm_control", 8)),
        (False, ["--env.backend=dm_control"], ("dm_control", 8)),
    ],
)
def test_an_accelerator_simulates_unless_it_cannot_or_is_told_otherwise(
    on_cpu, flags, expected, monkeypatch
):
    monkeypatch.setattr(machine, "on_cpu", lambda: on_cpu)
    for where in ([], ["--logdir=new"]):
        config, _ = parse("--task=cheetah_run", *flags, *where)
        assert (config.env.backend, config.envs) == expected


@pytest.mark.parametrize("flags", [[], ["--env.backend=dm_control"]])
def test_on_an_accelerator_the_plain_command_resumes_on_either_simulator(flags, monkeypatch):
    monkeypatch.setattr(machine, "on_cpu", lambda: False)
    config, folder = begin("--task=cheetah_run", *flags)
    again, same = parse("--task=cheetah_run")
    assert (again, same.path) == (config, folder.path)


def test_a_trial_on_the_host_does_not_take_the_place_of_a_run_on_mjx(monkeypatch):
    monkeypatch.setattr(machine, "on_cpu", lambda: False)
    _, folder = begin("--task=cheetah_run")
    begin("--task=cheetah_run", "--env.backend=dm_control")
    assert parse("--task=cheetah_run", "--env.timeout=600")[1].path == folder.path


def test_another_simulator_does_not_get_the_environments_of_a_run_that_never_began(tmp_path):
    write_config(
        tmp_path / "config.json",
        preset("small", {"task": "a_b", "env.backend": "mjx"}),
        "cpu",
        {},
        None,
    )
    assert parse(f"--logdir={tmp_path}")[0].envs == 64
    assert parse(f"--logdir={tmp_path}", "--task=a_b", "--env.backend=dm_control")[0].envs == 4


def test_other_suites_and_named_runs_stay_small_on_an_accelerator(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "on_cpu", lambda: False)
    flags = parse_training(Parser("test", ""), ["--task=CartPole-v1"], "gym")
    assert plan_runs(flags, "gym")[0].preset == "small"
    write_config(tmp_path / "config.json", preset("small", {"task": "a_b"}), "cpu", {}, None)
    assert parse(f"--logdir={tmp_path}")[0].preset == "small"


@pytest.mark.parametrize(("on_cpu", "name"), [(False, "small"), (True, "medium")])
def test_a_warm_start_has_the_sizes_of_its_weights(on_cpu, name, tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "on_cpu", lambda: on_cpu)
    write_config(tmp_path / "config.json", preset(name, {"task": "a_b"}), "cpu", {}, None)
    assert parse("--task=a_b", f"--init-from={tmp_path}")[0].preset == name


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_flags_beat_the_file_which_beats_the_preset(encoding, newline, tmp_path):
    text = 'preset = "paper"\ntask = "a_b"\nseed = 1\n[model]\nbetas = [2, 2, 0.25, 0.25]\n'
    (tmp_path / "my.toml").write_text(text, encoding, newline=newline)
    config, _ = parse("--config=my.toml", "--seed=2", "--steps=2e5", "--mi.lambdas=0.1,0")
    changes = {
        "seed": 2,
        "steps": 200_000,
        "mi.lambdas": (0.1, 0),
        "model.betas": (2, 2, 0.25, 0.25),
    }
    assert config == preset("paper", {"task": "a_b"} | changes)


@pytest.mark.parametrize("flag", ["--net.norm=false", "--model.embedding"])
def test_a_constant_has_no_flag_and_the_error_says_where_it_goes(flag, tmp_path):
    with pytest.raises(InputError, match=r"is a constant of the recipe.*--config=FILE"):
        parse("--task=a_b", flag)
    (tmp_path / "my.toml").write_text("net.norm = false\n[model]\nembedding = 7")
    config, _ = parse("--task=a_b", "--config=my.toml")
    assert (config.net.norm, config.model.embedding) == (False, 7)


def test_a_trial_in_the_default_folder_does_not_change_the_plain_command():
    _, folder = begin("--task=a_b", "--steps=5000", "--model.betas=9,9,9,9")
    config, same_folder = parse("--task=a_b")
    assert (config, same_folder.path) == (preset("small", {"task": "a_b"}), folder.path)
    with pytest.raises(InputError, match=r"model\.betas: stored 9,9,9,9"):
        folder.check_resumable(config)


@pytest.mark.parametrize("way", ["--task=a_b", "--logdir={}", "--config={}/config.json"])
def test_a_run_keeps_its_settings_when_the_defaults_change(way, monkeypatch):
    stored, folder = begin("--task=a_b")
    changes = {"model.embedding": 8, "model.separator": (), "policy.entropy": 1.0}
    monkeypatch.setitem(SECTIONS, "preset=small", changes)
    assert parse("--task=a_b", "--seed=1")[0].model.embedding == 8
    for _ in range(2):  # a resume stores it again
        assert parse(way.format(folder.path))[0] == stored
        write_config(folder.config, stored, "cpu", {}, chosen=folder.chosen(stored))


@pytest.mark.parametrize("release", ["0_1/foreground", "0_2/closed_gate"])
def test_a_released_run_in_the_default_folder_resumes_by_the_plain_command(release, capsys):
    stored = RunFolder(Path(__file__).parents[1] / "data" / f"release_{release}")
    theirs = stored.required_config()
    shutil.copytree(stored.path, theirs.default_folder)
    flags = parse_training(Parser("test", ""), [f"--task={theirs.task}", "--preset=debug"], "gym")
    config, folders = plan_runs(flags, "gym")
    folders[0].check_resumable(config)
    assert (config.model, config.steps) == (theirs.model, preset("debug").steps)
    assert "keeps its own env.image_size=8" in capsys.readouterr().err


def test_a_warm_start_takes_what_its_weights_need_and_nothing_else():
    flags = ("--model.blur=0", "--model.h_sizes=4,3,2,1", "--model.learning_rate=1")
    begin("--task=a_b", "--logdir=old", *flags)
    model = parse("--task=a_b", "--init-from=old", "--distractor=video")[0].model
    assert (model.blur, model.h_sizes) == (0, (4, 3, 2, 1))
    assert model.learning_rate == preset("small").model.learning_rate


def test_a_warm_start_resumes_after_its_source_is_deleted():
    begin("--task=a_b", "--logdir=old", "--model.separator=none")
    started, _ = begin("--task=a_b", "--init-from=old")
    shutil.rmtree("old")
    assert parse("--task=a_b", "--init-from=old")[0] == started
    assert started.model.separator == ()


def test_a_forgotten_keep_deletes_no_checkpoints():
    begin("--task=a_b", "--keep=0")
    assert parse("--task=a_b")[0].output.keep == 0
    assert parse("--task=a_b", "--keep=2")[0].output.keep == 2
    begin("--task=a_b", "--logdir=other")
    for folder in ([], ["--logdir=runs/a_b/small-seed0"]):
        assert parse("--config=other/config.json", *folder)[0].output.keep == 0


def test_flags_for_a_robot_override_what_they_imply_in_another_runs_config(tmp_path):
    write_config(tmp_path / "sim.json", preset("debug", {"task": "a_b"}), "cpu", {})
    config, _ = parse("--config=sim.json", "--in-process", "--recordings=logs")
    assert (config.envs, config.train.prefill) == (1, 0)


def test_a_stored_run_supplies_its_settings(tmp_path):
    stored = preset("debug", {"task": "a_b", "model.free_nats": 1 / 3})
    write_config(tmp_path / "config.json", stored, "cpu", {})
    assert parse("--logdir=.")[0] == parse("--config=config.json")[0] == stored
    config, folder = parse("--logdir=.", "--steps=9000")
    folder.check_resumable(config)
    config, folder = parse("--logdir=.", "--model.z_sizes=1,1,1,1")
    folder.check_resumable(config)  # nothing was saved yet
    (folder.checkpoints / "1").mkdir(parents=True)
    with pytest.raises(InputError, match=r"model\.z_sizes: stored 4,2,2,2, now 1,1,1,1"):
        folder.check_resumable(config)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.toml", b"[model]\nbeta = 1", r"a\.toml.*Did you mean model\.betas"),
        ("a.toml", b"seed = 1\nsteps 5", "line 2"),
        ("a.toml", b"seed = 1.5", "seed must be a whole number"),
        ("a.toml", "seed = 1\n# é".encode("latin-1"), "line 2, is not UTF-8"),
        ("a.toml", "seed = 1".encode("utf-16"), "line 1, is not UTF-8"),
        ("a.json", b"[1]", "must hold a table"),
        ("a.json", b'{"format_version": 99}', "format version 99"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        parse(f"--config={name}")


def test_a_folder_with_someone_elses_results_is_refused(tmp_path):
    (tmp_path / "checkpoints").mkdir()
    with pytest.raises(InputError, match="holds checkpoints but no config"):
        parse("--task=a_b", "--logdir=.")


def test_each_seed_has_its_own_folder_and_a_resume_needs_only_the_seeds(tmp_path):
    _, folders = plan("--task=a_b", "--preset=small", "--seeds=4,2")
    assert folders[2].path == parse("--task=a_b", "--preset=small", "--seed=2")[1].path
    config, folders = plan("--task=a_b", "--preset=debug", "--seeds=4,2", "--logdir=many")
    assert {seed: x.path for seed, x in folders.items()} == {
        4: tmp_path / "many/seed4",
        2: tmp_path / "many/seed2",
    }
    folders[2].path.mkdir(parents=True)
    write_config(folders[2].config, config, "cpu", {})
    assert plan("--seeds=4,2", "--logdir=many")[0] == config
    with pytest.raises(InputError, match="holds several runs"):
        plan("--logdir=many")
    with pytest.raises(InputError, match="holds one run"):
        plan("--seeds=4,2", "--logdir=many/seed2")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--seeds=1,1"], "different seeds"),
        (["--seeds=1,x"], "seed must be a whole number"),
        (["--seeds=1,2", "--seed=3"], "not both"),
        (["--hosts=2", "--host=0"], "need --coordinator"),
        (["--hosts=2", "--host=2", "--coordinator=localhost:1"], "--host=0 to N - 1"),
        (["--hosts=2", "--host=1", "--coordinator=localhost"], "ADDRESS:PORT"),
    ],
)
def test_bad_seeds_and_hosts_are_named(flags, message):
    with pytest.raises(InputError, match=message):
        run_training(Parser("test", ""), ["--task=a_b", *flags])
