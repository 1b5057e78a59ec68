"""Small plants whose laws are known."""

import functools

import jax
import numpy as np
import pytest
from scipy import signal

from benchmarks import plants
from ifactor_jax import forecasting
from ifactor_jax.data.gaps import fill_gaps
from ifactor_jax.forecasting import Series, effects_of, score
from ifactor_jax.forecasting.series import costs
from ifactor_jax.records import Transition

COUNT = 3000


def series(sensors, actions, episode=10**9):
    is_first = np.arange(len(sensors)) % episode == 0
    vector = np.array(sensors, np.float32).reshape(len(sensors), -1)
    is_gap = fill_gaps(vector, is_first)
    return Series.of(Transition({"vector": vector}, actions, *[is_first] * 4), is_gap)


def fit(sensors, actions, blocks=0, is_discrete=False, updates=0, **options):
    steps = series(sensors, actions, **options)
    return forecasting.fit(
        steps, np.broadcast_to(blocks, steps.sensors.shape[1]), is_discrete, updates
    )


def lagging(seed, count=COUNT):
    """x <- 0.8 x + 0.4 u, 5 steps late, with noise of 0.05. The second input does nothing."""
    random = np.random.default_rng(seed)
    actions = random.uniform(-1, 1, (count, 2))
    pushes = 0.4 * plants.delayed(actions[:, 0], 5) + random.normal(0, 0.05, count)
    return signal.lfilter([1], [1, -0.8], pushes)[:, None], actions


@functools.cache
def of_lagging():
    return fit(*lagging(0, 3 * COUNT))


def observed(forecaster, sensors, actions):
    return forecaster.observe(forecaster.initial(), np.float32(sensors), np.float32(actions))


def verdicts(fitted):
    return [[x.verdict for x in own] for own in effects_of(fitted.responses)]


def test_windows_stop_at_an_episodes_end_and_at_a_gap():
    steps = series([10, 11, 12, 13, np.nan, 15], np.arange(6.0)[:, None], episode=3)
    past, actions, sensors = steps.windows(np.array([1, 3]), lags=2, horizon=2)
    assert (past.numbers[0].tolist(), past.known.tolist()) == ([11, 1, 10], [3, 1])
    assert actions[0, :, 0].tolist() == [2, 4]
    np.testing.assert_array_equal(sensors[..., 0], [[12, np.nan], [np.nan, 15]])


def test_costs_by_hand():
    errors = np.array([[[1.0], [-1.0]], [[np.e**3], [np.nan]]])
    assert costs(errors) == pytest.approx([(0 + 3 / 2) / (1 + 1 / 2)])


def test_it_reaches_the_least_possible_error_through_a_dead_time():
    fitted = of_lagging()
    scores, std = score(fitted, series(*lagging(1))), fitted.forecaster.sensors.std
    least = 0.05 * np.sqrt(np.cumsum(0.64 ** np.arange(50)))
    np.testing.assert_allclose(scores.model[:, 0] * std, least, rtol=0.08)
    np.testing.assert_allclose(scores.persistence[-1], 2**0.5, rtol=0.1)
    np.testing.assert_allclose(scores.coverage_90, 0.9, atol=0.04)
    assert scores.horizons == [1, 2, 5, 10, 20, 50]


def test_the_step_response_has_the_true_sign_size_and_delay():
    fitted = of_lagging()
    (moves,), (idle,) = effects_of(fitted.responses)
    assert (moves.verdict, moves.delay, idle.verdict) == ("raises", 5, "none")
    unit = fitted.forecaster.sensors.std[0] / fitted.forecaster.actions.std[0]
    true = 2 * (1 - 0.8 ** np.maximum(np.arange(50) - 4, 0))
    np.testing.assert_allclose(fitted.responses.mean[:, 0, 0] * unit, true, atol=0.06)


def test_inputs_that_move_together_or_never_are_undetermined():
    sensors, actions = lagging(0)
    inputs = np.stack([actions[:, 0], 3 * actions[:, 0] + 1, np.ones(COUNT)], 1)
    assert verdicts(fit(-sensors, inputs)) == [["undetermined"]] * 3


