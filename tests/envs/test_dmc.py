import functools

import jax.numpy as jnp
import numpy as np
import pytest

from ifactor_jax.config import EnvConfig
from ifactor_jax.envs.host import Reset, VectorEnv, dmc
from ifactor_jax.errors import InputError

CONFIG = EnvConfig(repeat=2)


@pytest.mark.long
def test_every_task_loads_steps_and_draws():
    tasks = dmc.import_suite().ALL_TASKS
    assert len(tasks) > 45
    for domain, name in tasks:
        env = dmc.DMC(f"{domain}_{name}", CONFIG)
        env.reset(0)
        outcome = env.step(np.full(env.spec.action_size, 0.1))
        assert (outcome.env_steps, outcome.diverged) == (2, False), (domain, name)
        assert env.observe()["image"].std() > 3, (domain, name)


def test_rewards_and_stock_pixels_are_dm_controls_own():
    ours = dmc.DMC("cartpole_balance", EnvConfig(repeat=2, episode_steps=5, fast_render=False))
    theirs = dmc.import_suite().load("cartpole", "balance", task_kwargs={"random": 3})
    ours.reset(3)
    theirs.reset()
    for steps in (2, 2, 1):
        outcome = ours.step(np.array([0.4]))
        assert outcome.reward == sum(theirs.step([0.4]).reward for _ in range(steps))
        assert (outcome.env_steps, outcome.is_last, outcome.is_terminal) == (
            steps,
            steps == 1,
            False,
        )
    difference = ours.observe()["image"].astype(int) - theirs.physics.render(64, 64, 0)
    assert np.abs(difference).mean() < 0.1


def test_camera_noise_has_its_std_and_is_drawn_from_the_seed_and_the_step():
    plain, noisy = (dmc.DMC("reacher_easy", EnvConfig(camera_noise=std)) for std in (0, 3))

    def noise(seed, steps):
        for env in (plain, noisy):
            env.reset(seed)
            for _ in range(steps):
                env.step(np.ones(2))
        return (noisy.observe()["image"].astype(int) - plain.observe()["image"]).ravel()

    first = noise(1, 1)
    assert (first.mean(), first.std()) == pytest.approx((0, 3), abs=0.1)
    np.testing.assert_array_equal(noise(1, 1), first)
    assert np.abs(np.corrcoef([first, noise(1, 2), noise(2, 1)])[0, 1:]).max() < 0.05
    np.testing.assert_array_equal(plain.observe()["image"], plain._camera.render())


def test_actions_span_the_actuators_own_range():
    env = dmc.DMC("quadruped_walk", CONFIG)
    env.reset(0)
    env.step(np.ones(12))
    np.testing.assert_allclose(env.physics.control(), env._env.action_spec().maximum)


def test_unstable_physics_cuts_the_episode_and_the_next_one_works(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo may write a log
    env = dmc.DMC("cheetah_run", CONFIG)
    env.reset(0)
    env.physics.data.qvel[:] = 1e20
    outcome = env.step(np.zeros(6))
    assert (outcome.is_last, outcome.is_terminal, outcome.diverged) == (True, False, True)
    env.reset(1)
    assert not env.step(np.zeros(6)).diverged


def test_workers_render_after_jax_has_run_and_an_episode_depends_on_its_seed_alone():
    jnp.ones(3).sum().block_until_ready()
    action = np.full(6, 0.5, np.float32)
    with VectorEnv(
        functools.partial(dmc.DMC, "walker_walk", CONFIG), 3, EnvConfig(workers=2)
    ) as envs:
        for commands in (
            [Reset(9), None, None],
            [action, None, None],
            [Reset(1), Reset(1), Reset(2)],
        ):
            envs.advance(commands)
        envs.advance([action] * 3)
    used, fresh, other = envs.latest.observation["image"].astype(int)
    assert envs.latest.reward[0] == envs.latest.reward[1]
    assert np.abs(used - fresh).mean() < 0.1 < 1 < np.abs(used - other).mean()


def test_states_need_no_opengl(monkeypatch):
    monkeypatch.setenv("__EGL_VENDOR_LIBRARY_FILENAMES", "missing.json")
    monkeypatch.delenv("MUJOCO_GL", raising=False)
    with VectorEnv(
        functools.partial(dmc.FromStates, "cartpole_balance", CONFIG), 1, CONFIG
    ) as envs:
        envs.advance([Reset(0)])
        assert envs.latest.observation["vector"][0, 1] == pytest.approx(1, abs=0.01)  # upright


def test_a_camera_that_does_not_exist_is_named():
    with pytest.raises(InputError, match="cameras 0 to 1"):
        dmc.DMC("cheetah_run", EnvConfig(camera=5))


@pytest.mark.parametrize(
    ("task", "is_shared"), [("reacher_easy", True), ("quadruped_escape", False)]
)
def test_siblings_draw_what_they_would_alone(task, is_shared):
    first, alone = dmc.DMC(task, CONFIG), dmc.DMC(task, CONFIG)
    second = first.sibling()
    assert (second.physics.contexts is first.physics.contexts) == is_shared
    for env, seed in ((second, 1), (alone, 1), (first, 2)):
        env.reset(seed)
    other, frame, expected = (env.observe()["image"] for env in (first, second, alone))
    np.testing.assert_array_equal(frame, expected)
    assert (frame != other).any()
