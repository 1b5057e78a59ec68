import dataclasses
import json
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ifactor_jax
from experiments import evaluate, gym
from ifactor_jax.envs.device.base import DeviceEnv, StepResult, advance
from ifactor_jax.records import ArraySpec, EnvSpec
from ifactor_jax.storage import RunFolder


@dataclasses.dataclass(frozen=True)
class Counter(DeviceEnv):
    """Pays its step number. It terminates at 5, and its physics diverges at 12."""

    repeat: int = 3
    spec = EnvSpec({}, action_size=1)

    def reset(self, keys):
        return jnp.zeros(len(keys))

    def step(self, state, action, keys):
        state = state + 1
        return state, StepResult(state, state == 5, state == 5, diverged=state == 12)

    def observe(self, state):
        return {"vector": state[:, None]}


def test_an_action_is_repeated_up_to_an_ending_and_a_diverged_step_is_dropped():
    state, reset = jnp.array([0.0, 3, 10, 5]), jnp.array([False, False, False, True])
    keys = jax.random.split(jax.random.key(0), 4)
    after, step, env_steps, diverged = jax.jit(advance, static_argnums=0)(
        Counter(), state, jnp.ones((4, 1)), reset, keys
    )
    assert after.tolist() == step.observation["vector"].ravel().tolist() == [3, 5, 11, 0]
    assert step.reward.tolist() == [1 + 2 + 3, 4 + 5, 11, 0]
    assert env_steps.tolist() == [3, 2, 2, 0]
    assert step.action.ravel().tolist() == [1, 1, 1, 0]
    flags = np.array([step.is_first, step.is_last, step.is_terminal, diverged], int)
    assert flags.tolist() == [[0, 0, 0, 1], [0, 1, 1, 0], [0, 1, 0, 0], [0, 0, 1, 0]]


def test_for_the_replay_a_reset_takes_the_place_of_a_step_that_diverged():
    state, reset = jnp.array([0.0, 10]), jnp.zeros(2, bool)
    keys = jax.random.split(jax.random.key(0), 2)
    after, step, _, diverged = advance(Counter(), state, jnp.ones((2, 1)), reset, keys, True)
    assert (after.tolist(), step.reward.tolist()) == ([3, 0], [6, 0])
    assert step.is_first.tolist() == diverged.tolist() == [False, True]
    assert not step.is_last.any()


@dataclasses.dataclass(frozen=True)
class Flaky(DeviceEnv):
    """Its sensor reads NaN after a share of its resets and of its steps."""

    spec = EnvSpec(
        {"image": ArraySpec((8, 8, 3), "uint8"), "vector": ArraySpec((1,), "float32")}, 1
    )
    share: float = 0.05
    start: float = 1.0

    def reset(self, keys):
        broken = jax.vmap(jax.random.uniform)(keys) > 1 - self.share
        return jnp.where(broken, jnp.nan, 1) if self.share else jnp.full(len(keys), self.start)

    def step(self, state, action, keys):
        return state + self.reset(keys) / 2, StepResult(-1.0, False, False)

    def observe(self, state):
        image = jnp.zeros((len(state), 8, 8, 3), jnp.uint8)
        return {"image": image, "vector": state[:, None].astype(jnp.float32)}


@pytest.mark.parametrize(
    ("env", "cause"),
    [(Flaky(1.0), "vector after a reset is not finite"), (Flaky(0, 1), "int32, which cannot hold")],
)
def test_a_fault_of_a_users_environment_is_named_before_training(env, cause, tmp_path):
    with pytest.raises(ifactor_jax.InputError, match=cause):
        ifactor_jax.train(env, {"preset": "debug"}, tmp_path)


@pytest.fixture(scope="module")
def flaky_run(counting_agent, tmp_path_factory):
    settings = {"preset": "debug", "agent": "counting", "steps": 100, "envs": 8, "train.length": 2}
    settings |= {"env.episode_steps": 3, "eval.episodes": 10}
    folder = RunFolder(tmp_path_factory.mktemp("flaky"))
    return folder, ifactor_jax.train(Flaky(), settings, folder.path)


def test_no_nan_is_stored_and_an_evaluation_says_what_was_cut(flaky_run):
    folder, result = flaky_run
    (chunk,) = folder.replay.iterdir()
    stored = np.load(chunk)
    assert np.isfinite(stored["observation.vector"]).all()
    assert (stored["is_first"] & stored["is_last"]).any()  # a reset was among them
    assert result["eval_diverged"] == sum(x > -3 for x in result["eval_partial_returns"]) > 0
    assert result["eval_returns"] == [-3] * (10 - result["eval_diverged"])
    assert set(result["train_returns"]) == {result["eval_return"]} == {-3}


def test_the_commands_take_up_a_run_from_python(flaky_run, tmp_path):
    folder, result = flaky_run
    shutil.copytree(folder.path, tmp_path, dirs_exist_ok=True)
    flags = [f"--logdir={tmp_path}", f"--task={__name__}:Flaky"]
    evaluate.main(flags)
    again = json.loads((tmp_path / "evaluation/result.json").read_text())
    assert again["eval_returns"] == result["eval_returns"]
    gym.main([*flags, "--steps=200"])
    assert json.loads((tmp_path / "result.json").read_text())["env_steps"] >= 200
