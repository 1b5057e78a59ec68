import dataclasses
import json

import pytest

from ifactor_jax.cli import Parser, parse_training, plan_runs, run_training
from ifactor_jax.config import Config, preset
from ifactor_jax.devices import machine
from ifactor_jax.errors import InputError
from ifactor_jax.records import image_spec
from ifactor_jax.storage import write_config


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def plan(*flags):
    return plan_runs(parse_training(Parser("test", ""), flags))


def parse(*flags):
    config, folders = plan(*flags)
    return config, folders[config.seed]


@pytest.mark.parametrize(
    ("on_cpu", "stored_format", "name"),
    [(True, None, "small"), (False, None, "medium"), (False, 1, "large"), (True, 1, "small")],
)
def test_auto_follows_the_machine_unless_the_command_began_a_large_run(
    on_cpu, stored_format, name, tmp_path, monkeypatch
):
    monkeypatch.setattr(machine, "on_cpu", lambda: on_cpu)
    if stored_format:
        (large := tmp_path / "runs/a_b/large-seed3").mkdir(parents=True)
        write_config(large / "config.json", preset("large", {"task": "a_b"}), "gpu", {}, None)
        table = json.loads((large / "config.json").read_text())
        (large / "config.json").write_text(json.dumps(table | {"first_format_version": 1}))
    config, folder = parse("--task=a_b", "--seed=3")
    assert config == preset(name, {"task": "a_b", "seed": 3})
    assert folder.path == tmp_path / "runs" / "a_b" / f"{name}-seed3"


def test_other_suites_and_named_runs_stay_small_on_an_accelerator(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "on_cpu", lambda: False)
    flags = parse_training(Parser("test", ""), ["--task=CartPole-v1"], "gym")
    assert plan_runs(flags, "gym")[0].preset == "small"
    write_config(tmp_path / "config.json", preset("small", {"task": "a_b"}), "cpu", {}, None)
    assert parse(f"--logdir={tmp_path}")[0].preset == "small"


def test_an_accelerator_takes_flags_that_large_would_refuse(monkeypatch):
    monkeypatch.setattr(machine, "on_cpu", lambda: False)
    assert parse("--task=a_b", "--env.image_size=32")[0].env.image_size == 32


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


def test_a_trial_in_the_default_folder_does_not_change_the_plain_command():
    trial, folder = parse("--task=a_b", "--preset=small", "--steps=5000")
    folder.path.mkdir(parents=True)
    write_config(folder.config, trial, "cpu", {})
    config, same_folder = parse("--task=a_b", "--preset=small")
    assert (config.steps, same_folder.path) == (100_000, folder.path)


@pytest.mark.parametrize(("version", "gated"), [(1, False), (2, True)])
def test_a_run_in_the_default_folder_keeps_the_defaults_that_it_began_with(version, gated):
    flags = ("--task=cheetah_run", "--preset=small", "--distractor=video")
    old = ("--model.foreground", "--model.pixel_gate=false", "--mi.estimator=joint")
    stored, folder = parse(*flags, *old)
    (folder.checkpoints / "1").mkdir(parents=True)
    folder.config.write_text(json.dumps({"format_version": version} | dataclasses.asdict(stored)))
    for _ in range(2):  # a resume stores it in today's format
        config, _ = parse(*flags)
        assert (config.model.pixel_gate, config == stored) == (gated, not gated)
        write_config(folder.config, stored, "cpu", {}, image_spec(64, 6))


@pytest.mark.parametrize("way", ["--task=a_b", "--logdir={}", "--config={}/config.json"])
def test_a_released_run_keeps_its_sharp_frames_and_its_actor(way):
    _, folder = parse("--task=a_b")
    released = Config(task="a_b")
    table = dataclasses.asdict(released)
    del table["model"]["blur"], table["model"]["image_nats"]
    del table["policy"]["burn_in"], table["train"]["recency"]
    (folder.checkpoints / "1").mkdir(parents=True)
    folder.config.write_text(json.dumps({"format_version": 1} | table))
    assert parse(way.format(folder.path))[0] == released != preset("small", {"task": "a_b"})


def test_a_warm_start_takes_its_sources_blur_but_not_its_learning_rate(tmp_path):
    (tmp_path / "old").mkdir()
    source = preset("small", {"task": "a_b", "model.blur": 0, "model.learning_rate": 1})
    write_config(tmp_path / "old/config.json", source, "cpu", {})
    model = parse("--task=a_b", "--init-from=old")[0].model
    assert (model.blur, model.learning_rate) == (0, preset("small").model.learning_rate)


def test_a_warm_start_resumes_after_its_source_is_deleted(tmp_path):
    (tmp_path / "old").mkdir()
    ungated = preset("small", {"task": "a_b", "model.pixel_gate": False})
    write_config(tmp_path / "old/config.json", ungated, "cpu", {})
    flags = ("--task=a_b", "--preset=small", "--init-from=old")
    started, folder = parse(*flags)
    folder.path.mkdir(parents=True)
    write_config(folder.config, started, "cpu", {})
    (tmp_path / "old/config.json").unlink()
    assert parse(*flags)[0] == started
    assert not started.model.pixel_gate


@pytest.mark.parametrize(
    ("settings", "gates"),
    [
        ({"suite": "cartpole"}, (False, True)),
        ({"suite": "cartpole", "model.decoder": "joint"}, (True, True)),
        ({"suite": "gym", "model.two_encoders": True}, (False, False)),
        ({"suite": "gym", "agent": "dreamer"}, (False, False)),
    ],
)
def test_a_gate_gives_way_to_another_split(settings, gates):
    model = preset("small", settings).model
    assert (model.pixel_gate, model.sensor_gate) == gates


def test_a_forgotten_keep_deletes_no_checkpoints():
    stored, folder = parse("--task=a_b", "--preset=small", "--keep=0")
    folder.path.mkdir(parents=True)
    write_config(folder.config, stored, "cpu", {})
    assert parse("--task=a_b", "--preset=small")[0].output.keep == 0
    assert parse("--task=a_b", "--preset=small", "--keep=2")[0].output.keep == 2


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
