import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from ifactor_jax import InputError
from ifactor_jax.envs.host.sensor_world import FACTORS, SensorWorld


@pytest.mark.filterwarnings("ignore::UserWarning:gymnasium")
def test_it_passes_gymnasiums_checker():
    check_env(gymnasium.make("ifactor_jax.gym:ifactor/Sensors-v0", world=7).unwrapped)


@pytest.mark.parametrize("world", range(3))
def test_the_action_moves_the_factors_and_sensors_of_blocks_1_and_3_alone(world):
    env, outcomes = SensorWorld(world), []
    for action in (np.ones(3), -np.ones(3)):
        env.reset(seed=0)
        outcomes.append(env.step(action))
    (first, reward, *_, info), (second, *_, other) = outcomes
    assert (first != second).tolist() == np.isin(env.sensor_blocks, (1, 3)).tolist()
    factors = info["factors"]
    moved = [(factors[name] != other["factors"][name]).any() for name in FACTORS]
    assert moved == [True, False, True, False]
    assert reward == -np.linalg.norm(factors["body"] - factors["target"])


def test_too_few_sensors_are_refused():
    with pytest.raises(InputError, match="sensors must be a whole number of 2 or more"):
        SensorWorld(sensors=1)


def hard(world):
    return SensorWorld(world, depth=4, dead_time=5, redundant=6)


def played(env, action=0.0, kick=None):
    """Sensors, rewards and true coordinates, after one action or a kick to one coordinate."""
    env.reset(seed=0)
    if kick is not None:
        env._past[0, np.argsort(env._plant.factor.repeat(2), kind="stable")[kick]] += 0.5
    steps = [env.step(np.full(3, action * (index == 0))) for index in range(30)]
    rows = [(x[0], x[1], np.hstack([*x[-1]["factors"].values()])) for x in steps]
    return [np.array(column) for column in zip(*rows, strict=True)]


def test_a_plain_world_is_that_of_release_0_2():
    env = SensorWorld(5)
    env.reset(seed=1)
    seen, reward, *_ = env.step(np.ones(3))
    assert env.sensor_blocks.tolist() == [4, 3, 4, 3, 2, 3, 3, 2, 1, 2, 1, 1, 4]
    assert [*seen[:2], reward] == pytest.approx([-9734.668, -1.426381, -1.494425], 1e-5)


@pytest.mark.parametrize("world", range(3))
def test_a_hard_worlds_blocks_are_what_interventions_show(world):
    env = hard(world)
    sizes = env.record(1, 1)["block_sizes"]
    blocks, (seen, rewards, latent) = np.arange(1, 5).repeat(sizes), played(env)
    assert 6 <= sizes.min() <= sizes.max() <= 10
    effects = np.array([abs(played(env, kick=i)[1] - rewards).sum() for i in range(sizes.sum())])
    assert effects[blocks <= 2].min() > 0.1
    assert not effects[blocks > 2].any()
    pushed = played(env, action=1.0)
    assert ((pushed[0] != seen).any(0) == np.isin(env.sensor_blocks, (1, 3))).all()
    assert ((pushed[2] != latent).any(0) == np.isin(blocks, (1, 3))).all()
    stages_before, first_effect = sizes[0] // 2 - 1, (pushed[1] != rewards).argmax()
    assert 3 <= first_effect - stages_before <= 5  # the dead time


def test_a_log_under_feedback_has_our_time_convention_and_copies_of_sensors():
    env = hard(0)
    log, idle = env.record(4, 60), env.record(4, 60, feedback=0)
    assert log["reward"][:, 20:].mean() > 0.6 * idle["reward"][:, 20:].mean()
    assert not (log["action"][:, 0].any() or log["reward"][:, 0].any() or idle["action"].any())
    body, target, *_ = np.split(log["latent"][:, 1:], np.cumsum(log["block_sizes"]), -1)
    distance = np.linalg.norm(body[..., -2:] - target[..., -2:], axis=-1)
    np.testing.assert_allclose(log["reward"][:, 1:], -distance, atol=1e-5)
    env.reset(seed=int(np.random.default_rng(0).integers(2**32)))
    np.testing.assert_allclose(env.step(log["action"][0, 1])[0], log["observation"][0, 1], 1e-4)
    noisy = env.record(4, 60, exploration=0.3, feedback=0)["action"][:, 1:]
    assert noisy.std() == pytest.approx(0.3, abs=0.03)
    alike = np.corrcoef(log["observation"].reshape(4 * 61, -1).T)
    assert np.triu(alike > 1 - 1e-8, 1).sum() == 3
