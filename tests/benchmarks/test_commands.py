import json
import math
import subprocess
import sys
import time
import types

import jax
import pytest
from doors import Doors
from ifactor_jax.benchmarks import end_to_end, env_steps, parts, report, timing, train_step
from ifactor_jax.benchmarks.agreement import disagreements
from ifactor_jax.benchmarks.device_check import headline, run_until
from ifactor_jax.benchmarks.random_play import random_play
from PIL import Image
from toys import SPEC, Dot, counting_config, tiny_config

from examples.jax_env import Drift
from ifactor_jax.config import EnvConfig
from ifactor_jax.devices.placement import place
from ifactor_jax.envs.device.users import UsersEnv
from ifactor_jax.errors import InputError

WITHOUT_SIMULATOR = """
import sys
sys.modules.update(mujoco=None, dm_control=None, tensorboardX=None, orbax=None)

import ifactor_jax.nets
from ifactor_jax.benchmarks import parts, train_step, updates
from jax._src import xla_bridge

assert not xla_bridge.backends_are_initialized()
train_step.main("--preset=debug --agent=dreamer --no-parts --repeats=2".split() + sys.argv[1:])
"""


@pytest.mark.long
def test_imports_start_no_backend_and_the_benchmark_needs_no_simulator(tmp_path):
    subprocess.run(
        [sys.executable, "-c", WITHOUT_SIMULATOR, "--json=rows.json", "--chart=chart.png"],
        cwd=tmp_path,
        check=True,
    )
    (row,) = json.loads((tmp_path / "rows.json").read_text())
    assert (row["name"], row["preset"], row["scan_length"]) == ("ifactor_jax", "debug", 4)
    assert 0 < row["spread"][0] <= row["updates_per_second"] <= row["spread"][1]
    assert Image.open(tmp_path / "chart.png").width > 500


def test_each_part_of_an_update_traces_and_has_work_to_do(monkeypatch):
    programs = []
    makers = parts.parts(tiny_config(), SPEC, place(tiny_config()))
    tracing = types.SimpleNamespace(**vars(jax))
    tracing.jit = lambda f, **_: lambda *x: programs.append(jax.make_jaxpr(f)(*x))
    monkeypatch.setattr(parts, "jax", tracing)
    for make in makers.values():
        make().run()
    assert list(makers) == [
        "encoder",
        "recurrence",
        "decoder",
        "critics",
        "imagination",
        "optimiser",
    ]
    assert ["dot_general" in str(program) for program in programs] == [True] * 5 + [False]


def test_env_steps_has_a_row_for_each_rendering_and_number_of_workers(tmp_path):
    path = tmp_path / "rows.json"
    env_steps.main(["--preset=small", "--envs=1", "--repeats=1", f"--json={path}"])
    rows = json.loads(path.read_text())
    assert [(row["name"], row["rendering"], row.get("workers")) for row in rows] == [
        ("ifactor_jax", "fast", 1),
        ("dm_control_fast", "fast", None),
        ("ifactor_jax_stock_workers_1", "stock", 1),
        ("dm_control_stock", "stock", None),
    ]


def test_end_to_end_times_training_beside_its_two_halves(counting_agent):
    rows = end_to_end.measure(Dot, counting_config(), repeats=1)
    assert [row["name"] for row in rows] == ["ifactor_jax", "updates_alone", "stepping_alone"]
    assert {"collect", "learn", "evaluate", "save"} <= set(rows[0]["phase_seconds_per_step"])


def test_both_benchmarks_take_a_device_environment(counting_agent):
    env = UsersEnv(Drift(), EnvConfig(repeat=2, episode_steps=0))
    config = counting_config(envs=3, **{"env.repeat": 2})
    work = random_play(env, config, None)
    assert [work.run(), work.run()] == [3 * 2 * 9, 3 * 2 * 10]  # the first step is a reset
    rows = end_to_end.measure(Doors(), tiny_config(agent="counting"), repeats=1)
    assert rows[0]["fused"] and "collect" not in rows[0]["phase_seconds_per_step"]


def test_a_device_checks_table_has_each_kind_of_figure(tmp_path):
    def shown(contents):
        (tmp_path / "step.json").write_text(json.dumps(contents))
        return headline(tmp_path / "step.json")

    run = {"env_steps": 100_000, "seconds": 61.2, "eval_return": 400.4}
    assert shown(run) == "100,000 env steps in 61 s, return 400"
    rows = [{"name": "a", "updates_per_second": 80}, {"name": "b", "env_steps_per_second": 1234}]
    assert shown(rows) == "a: 12.5 ms an update\nb: 1,234 env steps/s"
    rows[1] = {"name": "b", "updates_per_second": 16}
    assert shown(rows).endswith("b: 62.5 ms an update, 5.0 times as long")


def test_contenders_take_turns_and_the_first_run_is_not_timed(monkeypatch):
    now, order = [0.0], []
    monkeypatch.setattr(timing.time, "perf_counter", lambda: now[0])

    def contender(name, *seconds):
        durations = iter(seconds)

        def run():
            order.append(name)
            now[0] += next(durations)
            return 8

        return timing.Contender(lambda: timing.Work(run))

    contenders = {"a": contender("a", 50, 2, 8, 4), "b": contender("b", 2, 2, 2, 2)}
    timing.alternate(contenders, 3)
    assert order == list("abababab")
    expected = {"steps_per_second": 2, "spread": [1, 4], "compile_seconds": 46}
    assert contenders["a"].row("steps") == expected


def test_a_wrong_or_missing_number_is_a_disagreement():
    ours = {"close": 104.0, "far": 106.0, "nan": math.nan}
    assert disagreements(ours, dict.fromkeys(ours, 100.0)) == ["far", "nan"]


@pytest.mark.parametrize(
    ("code", "seconds", "outcome"),
    [
        ("pass", 60, "done"),
        ("1 / 0", 60, "failed"),
        ("import time; time.sleep(600)", 0.1, "out of time"),
    ],
)
def test_a_device_checks_step_reports_how_it_ended(code, seconds, outcome):
    assert run_until([sys.executable, "-c", code], time.monotonic() + seconds) == outcome


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--repeats=0", "at least 1"),
        ("--vmap=1", "at least 2"),
        ("--json=missing/rows.json", "folder that exists"),
        ("--chart=chart.gif", "must end in"),
        ("--baselines", r"needs torch.*\[baselines\]"),
    ],
)
def test_bad_flags_are_named_at_once(flag, message, monkeypatch):
    monkeypatch.setattr(report, "installed", lambda name: False)
    with pytest.raises(InputError, match=message):
        train_step.main([flag])


@pytest.mark.parametrize(
    ("name", "on", "off"),
    [
        ("model.pixel_gate", "true", "false"),
        ("model.graph", "separate", "paper"),
        ("model.blur", 2, 0),
        ("model.image_nats", 2, 0),
        ("policy.burn_in", 2, 0),
    ],
)
def test_the_baselines_are_not_timed_beside_a_model_that_they_lack(monkeypatch, name, on, off):
    monkeypatch.setattr(report, "installed", lambda name: True)
    with pytest.raises(InputError, match=f"{name} must be {off}"):
        train_step.main(["--baselines", f"--{name}={on}"])
