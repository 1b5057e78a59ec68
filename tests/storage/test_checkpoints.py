"""A save counts only once it has been read back, and older formats are migrated."""

import json
import shutil

import chex
import numpy as np
import pytest
from run_checks import OFTEN, contents, newest
from toys import Dot, counting_config

from ifactor_jax.errors import InputError, RunError
from ifactor_jax.launch.online import train
from ifactor_jax.storage import RunFolder, checkpoint_folder, migrations, orbax_items

pytestmark = pytest.mark.usefixtures("counting_agent", "no_workers")
NAMES = ["betas=[2,2]", "[old] work/run", "runs\\mine", "a*b?c", "50% {x} #1", "line\nbreak"]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, counting_agent, no_workers):
    folder = RunFolder(tmp_path_factory.mktemp("unbroken"))
    train(Dot, counting_config(**OFTEN), folder)
    return folder


def test_a_folder_of_any_name_saves_and_resumes(unbroken, tmp_path):
    folder = RunFolder(tmp_path / " ".join(NAMES))
    train(Dot, counting_config(**OFTEN | {"steps": 200}), folder)
    train(Dot, counting_config(**OFTEN), folder)
    chex.assert_trees_all_equal(contents(folder)[0], contents(unbroken)[0])
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize("name", NAMES[:3])
def test_a_checkpoint_that_release_0_1_could_not_read_in_such_a_folder_opens(name, tmp_path):
    """That release gave Orbax the path itself."""
    path = tmp_path / name / "checkpoints" / "1"
    path.parent.mkdir(parents=True)
    weights = np.random.default_rng(0).normal(size=50_000)
    items = orbax_items.ocp.args.Composite(arrays=orbax_items.ocp.args.StandardSave({"w": weights}))
    with orbax_items._checkpointer() as checkpointer:
        checkpointer.save(path, items)
    np.testing.assert_array_equal(checkpoint_folder.read_arrays(path, "arrays")["w"], weights)


@pytest.fixture
def losing_data(monkeypatch):
    """Makes Orbax lose the data of the checkpoints whose folder has that name, without an error."""

    def lose(name, write=orbax_items.write):
        def write_and_lose(path, *items):
            write(path, *items)
            if path.name == name:
                for manifest in path.rglob("manifest.ocdbt"):
                    manifest.unlink()

        monkeypatch.setattr(orbax_items, "write", write_and_lose)

    return lose


def test_a_save_that_cannot_be_read_back_stops_the_run_and_replaces_nothing(losing_data, tmp_path):
    losing_data("3.unverified")
    folder = RunFolder(tmp_path)
    with pytest.raises(RunError, match="Cannot save a checkpoint"):
        train(Dot, counting_config(**OFTEN | {"output.keep": 1}), folder)
    assert folder.checkpoint_numbers() == [2]
    assert contents(folder)[1]["env_steps"] == 200


def test_a_folder_that_cannot_keep_checkpoints_is_refused_before_training(losing_data, tmp_path):
    losing_data("0")
    with pytest.raises(InputError, match="Cannot keep checkpoints"):
        train(Dot, counting_config(), RunFolder(tmp_path))
    assert {path.name for path in tmp_path.iterdir()} <= {".lock"}


def test_every_stored_table_is_migrated_once(unbroken, tmp_path, monkeypatch):
    def to_next_version(kind, table):
        changes = {
            "config": lambda: {"policy": table["policy"] | {"horizon": 7}},
            "progress": lambda: {"seconds": table["seconds"] + 1e6},
            "arrays": lambda: {"state/ballast": table.get("state/ballast", 0) + np.float32(1)},
            "replay": lambda: {"reward": table["reward"] + np.float32(10)},
        }
        return table | changes[kind]()

    (state, _, steps), _ = contents(unbroken)
    folder = RunFolder(shutil.copytree(unbroken.path, tmp_path / "run"))
    version = migrations.format_version() + 1
    monkeypatch.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, to_next_version])
    config = folder.stored_config()
    assert config.policy.horizon == 7
    train(Dot, counting_config(**OFTEN | {"steps": 410, "policy.horizon": 7}), folder)

    assert json.loads(folder.config.read_text())["format_version"] == version
    assert 1e6 < newest(folder).progress.seconds < 2e6
    (resumed, _, resumed_steps), _ = contents(folder)
    np.testing.assert_array_equal(resumed.agent.ballast, state.agent.ballast + 1)
    np.testing.assert_array_equal(resumed_steps.reward[:, -100:-5], steps.reward[:, -95:] + 10)
    assert resumed_steps.reward[:, -5:].max() <= 1
    monkeypatch.undo()
    with pytest.raises(InputError, match=rf"format version {version}.*Upgrade"):
        folder.stored_config()
