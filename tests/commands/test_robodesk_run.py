import json

import numpy as np
import pytest

from experiments import robodesk, sac
from ifactor_jax.errors import InputError
from ifactor_jax.storage import RunFolder

ONE = ("--envs=1", "--eval.episodes=1")
pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = RunFolder(tmp_path_factory.mktemp("desk"))
    robodesk.main(["--preset=debug", "--agent=tia", *ONE, f"--logdir={folder.path}"])
    return folder


def test_a_baseline_trains_on_robodesk_with_falling_losses(trained):
    for name in ("loss/reward", "loss/side"):
        first, *_, last = (row[name] for row in trained.logged() if name in row)
        assert last < first


def test_sac_sees_only_its_blocks_and_refuses_a_model_that_has_changed(trained):
    flags = [f"--logdir={trained.path}", "--blocks=2", "--steps=200", *ONE]
    sac.main(flags)
    folder, model = RunFolder(trained.path / "sac_blocks_2-seed0"), trained.stored_config().model
    seen = np.load(min(folder.replay.iterdir()))["observation.vector"]
    assert seen.shape[-1] == model.h_sizes[1] + model.z_sizes[1]
    assert seen.std(1).min() > 0
    assert folder.stored_result()["updates"] > 0
    trained.result.write_text(json.dumps({"updates": 999}))
    with pytest.raises(InputError, match=r"sac\.updates: stored"):
        sac.main(flags)
    with pytest.raises(InputError, match="blocks from 1 to 2"):
        sac.main([f"--logdir={trained.path}", "--blocks=1,3"])
