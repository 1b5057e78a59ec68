"""Each kind of part can be added as CONTRIBUTING.md says: with one file and one registry line."""

import re
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from reference import CONFIGS, SPEC, reference_batch
from run_checks import contents
from toys import Dot, tiny_config

from ifactor_jax import __main__, registry
from ifactor_jax.agents import make_agent
from ifactor_jax.config import override
from ifactor_jax.data.loading import load_episodes
from ifactor_jax.launch.online import train
from ifactor_jax.storage import RunFolder

GUIDE = (Path(__file__).parents[1] / "CONTRIBUTING.md").read_text()
pytestmark = pytest.mark.usefixtures("no_workers")


@pytest.fixture
def add(tmp_path, monkeypatch):
    """Loads the guide's example file under its own name, and adds its line to the registry."""

    def add(name):
        pattern = rf'```python\n# (\S+{name})\.py\n(.*?)```.*?`(\w+)`.*?`"(\w+)": "(.*?)"`'
        path, code, table, key, entry = re.search(pattern, GUIDE, re.S).groups()
        module = type(sys)(path.replace("/", "."))
        module.__package__ = module.__name__.rpartition(".")[0]
        monkeypatch.setitem(sys.modules, module.__name__, module)
        exec(code, vars(module))
        entries = getattr(registry, table)
        monkeypatch.setitem(entries, key, entry)
        if table == "FORMATS":  # a new format goes before "npz", which matches everything
            entries["npz"] = entries.pop("npz")

    return add


def test_an_agent_trains_and_resumes(add, tmp_path):
    add("imitator")
    unbroken, resumed = RunFolder(tmp_path / "unbroken"), RunFolder(tmp_path / "resumed")
    train(Dot, tiny_config(agent="imitator"), unbroken)
    train(Dot, tiny_config(agent="imitator", steps=200), resumed)
    assert train(Dot, tiny_config(agent="imitator"), resumed)["updates"] == 110
    (state, *_), (expected, *_) = contents(resumed)[0], contents(unbroken)[0]
    np.testing.assert_array_equal(state.agent.action, expected.agent.action)
    assert state.agent.action.any()


def test_an_environment_becomes_a_command(add, tmp_path, monkeypatch):
    add("imitator")
    add("drift")
    flags = ["--task=drift", "--agent=imitator", "--preset=debug", f"--logdir={tmp_path}"]
    monkeypatch.setattr(sys, "argv", ["ifactor", "drift", *flags])
    __main__.main()
    result = RunFolder(tmp_path).stored_result()
    assert (result["env_steps"], result["eval_lengths"]) == (1200, [50, 50])


def terms_of(config):
    world, key = make_agent(config, SPEC).world, jax.random.key(0)
    _, outputs = jax.eval_shape(lambda: world.loss(*world.init(key), reference_batch(), key, 0))
    return {name for name in outputs.metrics if name.startswith("loss/")}


def test_an_objective_joins_the_loss(add):
    usual = terms_of(CONFIGS["small"])
    add("smooth")
    assert terms_of(CONFIGS["small"]) == usual
    assert terms_of(override(CONFIGS["small"], {"model.decoder": "smooth"})) == usual | {
        "loss/change"
    }


def test_a_format_is_read_with_its_own_time_convention(add, tmp_path):
    add("text")
    (tmp_path / "log.txt").write_text("10 0.1 1\n20 0.2 2\n30 0.3 3\n")
    steps = load_episodes(tmp_path / "log.txt").steps
    assert steps.observation["vector"].ravel().tolist() == [10, 20, 30]
    np.testing.assert_allclose(steps.action.ravel(), [0, 0.1, 0.2])
    assert steps.reward.tolist() == [0, 1, 2]
