"""Callbacks, the real clients of both trackers in their local modes, and rates of success."""

import contextlib
import json
import os
import signal
import sys
from unittest import mock

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from toys import Dot, counting_config

import ifactor_jax
from ifactor_jax.config import preset
from ifactor_jax.errors import Interrupted, RunError
from ifactor_jax.launch.online import train
from ifactor_jax.loggers import open_listeners
from ifactor_jax.storage import RunFolder

pytestmark = pytest.mark.usefixtures("no_workers", "counting_agent")


def test_callbacks_get_every_row_and_one_that_raises_loses_nothing(tmp_path):
    rows, folder = [], RunFolder(tmp_path)

    def stop(row):
        if row["env_steps"] > 150:
            raise StopIteration("enough")

    with pytest.raises(StopIteration, match="enough"):
        train(Dot, counting_config(), folder, [rows.append, stop])
    assert folder.has_checkpoint() and not folder.result.exists()
    assert train(Dot, counting_config(), folder, [rows.append])["env_steps"] >= 300
    assert rows == folder.logged()


def log_twice(name, folder):
    """As a run does that is resumed."""
    for steps in (100, 200):
        log(name, folder, {"env_steps": steps, "eval/return": steps / 16})


def log(name, folder, row, error=None):
    config = preset("debug", {"task": "a_b", "output.logger": name})
    with contextlib.suppress(type(error) if error else ()), contextlib.ExitStack() as stack:
        (listener,) = open_listeners(config, folder, [], stack)
        listener(row)
        if error:
            raise error


@pytest.fixture
def mlflow_client(tmp_path, monkeypatch):
    """That of the store which a user gets with no variable set, and no database driver."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", {k: x for k, x in os.environ.items() if "MLFLOW" not in k})
    monkeypatch.setitem(sys.modules, "alembic", None)
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    import mlflow

    return lambda: mlflow.MlflowClient((tmp_path / "mlruns").as_uri())


def mlflow_run(client):
    (run,) = client.search_runs(client.get_experiment_by_name("ifactor-jax").experiment_id)
    return run


def test_mlflow_has_one_run_with_the_settings_and_the_curve(tmp_path, mlflow_client):
    log_twice("mlflow", tmp_path)
    run = mlflow_run(client := mlflow_client())
    curve = client.get_metric_history(run.info.run_id, "eval/return")
    assert [(x.step, x.value) for x in curve] == [(100, 6.25), (200, 12.5)]
    assert (run.data.params["task"], run.info.status) == ("a_b", "FINISHED")


def test_a_value_that_mlflow_refuses_costs_no_other(tmp_path, mlflow_client, capsys):
    (tmp_path / "mlflow_run.txt").write_text("0" * 32)  # of a store that is gone
    log("mlflow", tmp_path, {"env_steps": 1, "loss/f(x)": 2.0, "eval/return": 3.0})
    assert mlflow_run(mlflow_client()).data.metrics == {"env_steps": 1, "eval/return": 3}
    assert "mlflow refuses loss/f(x)" in capsys.readouterr().err


def test_trackers_say_how_a_run_ended(tmp_path, mlflow_client, monkeypatch):
    monkeypatch.setattr("wandb.init", init := mock.Mock())
    for error, has_result, status, code in [
        (RunError(), False, "FAILED", 1),
        (Interrupted(signal.SIGTERM), False, "KILLED", 255),
        (KeyboardInterrupt(), False, "KILLED", 255),
        (RunError("another seed's"), True, "FINISHED", 0),
    ]:
        if has_result:
            (tmp_path / "result.json").touch()
        for name in ("mlflow", "wandb"):
            log(name, tmp_path, {"env_steps": 1}, error)
        assert mlflow_run(mlflow_client()).info.status == status
        init.return_value.finish.assert_called_with(exit_code=code)


def test_no_listener_costs_a_run_its_result(tmp_path, monkeypatch):
    def refuse_the_last(row):
        if "eval/return" in row:
            raise ValueError("no")

    folder, tracked = RunFolder(tmp_path), {"output.logger": "wandb"}
    monkeypatch.setattr("wandb.init", init := mock.Mock())
    init.return_value.log.side_effect = init.return_value.finish.side_effect = ValueError("no")
    with pytest.raises(ValueError, match="no"):
        train(Dot, counting_config(steps=20, **tracked), folder, [refuse_the_last])
    before = folder.result.read_text(), folder.config.read_text()
    init.side_effect = ValueError("a setting is too long")
    with pytest.raises(ifactor_jax.InputError, match="a setting is too long"):
        train(Dot, counting_config(steps=40, **tracked), folder)
    assert (folder.result.read_text(), folder.config.read_text()) == before
    assert train(Dot, counting_config(steps=40), folder) == folder.stored_result()
    assert (tmp_path / "earlier/1/result.json").read_text() == before[0]


def test_wandb_has_both_rows_under_one_id(tmp_path, monkeypatch):
    for name, value in {"MODE": "offline", "ERROR_REPORTING": "false", "SILENT": "true"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    import wandb

    log_twice("wandb", tmp_path)
    wandb.teardown()
    files = list(tmp_path.glob("wandb/offline-run-*/*.wandb"))
    assert {x.name for x in files} == {f"run-{(tmp_path / 'wandb_run.txt').read_text()}.wandb"}
    written = b"".join(x.read_bytes() for x in files)
    assert all(x in written for x in (b"eval/return", b"6.25", b"12.5", b"a_b"))


class Goal(gymnasium.Env):
    """It succeeds on the second of three steps if its seed is even, and has a text to read."""

    observation_space = spaces.Dict(
        x=spaces.Box(0, 255, (8, 8, 3), np.uint8), mission=spaces.Text(9)
    )
    action_space = spaces.Discrete(2)

    def __init__(self, key):
        self.key = key

    def reset(self, *, seed=None, options=None):
        self.steps, self.is_even = 0, seed % 2 == 0
        return {"x": np.zeros((8, 8, 3), np.uint8), "mission": "go"}, {}

    def step(self, action):
        self.steps += 1
        info = {self.key: self.is_even and self.steps == 2}
        seen = {"x": np.zeros((8, 8, 3), np.uint8), "mission": "go"}
        return seen, float(info[self.key]), False, self.steps == 3, info


@pytest.mark.parametrize("key", ["success", "is_success"])
def test_success_is_a_rate_and_keys_pick_from_a_dict(key, tmp_path):
    settings = {"preset": "debug", "agent": "counting", "steps": 60, "eval.episodes": 10}
    with pytest.raises(ifactor_jax.InputError, match=r"mission is a Text.*--observation_keys"):
        ifactor_jax.train(lambda: Goal(key), settings, tmp_path)
    result = ifactor_jax.train(
        lambda: Goal(key), settings | {"gym.observation_keys": "x"}, tmp_path
    )
    counts = key == "success"  # `is_success` is that of the last step
    assert 0 < result["eval_return"] < 1
    assert result["eval_success"] == counts * result["eval_return"]
    rows = [json.loads(x) for x in (tmp_path / "metrics.jsonl").read_text().splitlines()]
    ended = [row for row in rows if "train/return" in row]
    assert ended and all(x["train/success"] == counts * x["train/return"] for x in ended)
