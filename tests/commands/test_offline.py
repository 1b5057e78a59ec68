"""What is learned from recordings. Training to a score takes minutes, so these are long."""

import json
import subprocess
import sys
from unittest import mock

import jax
import numpy as np
import pytest

from experiments import export, offline
from ifactor_jax import load_policy, load_world_model
from ifactor_jax.agents import make_agent
from ifactor_jax.config import preset
from ifactor_jax.errors import InputError
from ifactor_jax.launch.warm_start import warm_start
from ifactor_jax.records import ArraySpec, EnvSpec

pytestmark = pytest.mark.long

FLAGS = ("--preset=debug", "--train.batch=16", "--train.length=8", "--model.learning_rate=3e-3")
EPISODES, LENGTH = 120, 12


def record(path):
    """A position that the action moves and the reward reads, and a drift that does neither."""
    generator = np.random.default_rng(0)
    action = generator.integers(2, size=(EPISODES, LENGTH))
    moves = np.stack([0.2 * (2 * action - 1), 0.2 * generator.normal(size=action.shape)], -1)
    latent = generator.normal(size=(EPISODES, 1, 2)) + moves.cumsum(1)
    observation = 100 + 20 * latent @ [[1, 1, 0], [1, -1, 1]]
    truth = {"latent": latent, "block_sizes": [1, 0, 0, 1]}
    np.savez(path, observation=observation, action=action, reward=latent[..., 0], **truth)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    base = tmp_path_factory.mktemp("offline")
    record(base / "data.npz")
    folder = base / "run"
    with mock.patch("ifactor_jax.analysis.run.write_analysis"):  # the second call's replaces it
        flags = [*FLAGS, f"--data={base / 'data.npz'}", "--learn-policy", "--updates=100"]
        offline.main([*flags, f"--logdir={folder}", "--policy.actor_learning_rate=3e-3"])
    offline.main([f"--logdir={folder}", "--updates=400", "--frames=500", "--probe_steps=200"])
    return folder


def read(path):
    return json.loads(path.read_text())


def test_a_resumed_run_logs_each_stretch_once(run):
    rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    assert [row["updates"] for row in rows] == list(range(10, 401, 10))
    assert rows[-1]["loss/vector"] < rows[0]["loss/vector"] / 10
    assert read(run / "result.json")["updates"] == 400


def test_the_analysis_finds_what_was_learned(run):
    result = read(run / "analysis/result.json")
    assert result["r2"]["latent_1"]["1"] > 0.9 > result["r2_untrained"]["latent_1"]["1"]
    assert result["probes"]["1,2"] > 0.5


def test_the_exported_latents_line_up_with_the_files_steps(run):
    latents, data = np.load(run / "latents.npz"), np.load(run.parent / "data.npz")
    assert [latents[f"block_{i}"].shape[1] for i in (1, 2, 3, 4)] == [20, 10, 10, 10]
    assert latents["held_out"].mean() == 0.1
    reward = data["reward"][latents["episode"], latents["step"]]
    features = np.c_[latents["block_1"], latents["block_2"], np.ones(len(reward))]
    assert np.linalg.lstsq(features, reward)[1] / len(reward) < 0.03 * reward.var()


def first_steps(run, count=4):
    data = np.load(run.parent / "data.npz")
    return (
        data["observation"][-1, :count],
        data["action"][-1, :count],
        data["reward"][-1, count - 1],
    )


def test_the_model_answers_what_an_action_does_in_the_datas_units(run):
    model, (seen, actions, reward) = load_world_model(run), first_steps(run)
    state = model.observe(seen, actions)
    imagine = jax.jit(jax.vmap(type(model).imagine, (None, None, 0)))
    left, right = (
        jax.tree.map(lambda x, i=i: x[i, -1], imagine(model, state, np.array([[0] * 3, [1] * 3])))
        for i in (0, 1)
    )
    np.testing.assert_allclose(right.observation - left.observation, [24, 24, 0], atol=8)
    np.testing.assert_allclose([left.reward, right.reward], [reward - 0.6, reward + 0.6], atol=0.35)
    in_parts = model.observe(
        {"observation": seen[2:]}, actions[2:], model.observe(seen[:2], actions[:2])
    )
    np.testing.assert_allclose(in_parts.latent.features(), state.latent.features(), atol=1e-5)
    slopes = jax.jacfwd(lambda x: model.imagine(model.observe(x, actions), actions).observation[-1])
    np.testing.assert_allclose(np.dot(slopes(seen).sum(1), [20, 20, 0]), [20, 20, 0], atol=4)
    assert model.imagine(in_parts, actions).observation["observation"].shape == (4, 3)
    with pytest.raises(InputError, match="It has 3 for 4"):
        model.observe(seen, actions[1:])


def test_the_result_scores_the_forecast_beside_two_simple_ones(run):
    found, std = (
        read(run / "result.json")["forecast"],
        read(run / "data.json")["units"]["vector_std"],
    )
    at, sensor = found["horizons"].index(5), found["sensors"][0]
    # Each of 5 steps adds a variance of 16 for the drift, and as much for the action.
    expected = {"model": 80**0.5, "linear": 80**0.5, "persistence": 160**0.5}
    assert {x: sensor[x][at] * std[0] for x in expected} == pytest.approx(expected, rel=0.3)


def test_a_policy_learned_from_the_data_alone_loads_with_jax_alone(run, tmp_path):
    policy, (seen, _, _) = load_policy(run), first_steps(run)
    state, expected = policy.initial(), []
    for observation in seen:
        state, action = policy.act(state, observation)
        expected.append(int(action))
    assert expected == [1] * 4  # to the right, where the reward is
    export.main([f"--logdir={run}", f"--out={tmp_path / 'policy'}"])
    program = f"""
import sys
sys.modules.update(dict.fromkeys(["ifactor_jax", "flax", "distrax"]))  # importing them now fails
import jax, numpy as np
act = jax.export.deserialize(bytearray(open("policy", "rb").read()))
state = np.zeros(act.in_avals[0].shape, np.float32)
for observation in np.float32({seen.tolist()}):
    state, action = act.call(state, observation)
print([int(action), *state.tolist()])
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    np.testing.assert_allclose(
        json.loads(done.stdout), np.hstack([1, *jax.tree.leaves(state)]), atol=1e-4
    )


def test_an_online_run_starts_with_what_the_offline_one_learned(run):
    config = preset("debug", {"suite": "gym", "train.init_from": run})
    spec = EnvSpec({"vector": ArraySpec((3,), "float32")}, 2, can_terminate=True, discrete=True)
    start, model, (seen, _, _) = warm_start(config, spec), load_world_model(run), first_steps(run)
    embed = make_agent(config, spec).world.embed
    online = embed(start.agent.world.params, {"vector": np.float32(seen)[:, None]})
    packed = jax.tree.map(lambda x: x[:, None], model._forms.pack(seen))
    np.testing.assert_allclose(online, model._networks.embed(model._params, packed), atol=1e-4)
    assert start.updates == 400 and "continuation" in start.agent.world.params
    with pytest.raises(InputError, match=r"learned from vector \[3\], 2 discrete"):
        warm_start(config, EnvSpec(spec.observation, 2))
