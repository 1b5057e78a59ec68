"""Parts from outside the package: those of CONTRIBUTING.md, and of examples/outside_parts.py."""

import copy
import dataclasses
import json
import re
import shutil
import sys
from pathlib import Path

import chex
import jax
import numpy as np
import pytest
from release.stored_runs import recorded
from run_checks import newest

import ifactor_jax
from examples.outside_parts import MAX_CHANGE
from experiments import analyze, evaluate, export, gym, report, sac
from ifactor_jax import InputError, __main__, registry
from ifactor_jax.agents import make_agent, state_shapes
from ifactor_jax.config import override, preset
from ifactor_jax.storage import RunFolder, write_config

GUIDE = (Path(__file__).parents[1] / "CONTRIBUTING.md").read_text()
BRIEF = """--preset=debug --envs=1 --train.prefill=40 --train.round_steps=20 --train.round_updates=1
    --train.replay_steps=60 --eval.episodes=1 --train.precision=float32""".split()  # noqa: SIM905
pytestmark = pytest.mark.usefixtures("no_workers")


@pytest.fixture(autouse=True)
def forget(tmp_path, monkeypatch):
    """Works in a folder with the guide's file. Calling it forgets all outside parts."""

    def forget(usual=registry._PARTS):
        monkeypatch.setattr(registry, "_PARTS", copy.deepcopy(usual))
        sys.modules.pop("my_parts", None)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [x for x in sys.path if x])  # as for the installed command
    Path("my_parts.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", GUIDE, re.S)))
    forget()
    return forget


def exported_actions(path, observations):
    act = jax.export.deserialize(bytearray(Path(path).read_bytes()))
    state, actions = np.zeros(act.in_avals[0].shape, np.float32), []
    for observation in observations:
        state, action = act.call(state, observation)
        actions.append(action)
    return np.array(actions)


@pytest.mark.long
def test_the_examples_run_resumes_evaluates_and_exports(forget):
    parts = ["--agent=examples.outside_parts:make", "--logdir=run"]
    parts += ["--model.regularisers=examples.outside_parts:Smooth"]
    task = ["--task=Pendulum-v1", "--kwargs=max_episode_steps=10", "--model.separator=none"]
    gym.main([*parts, *task, *BRIEF, "--steps=60", "--output.log_every=20"])
    forget()
    gym.main([*parts, "--steps=100"])
    folder = RunFolder("run")
    assert folder.stored_result()["updates"] == 4
    assert all(row["loss/change"] > 0 for row in folder.logged() if "loss/reward" in row)
    played = np.load(min(folder.replay.iterdir()))["action"][0, -8:]
    assert 0 < np.abs(np.diff(played, axis=0)).max() <= MAX_CHANGE + 1e-6

    forget()
    evaluate.main(parts)
    again = json.loads((folder.evaluation / "result.json").read_text())
    assert again["eval_returns"] == pytest.approx(folder.stored_result()["eval_returns"])

    forget()
    export.main([*parts, "--out=policy.jax"])
    seen, policy = np.eye(3, dtype=np.float32), ifactor_jax.load_policy("run")
    state, act = policy.initial(), jax.jit(policy.act)
    for observation, expected in zip(seen, exported_actions("policy.jax", seen), strict=True):
        state, action = act(state, observation)
        np.testing.assert_allclose(action, expected, atol=1e-6)
    # At every step the same noise would be a constant error in the state.
    carry, number = state.latent
    now, later = (act(state._replace(latent=(carry, n)), seen[0])[0] for n in (number, number + 1))
    assert not np.allclose(now.latent[0].z[0], later.latent[0].z[0])
    with pytest.raises(InputError, match="acts in its own way"):
        policy.features(state)


def test_an_agent_without_a_world_model_learns_in_an_outside_environment(
    forget, monkeypatch, capsys
):
    def train(folder, steps):
        forget()
        flags = ["--import=my_parts", "--agent=my_parts:make", "--task=drift"]
        flags += ["--model.regularisers=examples.outside_parts:Smooth"]
        argv = ["ifactor", "drift", *flags, *BRIEF, f"--logdir={folder}", f"--steps={steps}"]
        monkeypatch.setattr(sys, "argv", argv)
        __main__.main()
        return newest(RunFolder(folder)).state

    train("resumed", 60)
    chex.assert_trees_all_equal(state := train("resumed", 100), train("unbroken", 100))
    assert state.agent.action.any()
    assert "model.regularisers has no effect without a world model" in capsys.readouterr().err
    assert RunFolder("resumed").stored_result()["eval_lengths"] == [50]
    export.main(["--logdir=resumed", "--out=policy.jax"])
    actions = exported_actions("policy.jax", np.zeros((2, 1), np.float32))
    np.testing.assert_allclose(actions, [state.agent.action] * 2)


