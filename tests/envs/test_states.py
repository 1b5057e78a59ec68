"""The Control Suite from its own sensors, and the noise sensors."""

import numpy as np
import pytest

from ifactor_jax.config import preset
from ifactor_jax.envs.distractors.noise_sensors import NoiseSensors
from ifactor_jax.envs.host.rendering import import_suite
from ifactor_jax.envs.sources import environment
from ifactor_jax.errors import InputError

STATE = {"task": "finger_turn_hard", "env.observation": "state"}
NOISY = STATE | {"env.distractor": "sensors"}


def played(env, seed, action):
    env.reset(seed)
    rewards = [env.step(np.array(action)).reward for _ in range(5)]
    return env.observe()["vector"], rewards


def test_the_vector_is_dm_controls_flat_observation():
    theirs = import_suite().load("finger", "turn_hard", {"random": 3}, {"flat_observation": True})
    theirs.reset()
    steps = [theirs.step([0.5, -1]) for _ in range(20)]
    vector, _ = played(environment(preset("small", STATE))(), 3, [0.5, -1])
    np.testing.assert_allclose(vector, steps[-1].observation["observations"], atol=1e-5)


def test_noise_sensors_come_last_change_nothing_and_follow_the_seed_and_the_actions():
    clean, noisy = (environment(preset("small", x))() for x in (STATE, NOISY))
    (own, paid), (seen, rewards) = (played(env, 3, [1, 1]) for env in (clean, noisy))
    assert (seen.shape, seen[:12].tolist(), rewards) == ((112,), own.tolist(), paid)
    assert (played(noisy, 3, [1, 1])[0] == seen).all()
    assert (played(noisy, 4, [1, 1])[0] != seen)[12:].all()
    moved = played(noisy, 3, [-1, 0])[0] != seen
    assert np.flatnonzero(moved[12:]).tolist() == list(range(0, 100, 3))
    # Another task of the same shapes has the very same noise, so it can tell nothing of either.
    other = environment(preset("small", NOISY | {"task": "reacher_hard"}))()
    assert (played(other, 3, [1, 1])[0][6:] == seen[12:]).all()


def test_scoring_shows_the_tasks_factors_and_the_noises():
    env = environment(preset("small", NOISY | {"env.noise_sensors": 500}), scoring=True)()
    factors = {"agent", "speeds", "pose", "driven_noise", "free_noise"}
    assert set(env.spec.observation) == {"vector", *(f"truth.{name}" for name in factors)}
    assert env.spec.observation["vector"].shape == (512,)
    assert env.spec.sensors[2:] == (
        ("touch", 2),
        ("target_position", 2),
        ("dist_to_target", 1),
        ("noise", 500),
    )


def test_the_noise_is_smooth_slow_or_fast_sometimes_loud_and_partly_shared():
    noise, normal = NoiseSensors(100, 6), np.random.default_rng(0).standard_normal
    readings = np.zeros((200, 2, 30, 100))  # episodes, now and a step later, times, sensors
    for episode in readings:
        state = noise.start(normal((2, noise.sources)))
        for time in range(30):
            episode[0, time] = noise.read(state)
            state = noise.advance(state, np.zeros(6), normal(noise.sources))
            episode[1, time] = noise.read(state)
    now, later = readings.swapaxes(0, 1).reshape(2, -1, 100)
    change = (later - now).std(0) / now.std(0)  # about 1 / the time constant
    assert change.min() < 1 / 200 < 1 / 5 < change.max() < 1 / 2.5
    assert 10 <= (now.std(0) > 10).sum() <= 30
    first, last = readings[:, 0, 0].std(0), readings[:, 1, -1].std(0)
    np.testing.assert_allclose(last, first, rtol=0.25)  # no sign of the time in the episode
    assert np.linalg.matrix_rank(now / now.std(0)) == 50 + 12


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (STATE | {"env.distractor": "video"}, "Its distractor is sensors"),
        (STATE | {"env.distractor": "dcs_easy"}, "Its distractor is sensors"),
        (STATE | {"env.camera_noise": 3}, "env.camera_noise changes frames"),
        ({"env.distractor": "sensors"}, "needs --env.observation=state"),
        (STATE | {"env.noise_sensors": 500}, "go together"),
        (NOISY | {"env.videos": "clips"}, "needs a --distractor that plays them"),
    ],
)
def test_a_distractor_that_would_do_nothing_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        preset("small", settings)


def test_states_have_a_folder_of_their_own_and_the_budget_of_pixels():
    pixels, states = preset("small", {"task": STATE["task"]}), preset("small", NOISY)
    assert states.default_folder == "runs/finger_turn_hard-state-sensors/small-seed0"
    assert states.model.standardise
    assert (states.steps, states.env.repeat) == (pixels.steps, pixels.env.repeat)
