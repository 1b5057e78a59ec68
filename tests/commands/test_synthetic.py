import json

import numpy as np
import pytest

from experiments import synthetic
from ifactor_jax.errors import InputError
from ifactor_jax.synthetic.generator import generate

FLAGS = ("--steps=3000", "--restarts=1", "--rounds=1")
EPISODES = 20_000


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("synthetic")
    synthetic.main([*FLAGS, f"--episodes={EPISODES}", f"--logdir={folder}"])
    return folder, json.loads((folder / "result.json").read_text())


@pytest.mark.long
def test_the_blocks_are_identified_without_matching(scored):
    _, result = scored
    for name in ("r2_true_to_learned", "r2_learned_to_true"):
        assert np.diagonal(result[name]).min() > 0.85
        assert np.diagonal(result["untrained"][name]).max() < 0.6
    assert not result["matched"]
    assert result["violation"] == result["violations"][result["kept_restart"]] <= 0.02
    assert result["mi"][2] > 0.1 > result["mi"][3]


@pytest.mark.long
def test_the_same_episodes_in_a_file_without_the_truth_give_the_same_latents(scored, tmp_path):
    steps = generate(0, EPISODES).steps
    arrays = {"observation": steps.observation["vector"], "action": steps.action}
    arrays = {key: x.reshape(EPISODES, 3, -1) for key, x in arrays.items()}
    np.savez(tmp_path / "data.npz", reward=steps.reward.reshape(EPISODES, 3), **arrays)
    synthetic.main([*FLAGS, f"--data={tmp_path / 'data.npz'}", f"--logdir={tmp_path / 'run'}"])
    ours, expected = (np.load(folder / "latents.npz") for folder in (tmp_path / "run", scored[0]))
    np.testing.assert_array_equal(ours["block_3"], expected["block_3"])
    assert "r2_true_to_learned" not in json.loads((tmp_path / "run/result.json").read_text())


@pytest.mark.long
def test_results_are_not_overwritten_by_another_method(scored):
    with pytest.raises(InputError, match="holds results with another method"):
        synthetic.main([f"--logdir={scored[0]}", "--method=tdrl"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--method=vae"], "one of ifactor, denoised_mdp"),
        (["--method=pcl", "--encoder=invertible"], "no form with the invertible"),
        (["--data=a.npz", "--length=5"], "--length is for generated episodes"),
    ],
)
def test_bad_flags_are_named(flags, message, tmp_path):
    with pytest.raises(InputError, match=message):
        synthetic.main([f"--logdir={tmp_path}", *flags])
