import functools
import json
import shutil
import sys
from pathlib import Path

import chex
import gymnasium
import jax
import numpy as np
import pytest
from arm import SETTINGS, Unplugged, record

import ifactor_jax
from examples.gym_wrapper import RewardRelevantBlocks
from examples.robot import Arm
from experiments import analyze, evaluate, gym, sac
from ifactor_jax import InputError, RunError, load_policy
from ifactor_jax.storage import RunFolder

FORMAT_1 = Path(__file__).parents[1] / "data" / "format_1"
# These runs end inside the prefill, and so compile no update.
BRIEF = SETTINGS | {"steps": 40, "train.prefill": 400}
COUNTING = BRIEF | {"agent": "counting"}

pytestmark = pytest.mark.usefixtures("no_workers", "no_report", "counting_agent")


@pytest.fixture
def stored(tmp_path):
    """A short run with `SETTINGS`."""
    return RunFolder(shutil.copytree(FORMAT_1, tmp_path / "stored"))


@pytest.fixture(scope="module")
def trained(tmp_path_factory, no_workers, no_report):
    """One of its cameras shows only the target."""
    settings = SETTINGS | {"steps": 6000, "output.save_every": 6000}
    result = ifactor_jax.train(Arm, settings, tmp_path_factory.mktemp("gym") / "робот 腕")
    return RunFolder(result["logdir"])


def replay(logdir, name):
    chunks = sorted(Path(logdir, "replay").iterdir())
    return np.concatenate([np.load(chunk)[name] for chunk in chunks], 1)


@pytest.mark.long
def test_a_task_that_needs_a_camera_and_a_raw_sensor_is_learned(trained):
    # Standing still scores about -5,000, and perfect play about -500.
    assert trained.stored_result()["eval_return"] > -2000


@pytest.mark.long
def test_the_loaded_policy_plays_as_well_under_jit_and_vmap(trained):
    policy = load_policy(trained.path)
    envs = gymnasium.vector.SyncVectorEnv([lambda: policy.wrap(Arm(10))] * 20)
    act = jax.jit(jax.vmap(type(policy).act, (None, 0, 0)))
    state, total = jax.vmap(policy.initial, axis_size=20)(), 0
    observation, _ = envs.reset(seed=0)
    for _ in range(10):
        state, action = act(policy, state, observation)
        observation, reward, *_ = envs.step(np.asarray(action))
        total += reward.mean()
    assert total > -2000
    assert policy.features(state, [3, 4]).shape == (20, 4 + 2 + 4 + 2)
    with pytest.raises(InputError, match="vmap takes a batch"):
        policy.act(policy.initial(), observation)
    with pytest.raises(InputError, match=r"has vector \[4\], 2 discrete"):
        policy.wrap(gymnasium.make("CartPole-v1"))
    arm = Arm()
    assert policy.wrap(arm).unwrapped is arm
    arm.action_space = gymnasium.spaces.Box(0, 240, (1,))
    with pytest.raises(InputError, match=r"actions in \[0, 240\].*actions in \[0, 24\]"):
        policy.wrap(arm)


@pytest.mark.long
def test_the_example_wrapper_hands_on_features_that_hold_the_reward(trained):
    env, generator = RewardRelevantBlocks(Arm(10), trained.path), np.random.default_rng(0)
    rows, gaps = [], []
    for seed in range(40):
        env.reset(seed=seed)
        for _ in range(10):
            features, *_, info = env.step(generator.uniform(0, 24, 1).astype(np.float32))
            rows.append([1, *features])
            gaps.append(info["factors"]["slide"] - info["factors"]["target"])
    assert features.shape == env.observation_space.shape == (24 + 4 + 8 + 2,)
    weights = np.linalg.lstsq(rows[:300], gaps[:300])[0]
    assert np.corrcoef(rows[300:] @ weights, gaps[300:])[0, 1] > 0.9


@pytest.mark.long
def test_the_factors_in_info_reach_the_analysis(trained):
    sizes = ["--episodes=40", "--frames=200", "--probe_steps=2"]
    analyze.main([f"--logdir={trained.path}", "--task=examples.robot:Arm", *sizes])
    r2 = json.loads((trained.analysis / "result.json").read_text())["r2"]
    assert set(r2) == {"slide", "target", "lamp"}
    assert r2["slide"]["1,2"] > 0.6
    page = (trained.analysis / "index.html").read_text()
    assert "<tr><td>0</td><td>encoder</td><td>1</td><td>undetermined" in page  # too few steps


def test_a_stored_task_is_never_imported(stored, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("planted.py").write_text("open('executed', 'w')")
    config = shutil.copytree(stored.path, Path("run")) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"task": "planted:Arm"}))
    for command in (evaluate, analyze, gym):
        with pytest.raises(InputError, match="never imported"):
            command.main(["--logdir=run"])
    with pytest.raises(InputError, match="never imported"):
        gym.main([f"--config={config}"])
    load_policy("run")
    assert "planted" not in sys.modules
    assert not Path("executed").exists()


def test_the_command_takes_over_a_functions_run_and_older_checkpoints_open(tmp_path):
    ifactor_jax.train(Arm, COUNTING | {"output.keep": 0, "output.save_every": 20}, tmp_path)
    flags = [f"--logdir={tmp_path}", "--task=examples.robot:Arm"]
    gym.main([*flags, "--steps=60"])
    evaluate.main([*flags, "--checkpoint=1"])
    assert json.loads((tmp_path / "evaluation/result.json").read_text())["env_steps"] == 20
    with pytest.raises(InputError, match=r"checkpoints \[1, 2, 3\], not 4"):
        load_policy(tmp_path, 4)
    with pytest.raises(InputError, match=r"train\.init_from: stored"):
        gym.main([*flags, "--init-from=elsewhere"])