@pytest.mark.parametrize(
    ("setting", "part", "message"),
    [
        ("agent", "Smooth", r"must take \(Config, EnvSpec, Compute\)"),
        ("model.regularisers", "make", r"must take \(WorldModel\)"),
        ("model.separator", "Smooth", "gives no separator: Smooth has no key"),
    ],
)
def test_a_part_of_another_kind_is_refused(setting, part, message):
    registry.allow(settings := {setting: f"examples.outside_parts:{part}"})
    spec = ifactor_jax.EnvSpec({"vector": ifactor_jax.ArraySpec((5,), "float32")}, 1)
    with pytest.raises(InputError, match=message):
        make_agent(preset("debug", settings), spec)


def test_a_separator_takes_the_place_of_the_sensor_gate():
    settings = {"model.separator": "object_gate,my_parts:FirstTwoMatter"}
    registry.allow(settings)
    spec = ifactor_jax.EnvSpec({"vector": ifactor_jax.ArraySpec((5,), "float32")}, 1)
    params = state_shapes(make_agent(preset("debug", settings), spec)).agent.world.params
    assert "sensor_encoder" in params
    assert "statistics" not in params


def test_a_format_is_read_with_its_own_time_convention():
    registry.import_named("my_parts")
    Path("log.txt").write_text("10 0.1 1\n20 0.2 2\n30 0.3 3\n")
    (episode,) = ifactor_jax.load_dataset("log.txt")
    assert np.ravel(jax.tree.leaves(episode.observation)).tolist() == [10, 20, 30, 30]
    np.testing.assert_allclose(episode.action.ravel(), [0, 0.1, 0.2, 0.3])
    assert episode.reward.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("setting", registry.FLAGS.values())
def test_opening_a_run_imports_nothing_that_it_names(setting):
    Path("planted.py").write_text("open('executed', 'w')")
    folder = RunFolder(shutil.copytree(recorded("0_2") / "pixel_gate", "run"))
    config = override(folder.required_config(), {setting: "planted:make", "task": "Pendulum-v1"})
    write_config(folder.config, config, "cpu", {}, folder.stored_spec())
    doors = [
        (gym.main, ["--logdir=run"]),
        (gym.main, ["--config=run/config.json", "--logdir=new"]),
        (gym.main, ["--init-from=run", "--task=Pendulum-v1"]),
        (evaluate.main, ["--logdir=run"]),
        (analyze.main, ["--logdir=run"]),
        (export.main, ["--logdir=run", "--out=policy.jax"]),
        (sac.main, ["--logdir=run"]),
        (lambda run: ifactor_jax.train(dict, {}, run), "run"),
        (lambda path: ifactor_jax.train(dict, path), "run/config.json"),
        (ifactor_jax.load_policy, "run"),
        (ifactor_jax.load_world_model, "run"),
        (ifactor_jax.load_run, "run"),
    ]
    for door, argument in doors:
        with pytest.raises(InputError, match=f"add --{setting}=planted:make, or first call"):
            door(argument)
    if setting == "agent":
        report.main(["run", "--out=report"])
    assert "planted" not in sys.modules
    assert not Path("executed").exists()


def test_every_missing_part_is_named_at_once(forget):
    folder = RunFolder(shutil.copytree(recorded("0_2") / "pixel_gate", "run"))
    parts = {"agent": "a:b", "model.regularisers": ("c:d", "e:f"), "model.separator": ("g:h",)}
    config = override(folder.required_config(), parts)
    write_config(folder.config, config, "cpu", {}, folder.stored_spec())
    with pytest.raises(InputError, match=r"(?s)--agent=a:b.*=c:d.*=e:f.*separator=g:h"):
        ifactor_jax.load_policy("run")
    with pytest.raises(InputError, match=r"^This run's agent.*\nThis run's separator.*$"):
        evaluate.main(["--logdir=run", "--model.regularisers=c:d", "--model.regularisers=e:f"])


def test_a_part_that_was_registered_in_python_is_asked_for_by_name(forget):
    folder = RunFolder(shutil.copytree(recorded("0_2") / "pixel_gate", "run"))
    config = dataclasses.replace(folder.required_config(), agent="mine")
    write_config(folder.config, config, "cpu", {}, folder.stored_spec())
    with pytest.raises(InputError, match=r"register\('agent', 'mine', make\), or add --import"):
        ifactor_jax.load_policy("run")
    ifactor_jax.register("agent", "mine", "ifactor_jax.method:make_ifactor")
    assert ifactor_jax.load_policy("run").initial().action.shape == (2,)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--agent=dreamr", "Did you mean dreamer?"),
        ("--agent=nowhere:make", "Cannot import nowhere"),
        ("--agent=my_parts:mak", "my_parts has no function or class 'mak'"),
        ("--agent=./my_parts.py:make", "not the name of a module"),
        ("--import=nowhere", "Cannot import nowhere"),
    ],
)
def test_a_part_that_is_not_there_is_named(flag, message):
    with pytest.raises(InputError, match=message):
        gym.main(["--task=Pendulum-v1", flag, *BRIEF])
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("regularizer", "a", dict), "kinds of parts are agent, regulariser"),
        (("agent", "a,b", dict), "one word"),
        (("agent", "a", "my_parts.make"), "module:attribute"),
    ],
)
def test_a_bad_registration_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        ifactor_jax.register(*arguments)
