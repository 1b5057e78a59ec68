"""The Control Suite on the device, against dm_control from the same states."""

import json
import types

import chex
import jax
import numpy as np
import pytest

from benchmarks import backends
from experiments import dmc, evaluate
from ifactor_jax.common.seeds import Purpose
from ifactor_jax.config import EnvConfig, preset
from ifactor_jax.envs.device.mjx import env as mjx_env
from ifactor_jax.envs.device.mjx import starts
from ifactor_jax.envs.device.mjx.distractors import Playing
from ifactor_jax.envs.device.mjx.physics import Body
from ifactor_jax.envs.device.mjx.rewards import REWARDS, Readings
from ifactor_jax.envs.device.mjx.sensors import vector
from ifactor_jax.envs.host.dmc import DMC, FromStates, footage_of
from ifactor_jax.envs.sources import environment
from ifactor_jax.errors import InputError

pytestmark = pytest.mark.usefixtures("no_workers", "counting_agent")


@pytest.fixture(autouse=True)
def few_starts(monkeypatch):
    monkeypatch.setattr(starts, "COUNTS", dict.fromkeys(starts.COUNTS, 8))


@pytest.mark.parametrize("task", REWARDS)
def test_rewards_and_sensors_are_dm_controls_in_states_that_earn_much_and_little(task):
    host, generator = FromStates(task, EnvConfig()), np.random.default_rng(0)
    physics, found, sensed = host.physics, [], []
    host.reset(0)
    fields = ("qpos", "qvel", "xpos", "xipos", "site_xpos", "geom_xpos", "sensordata", "ctrl")
    fields += ("act",)
    for index in range(3000):
        spread = generator.choice([0.05, 0.3, 2])
        physics.data.qpos = generator.normal(physics.model.qpos0, spread)
        if task == "ball_in_cup_catch":  # chance alone never puts the ball in the cup
            physics.data.qpos[2:] = physics.data.qpos[:2] + generator.normal((0, 0.35), 0.05)
        physics.data.qvel = generator.normal(0, 6 * spread, physics.model.nv)
        physics.data.ctrl = generator.uniform(-1, 1, physics.model.nu)
        physics.data.act = generator.uniform(-1, 1, physics.model.na)
        with physics.suppress_physics_errors():
            physics.forward()
        arrays = {name: getattr(physics.data, name).copy() for name in fields}
        arrays["xmat"] = physics.data.xmat.reshape(-1, 3, 3).copy()
        found.append((arrays, host._env.task.get_reward(physics)))
        if index < 200:
            sensed.append(host.observe()["vector"])
    states, expected = jax.tree.map(lambda *xs: np.stack(xs), *found)

    def read(x):
        now = Readings(physics.model.ptr, types.SimpleNamespace(**x), x["ctrl"])
        return REWARDS[task](now), vector(task, now)

    rewards, vectors = jax.jit(jax.vmap(read))(states)
    assert np.ptp(expected) > 0.5
    np.testing.assert_allclose(rewards, expected, atol=1e-5)
    np.testing.assert_allclose(np.array(vectors)[:200], sensed, rtol=1e-5, atol=1e-5)


def test_noise_sensors_follow_the_tasks_own_as_on_the_host():
    settings = {"env.observation": "state", "env.distractor": "sensors", "task": "finger_spin"}
    host = environment(preset("small", settings))()
    device = environment(preset("small", settings | {"env.backend": "mjx"}))
    host.step(np.ones(2))
    host.physics.named.data.sensordata["touchtop"] = 3  # only a step's physics would tell this
    state = mjx_env.State(Body.of(host.physics), host._sources, 0, host.physics.data.sensordata)
    seen = jax.jit(device.observe)(jax.tree.map(lambda x: np.array([x]), state))
    assert (device.spec, device.spec.sensors) == (host.spec, host.spec.sensors)
    np.testing.assert_allclose(seen["vector"][0], host.observe()["vector"], 1e-4, 1e-4)


@pytest.mark.long
def test_a_step_with_contacts_and_its_frame_are_dm_controls():
    row, _ = backends.compare("cheetah_run")
    assert row["worst_reward_error"] < 1e-4 < row["mean_reward"]
    assert row["frame_error"] < 4


@pytest.mark.long
def test_the_floor_is_lit_as_opengl_lights_it():
    host, device = DMC("cheetah_run", EnvConfig()), mjx_env.ControlSuite("cheetah_run", EnvConfig())
    host.reset(0)
    state = jax.tree.map(lambda x: np.array(x)[None], mjx_env.State(Body.of(host.physics), {}, 0))
    difference = jax.jit(device.observe)(state)["image"][0] - host.observe()["image"].astype(int)
    assert np.abs(difference[48:56, 16:48].mean((0, 1))).max() < 1


@pytest.mark.parametrize("name", ["video_jitter", pytest.param("dcs_hard", marks=pytest.mark.long)])
def test_a_distractor_draws_what_the_hosts_does_from_the_same_state(name):
    config = preset("small", {"task": "reacher_easy", "env.distractor": name})
    video = footage_of(config).training
    host = DMC(config.task, config.env, video)
    device = mjx_env.ControlSuite(config.task, config.env, (video,))
    host.reset(3)
    theirs = host._distractor
    if name == "video_jitter":
        own = Playing(theirs.index, theirs._walk.position, np.zeros(2))
    else:
        own = device._distractor.reset(jax.random.key(0))._replace(
            frame=theirs._sky.index, colours=theirs._colours.rgb, offset=theirs._viewpoint.offset
        )
    state = jax.tree.map(lambda x: np.array([x]), mjx_env.State(Body.of(host.physics), own, 0))
    drawn = np.array(jax.jit(device.observe)(state)["image"][0], int)
    assert np.abs(drawn - host.observe()["image"]).mean() < 4


