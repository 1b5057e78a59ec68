import dataclasses

import jax
import numpy as np
import pytest
from toys import SPEC

from ifactor_jax.config import preset
from ifactor_jax.method.novelty import Search, novelty


def test_novelty_by_hand():
    # The variance is 1, so the reach is 0.1: a squared distance of d counts (1 + 10 d) ** -2.
    rarity = -np.log([(1 + 41**-2) / 2, 11**-2, (41**-2 + 161**-2) / 2])
    expected = 3 * np.tanh((rarity - rarity.mean()) / rarity.std() / 3)
    got = novelty(np.float32([[1], [0], [3]]), np.float32([[-1], [1]]))
    np.testing.assert_allclose(got, expected - expected.mean(), atol=1e-3)


def test_no_imagined_step_pays_on_average_though_the_later_ones_are_rarer():
    random = np.random.default_rng(0)
    states = random.normal(0, 1, (4, 50, 3)) * np.arange(1, 5)[:, None, None]
    bonus = novelty(states, random.normal(0, 1, (100, 3)))
    np.testing.assert_allclose(bonus.mean(1), 0, atol=1e-5)
    assert bonus.std(1).min() > 0.2


def test_a_seldom_visited_place_is_newer_than_a_crowded_one_in_any_units():
    replayed = np.random.default_rng(0).normal(0, 0.05, (100, 8)) + (np.arange(100) < 5)[:, None]
    states = np.float32([0, 1, 2])[:, None] * np.ones(8)
    crowded, seldom, never = bonus = novelty(states, replayed)
    assert crowded < seldom < never
    np.testing.assert_allclose(novelty(50 * states - 7, 50 * replayed - 7), bonus, atol=1e-3)


def test_states_that_are_all_alike_have_no_bonus_and_a_finite_gradient():
    same = np.ones((4, 3), "f4")
    total, gradient = jax.value_and_grad(lambda x: novelty(x, same).sum())(same)
    assert total == 0
    assert np.isfinite(gradient).all()


def batch(reward, action=0.0):
    steps = SPEC.zeros(*np.shape(reward))
    steps.reward[:], steps.action[..., 0] = reward, action
    return steps


@pytest.mark.parametrize("unit", [1e-3, 1.0, 100.0])
def test_a_batch_counts_by_how_near_its_sequences_come_to_the_best_reward(unit):
    search = Search.start().after(batch(unit * np.float32([[0, 4, 0, 0], [2, 0, 0, 0]])), SPEC)
    assert search.found == pytest.approx((2 + 4) / 4 / 4)
    assert search.after(batch(np.full((2, 4), unit)), SPEC).found == pytest.approx(1.5 / 4 + 1 / 4)
    assert search.after(batch(np.zeros((2, 4))), SPEC).found == pytest.approx(1.5 / 4 + 0.05)


@pytest.mark.parametrize(("last", "found"), [(100, 20), (1, 0.5), (-100, 0.5)])
def test_a_well_paid_ending_counts_as_many_updates(last, found):
    steps = batch([[0, 4], [last, 0]])
    steps.is_terminal[1, 0] = True
    steps.action[1, 0] = 1  # so that a cost is one of effort
    assert Search.start().after(steps, SPEC).found == pytest.approx(found + (last == 1) / 8)


@pytest.mark.parametrize(
    ("of_time", "of_effort", "of_state", "found"),
    [(0, 0, 0, 0), (0.1, 0, 0, 0), (0, 0.1, 0, 0), (1, 7, 0, 0), (0, 0, 5, 1), (0, 3, 3, 0.5)],
)
def test_only_a_cost_that_depends_on_the_state_counts(of_time, of_effort, of_state, found):
    action, state = np.float32([[0, 0], [0, -1], [0, 1]]), np.float32([[0, 0], [0, 0], [1, 1]])
    steps = batch(-of_time - of_effort * action**2 - of_state * state, action)
    steps.is_first[0], steps.reward[0] = True, 0
    assert Search.start().after(steps, SPEC).found == pytest.approx(found, abs=1e-5)


@pytest.mark.parametrize(("low", "high"), [(0.0, 1.0), ((-1.0, -5.0), (1.0, 5.0))])
def test_effort_is_in_the_environments_own_units(low, high):
    spec = dataclasses.replace(SPEC, action_size=2, action_low=low, action_high=high)
    steps, share = spec.zeros(8, 8), np.random.default_rng(0).random((8, 8, 2))
    steps.action[:] = 2 * share - 1
    steps.reward[:] = -np.square(low + share * np.subtract(high, low)).sum(-1)
    assert Search.start().after(steps, spec).found == pytest.approx(0, abs=1e-4)


def test_the_weight_falls_by_e_in_so_many_updates_full_of_reward():
    config, start = preset("small", {"policy.novelty_fade": 2}).policy, Search.start()
    assert start.weight(config) == config.novelty
    paid = start.after(batch([[1.0]]), SPEC).after(batch([[1.0]]), SPEC)
    assert paid.weight(config) == pytest.approx(config.novelty / np.e)
    assert start._replace(found=13.0).weight(config) > 0
    assert start._replace(found=15.0).weight(config) == 0