@pytest.mark.parametrize(("dither", "verdict"), [(0, "undetermined"), (0.3, "lowers")])
def test_under_feedback_it_takes_dither_to_tell_an_effect(dither, verdict):
    random, x, rows = np.random.default_rng(0), 0.0, []
    for noise, own in random.normal(size=(COUNT, 2)):
        action = x + dither * own
        rows.append((x := 0.9 * x - 0.5 * action + 0.2 * noise, action))
    assert verdicts(fit(*np.hsplit(np.array(rows), 2))) == [[verdict]]


def test_a_choice_is_compared_with_the_first():
    random = np.random.default_rng(0)
    chosen = random.integers(3, size=COUNT)
    sensors = signal.lfilter([1], [1, -0.5], random.normal(np.array([1, 1, -1])[chosen], 0.1))
    fitted = fit(sensors, np.eye(3)[chosen], is_discrete=True)
    assert verdicts(fitted) == [["none"], ["lowers"]]
    size = fitted.responses.mean[-1, 1, 0] * fitted.forecaster.sensors.std[0]
    assert size == pytest.approx(-4, abs=0.1)
    assert verdicts(fit(sensors[:99], np.ones((99, 1)), is_discrete=True)) == []


def test_a_faint_effect_is_not_taken_for_a_late_one():
    random = np.random.default_rng(0)
    actions = random.normal(size=(8000, 1))
    sensors = signal.lfilter([1], [1, -0.9], random.normal(0.02 * actions, 0.3), 0)
    ((effect,),) = effects_of(fit(sensors, actions).responses)
    assert effect.verdict == "raises" and effect.delay in (0, None)


@pytest.mark.parametrize(("length", "horizon"), [(11, 10), (51, 50)])
def test_it_is_scored_as_far_as_the_episodes_reach(length, horizon):
    scores = score(fit(*lagging(0), episode=length), series(*lagging(1), episode=length))
    assert scores.horizons[-1] == horizon


def test_a_reading_tells_nothing_before_it_is_taken():
    sensors, actions = lagging(0)
    sensors[np.arange(COUNT) % 12 < 11] = np.nan
    scores = score(fit(sensors, actions, episode=12), series(sensors, actions, episode=12))
    assert scores.persistence[0] > 0.9 and scores.model[0] > 0.2


def test_a_gap_in_the_first_row_costs_little():
    forecaster, (sensors, actions) = of_lagging().forecaster, lagging(1, 30)
    blank = np.where(np.arange(30)[:, None] < 22, np.nan, sensors)
    seen, _ = observed(forecaster, blank[20:24], actions[20:24])
    assert seen.past.numbers[:12:3] == pytest.approx(
        forecaster.sensors.standard(sensors[[23, 22, 22, 22], 0]), abs=1e-5
    )


def test_jax_agrees_with_numpy_from_a_short_past_and_in_parts():
    forecaster, (sensors, actions) = of_lagging().forecaster, lagging(1, 30)
    steps = forecaster.standard(series(sensors, actions))
    past, future, _ = steps.windows(np.array([2]), forecaster.dynamics.lags, 20)
    expected = forecaster.dynamics.roll(past, future)[:, 0]
    past, _ = observed(forecaster, sensors[:1], actions[:1])
    past, _ = forecaster.observe(past, sensors[1:3], actions[1:3])
    pasts, whole = forecaster.imagine(past, actions[3:23])
    np.testing.assert_allclose(forecaster.sensors.standard(whole), expected, atol=1e-4)
    _, rest = forecaster.imagine(jax.tree.map(lambda x: x[9], pasts), actions[13:23])
    np.testing.assert_allclose(rest, whole[10:], atol=1e-4)


