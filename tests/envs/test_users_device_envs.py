"""Users' environments in JAX: the contract, and the adapter for gymnax."""

import dataclasses
from unittest import mock

import chex
import gymnasium
import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ifactor_jax
from examples.jax_env import Drift
from experiments import gym
from ifactor_jax import ArraySpec, DeviceEnv, EnvSpec, FromGymnax, InputError, StepResult
from ifactor_jax.config import EnvConfig
from ifactor_jax.envs.device.base import advance
from ifactor_jax.envs.device.users import UsersEnv

KEYS = jax.random.split(jax.random.key(0), 2)
NO = np.zeros(2, bool)


def changed(**methods):
    return type("Mine", (Drift,), methods)()


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        (changed(spec=EnvSpec({"state": ArraySpec((1,), "float32")}, 1)), "Mine.spec must be"),
        (type("Mine", (DeviceEnv,), {"reset": Drift.reset})(), "Mine.spec must be"),
        (changed(reset=lambda _, keys: {"x": jnp.zeros(1)}), "Mine.reset must give a row"),
        (changed(step=lambda _, x, a, k: ({"x": a}, StepResult(0, 0, 0))), "but reset gives"),
        (changed(step=lambda _, x, a, k: (x, StepResult(a, 0, 0))), "one number of each kind"),
        (changed(observe=lambda _, x: {"vector": x["x"] > 0}), "Mine.observe gives.*bool"),
        (changed(observe=lambda _, x: {"vector": x["x"][:1]}), "Mine.observe must give a row"),
        (changed(spec=dataclasses.replace(Drift.spec, action_high=np.inf)), "from -2.0 to inf"),
        (changed(spec=dataclasses.replace(Drift.spec, action_low=3)), "from 3.0 to 2.0"),
        (changed(spec=dataclasses.replace(Drift.spec, action_low=(0, 1))), "finite number or 1"),
        (changed(step=DeviceEnv.step), "Mine.step is missing"),
        (changed(step=lambda _, x, a, k: (x, 0, False, False, {})), "must give two things"),
        (changed(spec=EnvSpec({"vector": ArraySpec(1, "float32")}, 1)), r"ArraySpec\(\(3,\)"),
    ],
)
def test_a_broken_contract_is_named_before_anything_is_written(env, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        ifactor_jax.train(env, logdir=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_an_error_in_a_method_for_one_environment_comes_with_a_hint():
    with pytest.raises(ValueError, match=r"Mine\.reset was given 3 environments.*@batched"):
        UsersEnv(changed(reset=Drift.reset.__wrapped__), EnvConfig())


class Slow(Drift):
    repeat = 4


@pytest.mark.parametrize(("flags", "repeat"), [([], 4), (["--env.repeat=2"], 2)])
def test_a_command_takes_the_environments_repeat_as_its_default(flags, repeat, tmp_path):
    with mock.patch("ifactor_jax.cli.training.train_and_tell") as train:
        gym.main([f"--task={__name__}:Slow", "--on_device", f"--logdir={tmp_path}", *flags])
    source, config, _ = train.call_args.args
    assert source.repeat == config.env.repeat == repeat


def test_the_runs_repeat_and_time_limit_apply():
    env = UsersEnv(Drift(), EnvConfig(repeat=3, episode_steps=5))
    state = env.reset(KEYS)._replace(own={"x": jnp.zeros((2, 1)), "steps": jnp.zeros(2, int)})
    first = advance(env, state, jnp.ones((2, 1)), NO, KEYS)
    second = advance(env, first.state, jnp.ones((2, 1)), NO, KEYS)
    assert [first.step.reward[0], second.step.reward[0]] == pytest.approx([-0.6, -0.9])
    assert (first.step.is_last[0], second.step.is_last[0], second.env_steps[0]) == (False, True, 2)
    assert not second.step.is_terminal.any()


def test_a_state_may_hold_a_random_key_and_the_object_need_not_hash():
    @dataclasses.dataclass
    class Noisy(Drift):
        def reset(self, keys):
            return {"x": jnp.zeros((len(keys), 1)), "key": keys}

        def step(self, state, action, keys):
            return state, StepResult(0, False, False)

    env = UsersEnv(Noisy(), EnvConfig())
    state = jax.jit(UsersEnv.reset, static_argnums=0)(env, KEYS)
    assert (env.restore(jax.tree.map(np.array, env.snapshot(state))).own["key"] == KEYS).all()


def test_gymnaxs_cartpole_ends_on_the_step_and_observation_that_gymnasiums_does():
    env, theirs = FromGymnax(*gymnax.make("CartPole-v1")), gymnasium.make("CartPole-v1")
    state, ended = env.reset(KEYS), False
    theirs.reset(seed=0)
    theirs.unwrapped.state = np.array(env.observe(state)["vector"][0], float)
    while not ended:
        state, result = env.step(state, jnp.array([[0.0, 1.0]] * 2), KEYS)
        seen, reward, ended, _, _ = theirs.step(1)
        np.testing.assert_allclose(env.observe(state)["vector"][0], seen, atol=1e-5)
        assert (result.reward[0], result.is_last[0], result.is_terminal[0]) == (
            reward,
            ended,
            ended,
        )


def test_gymnaxs_actions_are_its_own_and_its_time_limit_is_no_ending():
    pendulum, params = gymnax.make("Pendulum-v1")
    env = FromGymnax(pendulum, params.replace(max_steps_in_episode=1))
    state = env.reset(KEYS)
    after, result = env.step(state, jnp.array([[-2.0], [0.5]]), KEYS)
    for row, torque in enumerate((-2.0, 0.5)):
        own = jax.tree.map(lambda x, row=row: x[row], state.own)
        expected = pendulum.step(KEYS[row], own, jnp.array([torque]), params)[0]
        chex.assert_trees_all_close(env.observe(after)["vector"][row], expected, atol=1e-6)
    assert result.is_last.all() and not result.is_terminal.any()
    assert (env.spec.action_low, env.spec.action_high) == (-2, 2)


def test_a_step_gets_the_agents_actions_in_the_limits_of_the_spec():
    spec = dataclasses.replace(Drift.spec, action_low=jnp.array([10.0]), action_high=30)
    env = UsersEnv(changed(spec=spec), EnvConfig(repeat=1))
    state = env.reset(KEYS)._replace(own={"x": jnp.zeros((2, 1)), "steps": jnp.zeros(2, int)})
    step = advance(env, state, jnp.array([[-1.0], [0.5]]), NO, KEYS).step
    assert step.observation["vector"].ravel() == pytest.approx([0.05 * 10, 0.05 * 25])
    assert step.action.ravel().tolist() == [-1, 0.5]


class Echo(gymnax.environments.environment.Environment):
    """It shows its action, and ends at one of 3, with the step of gymnax before version 1.1."""

    def action_space(self, params):
        return gymnax.environments.spaces.Box(0, 5, ())

    def reset(self, key, params):
        return jnp.zeros(()), gymnax.environments.environment.EnvState(time=0)

    def step_env(self, key, state, action, params):
        done = (action >= 3) | (state.time + 1 >= params.max_steps_in_episode)
        return action, state.replace(time=state.time + 1), -action, done, {}

    def step(self, key, state, action, params):
        seen, state, reward, done, info = self.step_env(key, state, action, params)
        return jnp.where(done, 0, seen), state, reward, done, info


@pytest.mark.parametrize(("limit", "last", "terminal"), [(9, [0, 1], [0, 1]), (1, [1, 1], [0, 0])])
def test_a_step_of_five_values_keeps_the_last_observation_and_its_kind(limit, last, terminal):
    env = FromGymnax(Echo(), Echo().default_params.replace(max_steps_in_episode=limit))
    state, result = env.step(env.reset(KEYS), jnp.array([[1.0], [4.0]]), KEYS)
    assert env.observe(state)["vector"].tolist() == [[1], [4]]
    assert (result.is_last.tolist(), result.is_terminal.tolist()) == (last, terminal)


def test_a_wrapper_whose_step_has_five_values_is_refused_by_name():
    class Wrapper:
        def __getattr__(self, name):
            return getattr(Echo(), name)

    with pytest.raises(InputError, match=r"Wrapper\.step loses an episode's last.*five-value"):
        FromGymnax(Wrapper())