def test_another_environment_cannot_resume_a_run(stored):
    with pytest.raises(InputError, match=r"learned in an environment with image \[8, 8, 6\]"):
        ifactor_jax.train(lambda length: gymnasium.make("CartPole-v1"), {}, stored.path)


@pytest.mark.long
def test_init_from_starts_with_that_runs_policy_and_a_replay_can_be_handed_on(trained, tmp_path):
    given = {"train.init_from": trained.path, "train.recordings": trained.path}
    result = ifactor_jax.train(Arm, BRIEF | given, tmp_path / "next")
    chex.assert_trees_all_equal(
        *(jax.tree.leaves(load_policy(x)) for x in (tmp_path / "next", trained.path))
    )
    assert (result["updates"], result["env_steps"]) == (0, 40)
    assert result["eval_returns"] == trained.stored_result()["eval_returns"]
    theirs, ours = (replay(x, "observation.image") for x in (trained.path, tmp_path / "next"))
    np.testing.assert_array_equal(ours[:, :-22], theirs)
    with pytest.raises(InputError, match=r"model\.embedding: there 32, here 8"):
        ifactor_jax.train(Arm, BRIEF | given | {"model.embedding": 8}, tmp_path / "other")
    assert not (tmp_path / "other").exists()


def test_sac_sees_the_blocks_of_a_gymnasium_run_with_cameras_and_a_sensor(stored):
    flags = [f"--logdir={stored.path}", "--steps=40", "--eval.episodes=1", "--envs=1"]
    with pytest.raises(InputError, match="never imported"):
        sac.main(flags)
    sac.main([*flags, "--task=examples.robot:Arm"])
    seen = replay(stored.path / "sac_blocks_1_2-seed0", "observation.vector")
    assert seen.shape == (1, 44, 24 + 4 + 8 + 2)
    assert seen.std(1).min() > 0


def test_only_a_run_of_the_control_suite_is_evaluated_under_a_distractor(stored):
    with pytest.raises(InputError, match="--distractor is for the Control Suite"):
        evaluate.main([f"--logdir={stored.path}", "--distractor=video"])


@pytest.mark.long
def test_a_replay_is_prefilled_from_the_robots_own_logs_and_learned_from_at_once(tmp_path):
    for seed in range(4):
        record(tmp_path / f"episode {seed}.npz", seed)
    given = {"train.recordings": tmp_path, "steps": 360, "train.replay_steps": 360}
    result = ifactor_jax.train(Arm, SETTINGS | given, tmp_path / "run")
    assert result["updates"] == 10 + 360 // 20 * 10
    assert replay(tmp_path / "run", "action")[0, :22, 0].tolist() == 2 * [0, *[0.5] * 10]
    counts = replay(tmp_path / "run", "observation.vector")[1, :3, 0]
    np.testing.assert_allclose(counts, [40_000, 40_600, 41_200])
    np.savez(tmp_path / "episode 9.npz", action=np.ones((3, 1)), reward=np.ones(3))
    with pytest.raises(InputError, match=r"episode 9\.npz: it has no observation\.encoder"):
        ifactor_jax.train(Arm, SETTINGS | given, tmp_path / "other")


def test_a_robot_is_made_once_never_restarted_and_never_made_to_repeat_itself(tmp_path):
    calls, settings = [], COUNTING | {"env.in_process": True}
    robot = functools.partial(Unplugged, calls)
    with pytest.raises(RunError, match="the cable came out"):
        ifactor_jax.train(robot, settings, tmp_path)
    episode = ["reset", *["step"] * 10]
    assert calls == ["make", "reset", "step", *episode, *episode, *episode[:6], "close"]
    stopped = len(calls)
    result = ifactor_jax.train(robot, settings, tmp_path)
    assert calls[stopped:] == ["make", "reset", *episode, *episode[:7], "close"]  # no trial step
    assert (result["env_steps"], result["eval_return"], len(result["train_returns"])) == (
        40,
        None,
        3,
    )
    assert np.flatnonzero(replay(tmp_path, "is_first")).tolist() == [0, 11, 22, 27, 38]


@pytest.mark.long
def test_its_world_model_takes_volts_and_predicts_counts_and_rewards(trained):
    model, arm = ifactor_jax.load_world_model(trained.path), Arm()
    steps = [(arm.reset(seed=0)[0], 0.0)]
    volts = np.float32([[12], [12], [12], [24], [24], [24]])
    steps += [arm.step(action)[:2] for action in volts[1:]]
    seen, rewards = jax.tree.map(lambda *xs: np.array(xs), *steps)
    state = model.observe({name: x[:3] for name, x in seen.items()}, volts[:3])
    future, moved = model.imagine(state, volts[3:]), seen["encoder"][-1] - seen["encoder"][2]
    assert abs(future.observation["encoder"][-1] - seen["encoder"][-1]) < abs(moved) / 2
    assert abs(future.reward[0] - rewards[3]) < np.abs(rewards).max() / 2
    assert (future.observation["wrist"].dtype, future.observation["wrist"].shape[-1]) == (
        "uint8",
        3,
    )