def test_a_short_past_is_as_good_as_it_allows():
    """With one reading of x <- 1.6 x - 0.8 x', the best guess is 1.6 / 1.8 of it."""
    random = np.random.default_rng(0)
    sensors = signal.lfilter([1], [1, -1.6, 0.8], random.normal(size=COUNT))
    forecaster = fit(sensors, random.normal(size=(COUNT, 1))).forecaster
    past, _ = observed(forecaster, [[10]], [[0]])
    assert forecaster.imagine(past, np.zeros((1, 1)))[1].item() == pytest.approx(8.89, abs=0.2)


def test_samples_spread_as_the_plant_does_also_past_the_stored_errors():
    forecaster, (sensors, actions) = of_lagging().forecaster, lagging(1, 120)
    past, _ = observed(forecaster, sensors[:20], actions[:20])
    keys = jax.random.split(jax.random.key(0), 2000)
    samples = jax.vmap(forecaster.imagine, (None, None, 0))(past, actions[20:], keys)[1][..., 0]
    true = 0.05 * np.sqrt(np.cumsum(0.64 ** np.arange(100)))
    np.testing.assert_allclose(samples.std(0), true, rtol=0.15)
    np.testing.assert_allclose(
        samples.mean(0), forecaster.imagine(past, actions[20:])[1][:, 0], atol=0.01
    )


def test_gaps_cost_neither_the_law_nor_the_bands():
    def with_gaps(seed):
        sensors, actions = lagging(seed)
        return np.where(
            np.random.default_rng(seed).random((COUNT, 1)) < 0.3, np.nan, sensors
        ), actions

    fitted = fit(*with_gaps(2))
    scores = score(fitted, series(*with_gaps(3)))
    assert scores.model[-1, 0] * fitted.forecaster.sensors.std[0] < 1.1 * 0.05 / 0.6
    np.testing.assert_allclose(scores.coverage_90, 0.9, atol=0.04)
    (sensors, actions), is_gap = lagging(1, 30), np.arange(30)[:, None] > 24
    _, filled = observed(fitted.forecaster, np.where(is_gap, np.nan, sensors), actions)
    np.testing.assert_allclose(filled, sensors, atol=0.2)


def test_a_gap_takes_the_last_reading_of_its_episode_or_else_the_next():
    vector = np.array([[np.nan, 1, np.nan, np.nan, 4, np.nan], [0, 1, 2, 3, 4, 5]]).T
    is_gap = fill_gaps(vector, np.arange(6) % 3 == 0)
    assert vector.T.tolist() == [[1, 1, 1, 4, 4, 4], [0, 1, 2, 3, 4, 5]]
    assert is_gap.sum(0).tolist() == [4, 0]


def test_a_block_reads_only_its_parents_unless_the_log_contradicts_it():
    random, (moved, actions) = np.random.default_rng(1), lagging(0)
    others = signal.lfilter([1], [1, -0.9], random.normal(size=(COUNT, 2)), 0)
    sensors = np.hstack([moved, others, lagging(0)[0] + random.normal(0, 0.01, (COUNT, 1))])
    forecaster = fit(sensors, actions, blocks=[0, 1, 3, 1]).forecaster

    def forecast(sensors, later):
        past, _ = forecaster.observe(forecaster.initial(), sensors, actions[:3])
        return forecaster.imagine(past, later)[1][-1]

    by_sensor, by_action = jax.jacfwd(forecast, (0, 1))(sensors[:3], actions[3:12])
    assert by_action.any((1, 2)).tolist() == [True, False, False, True]
    assert by_sensor[..., 2].any(1).tolist() == [False, False, True, False]


def test_networks_learn_what_no_line_can_and_an_even_effect_varies():
    def squared(seed):
        random = np.random.default_rng(seed)
        actions = random.uniform(-1, 1, (1500, 1))
        return signal.lfilter([1], [1, -0.5], random.normal(actions**2, 0.01), 0), actions

    fitted = fit(*squared(0), updates=400, episode=12)
    scores = score(fitted, series(*squared(1), episode=12))
    assert (scores.model < scores.linear / 5).all()
    assert verdicts(fitted) == [["varies"]]