def test_a_dynamic_distraction_moves_within_its_clip_and_its_limits():
    settings = {"env.distractor": "dcs_easy", "env.dynamic": True, "env.backend": "mjx"}
    suite = environment(preset("small", settings | {"task": "reacher_easy"}))._distractor
    keys = jax.random.split(jax.random.key(0), 400)
    _, states = jax.lax.scan(
        lambda x, key: (suite.advance(x, None, key), x), suite.reset(keys[0]), keys
    )
    assert set(np.abs(np.diff(states.frame))) == {1}
    assert set(states.frame.tolist()) == set(range(*states.clip[0]))
    assert 0.01 < np.ptp(states.colours, 0).max() <= 0.2001
    assert 0.01 < np.abs(states.offset).max() <= np.pi * 0.1 / 2 + 1e-6


def test_camera_noise_has_its_std_and_changes_nothing_else():
    settings = {"task": "reacher_easy", "env.distractor": "video_sensor", "env.backend": "mjx"}
    plain, noisy = (
        environment(preset("small", settings | {"env.camera_noise": std}))._distractor
        for std in (0, 3)
    )
    assert isinstance(jax.eval_shape(plain.reset, jax.random.key(0)), Playing)
    scene = np.full((64, 64, 3), (255, 100, 50), np.uint8)

    @jax.jit
    def play(key):
        start = noisy.reset(key)
        later, alone = noisy.advance(start, None, key), plain.advance(plain.reset(key), None, key)
        frames = [noisy.render(x, scene, lambda x: x) for x in (start, later)]
        return frames, (later.inner, noisy.sensor_noise(later)), (alone, plain.sensor_noise(alone))

    (frames, ours, theirs), (others, _, _) = (play(jax.random.key(seed)) for seed in (0, 1))
    jax.tree.map(np.testing.assert_array_equal, ours, theirs)
    noise = np.array([*frames, others[0]], int) - scene
    assert -20 < noise[..., 0].min() < noise[..., 0].max() == 0  # a full level does not wrap round
    noise = noise[..., 1:].reshape(3, -1)
    assert (noise.mean(), noise.std()) == pytest.approx((0, 3), abs=0.1)
    assert np.abs(np.corrcoef(noise)[0, 1:]).max() < 0.05


def test_kept_starts_are_those_that_were_drawn_and_a_damaged_file_is_replaced(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    host = FromStates("reacher_easy", EnvConfig())._env
    drawn, others = (starts.starts("reacher_easy", host, x) for x in starts.COUNTS)
    assert len(np.unique([drawn[0].qpos, others[0].qpos])) == 2 * 8 * 2
    chex.assert_trees_all_equal(starts.starts("reacher_easy", None, Purpose.EPISODE), drawn)
    for file in tmp_path.rglob("*.npz"):
        file.write_bytes(file.read_bytes()[:-40])
    chex.assert_trees_all_equal(starts.starts("reacher_easy", host, Purpose.EPISODE), drawn)


def test_no_loop_of_a_step_has_a_length_that_the_data_decide():
    env = mjx_env.FromStates("reacher_easy", EnvConfig())
    keys = jax.random.split(jax.random.key(0), 2)
    step = jax.jit(env.step).lower(jax.eval_shape(env.reset, keys), np.zeros((2, 2), "f4"), keys)
    loops = [x for x in step.compile().as_text().splitlines() if " while(" in x]
    assert loops and all("known_trip_count" in x for x in loops)


def test_a_task_that_it_lacks_is_refused_with_those_that_it_has():
    with pytest.raises(InputError, match=r"(?s)lacks humanoid_walk.*walker_walk"):
        environment(preset("small", {"task": "humanoid_walk", "env.backend": "mjx"}))


@pytest.mark.long
def test_a_stopped_run_ends_as_an_unbroken_one_and_plays_in_dm_control(tmp_path):
    flags = ["--task=reacher_easy", "--preset=debug", "--env.backend=mjx", "--distractor=video"]
    flags += ["--agent=counting", "--env.image_size=16", "--train.replay_steps=300"]
    flags += ["--train.prefill=200", "--env.episode_steps=80", "--eval.episodes=1"]
    for name, steps in (("whole", 600), ("parts", 400), ("parts", 600)):
        dmc.main([*flags, f"--steps={steps}", f"--logdir={tmp_path / name}"])
    whole, parts = (
        [json.loads(x) for x in (tmp_path / name / "metrics.jsonl").read_text().splitlines()]
        for name in ("whole", "parts")
    )
    last = [[x["loss/image"] for x in rows if "loss/image" in x][-1] for rows in (whole, parts)]
    assert last[0] == last[1]
    evaluate.main([f"--logdir={tmp_path / 'whole'}", "--env.backend=dm_control"])
    result = json.loads((tmp_path / "whole/evaluation-dm_control/result.json").read_text())
    assert result["eval_lengths"] == [80]
