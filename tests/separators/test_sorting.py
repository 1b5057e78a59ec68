"""Small plants whose true blocks are known by construction. Blocks are counted from 1 here."""

import numpy as np
import pytest
from scipy.signal import lfilter

from ifactor_jax.envs.host.sensor_world import SensorWorld
from ifactor_jax.separators.sorting import NO, UNDETERMINED, YES, Log, Sorting, sort

EPISODES, LENGTH = 60, 80
SHAPE = (EPISODES, LENGTH)


@pytest.fixture
def noise():
    generator = np.random.default_rng(0)
    return lambda: generator.standard_normal(SHAPE)


def lagging(force, keep=0.8):
    return lfilter([(1 - keep**2) ** 0.5], [1, -keep], force)


def late(x, steps=1):
    return np.pad(x, [(0, 0), (steps, 0)])[:, :-steps]


def log_of(readings, action, *outcomes):
    columns = (
        np.stack(x, -1).reshape(EPISODES * LENGTH, -1) for x in (readings, [action], outcomes)
    )
    return Log(*columns, np.tile(np.arange(LENGTH) == 0, EPISODES))


def blocks(*arguments):
    return (sort(log_of(*arguments)).blocks + 1).tolist()


def four_factors(noise):
    action, target, weather = noise(), lagging(noise()), lagging(noise())
    body, machine = (lagging(action + noise()) for _ in range(2))
    return [body, target, machine, weather], action, -np.abs(body - target)


def test_four_factors_get_their_blocks_in_any_units(noise):
    readings, action, reward = four_factors(noise)
    found = sort(log_of(readings, action, reward))
    assert found.relevant.tolist() == [YES, YES, NO, NO]
    assert found.controllable.tolist() == [YES, NO, YES, NO]
    assert found.tells_outcome.tolist() == [True, True, False, False]
    # An AR(1) change has the variance 2 (1 - 0.8), and its noise 1 - 0.8².
    assert found.predicted[3] == pytest.approx(1 - 0.36 / 0.4, abs=0.03)
    warped = [1e9 + readings[0], 1e-9 * readings[1], np.exp(readings[2]), -(readings[3] ** 3)]
    assert blocks(warped, 50 + 7 * action, 1e-6 * reward) == [1, 2, 3, 4]


@pytest.mark.parametrize("own_noise", [0.0, 0.5])
def test_a_chain_with_dead_time_is_followed_to_both_ends(noise, own_noise):
    action = noise()
    chain, upstream = [lagging(late(action, 7) + own_noise * noise())], [lagging(noise())]
    for _ in range(3):
        chain.append(lagging(late(chain[-1]) + own_noise * noise(), 0.5))
        upstream.append(lagging(late(upstream[-1], 4) + 0.5 * noise(), 0.5))
    readings = [*chain, *upstream, lagging(noise())]
    assert blocks(readings, action, chain[-1] + upstream[-1]) == [1] * 4 + [2] * 4 + [4]


@pytest.mark.parametrize("how", ["product", "times_the_action", "gain", "cue", "ending", "rare"])
def test_a_sensor_that_matters_in_an_odd_way_is_kept(noise, how):
    action, odd, other = noise(), lagging(noise()), lagging(noise())
    body = lagging(action * (odd if how == "gain" else 1) + 0.3 * noise())
    cue = np.sign(noise()[:, :1])
    odd = cue * (np.arange(LENGTH) < 2) + 0.01 * noise() if how == "cue" else odd
    extra = {
        "product": odd * other,
        "times_the_action": odd * action,
        "cue": cue * body * (np.arange(LENGTH) > 20),
        "rare": 200.0 * (odd > np.sort(odd, None)[-4]),
    }.get(how, 0)
    ending = (odd > 2) & (how == "ending")
    found = blocks([body, odd, other, lagging(noise())], action, body + extra, ending)
    assert found[:2] == [1, 1 if how == "gain" else 2]  # a gain shares the body's surprise
    # Nothing is cleared while most of the reward is unexplained.
    assert found[2:] == {"product": [2, 4], "rare": [2, 2], "cue": [2, 2]}.get(how, [4, 4])


def test_a_rough_signal_is_found_at_a_long_delay(noise):
    action, tip, gust = noise(), noise(), noise()
    body = lagging(late(action, 40) + late(gust, 30))
    assert blocks([body, tip, gust], action, body + late(tip, 20)) == [1, 2, 2]


def test_a_sensor_that_only_scales_the_noise_is_kept(noise):
    action, storm = noise(), lagging(noise(), 0.95)
    body = lagging(action + np.exp(storm) * noise() / 2)
    assert blocks([body, storm, noise()], action, body) == [1, 2, 4]


def test_switches_are_sorted(noise):
    action, cue, other = (noise() > 0 for _ in range(3))
    assert blocks([cue, other], action, 1.0 * (late(cue) == action)) == [2, 4]


def test_sensors_that_stand_in_for_each_other_are_all_kept(noise):
    (body, target, *others), action, reward = four_factors(noise)
    readings = [body, body, 3 - body + 0.05 * noise(), target, np.tanh(target), *others]
    assert blocks(readings, action, reward) == [1, 1, 1, 2, 2, 3, 4]


def test_what_the_log_cannot_tell_is_undetermined_and_in_block_1(noise):
    readings, action, reward = four_factors(noise)
    found = sort(log_of([*readings, np.ones(SHAPE)], action, 0 * reward))
    assert found.relevant.tolist() == [UNDETERMINED] * 5
    assert (found.blocks + 1).tolist() == [1, 2, 1, 2, 1]
    assert found.varies.tolist() == [True] * 4 + [False]
    assert blocks(readings, 0 * action, reward) == [1, 1, 1, 3]
    assert blocks(readings, action, noise()) == [1, 2, 1, 2]
    assert not sort(Log(*(x[:500] for x in log_of(readings, action, reward)))).blocks.any()


def test_a_controller_that_never_explores_hides_nothing(noise):
    target, body, action, shake = lagging(noise()), *np.zeros((2, *SHAPE)), 0.3 * noise()
    for t in range(1, LENGTH):
        action[:, t] = target[:, t - 1] - body[:, t - 1]
        body[:, t] = 0.9 * body[:, t - 1] + 0.5 * action[:, t] + shake[:, t]
    found = sort(log_of([body, target], action, -np.abs(body - target)))
    assert found.relevant.tolist() == [YES, YES]
    assert found.controllable[0] != NO
    assert found.controllable[1] != YES


def test_both_verdicts_are_revised_when_the_world_changes(noise):
    readings, action, reward = four_factors(noise)
    before = sort(log_of(readings, action, reward))
    short = Log(*(x[:640] for x in log_of(readings, action, reward)))
    assert (sort(short, before).blocks + 1).tolist() == [1, 2, 3, 4]
    assert sort(short, Sorting.unknown(4)).blocks.max() < 2
    readings[3] = lagging(action + 2 * noise())
    after = sort(log_of(readings, action, reward + readings[3]), before)
    assert (after.blocks + 1).tolist() == [1, 2, 3, 1]


def test_a_generated_world_under_feedback_control():
    world = SensorWorld(world=200, sensors=2, depth=2, dead_time=4, redundant=4, crossed=0)
    log = world.record(episodes=80, steps=99, exploration=0.3)
    columns = (log[name].reshape(8000, -1) for name in ("observation", "action", "reward"))
    found = sort(Log(*columns, np.arange(8000) % 100 == 0))
    assert (found.blocks + 1).tolist() == world.sensor_blocks.tolist()
