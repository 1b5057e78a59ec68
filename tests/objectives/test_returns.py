import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ifactor_jax.objectives.returns import lambda_returns, look_ahead, stored_returns

REWARD, VALUE = jnp.array([1.0, 2.0, 3.0, 99.0]), jnp.array([99.0, 10.0, 20.0, 40.0])
RETURNS = jax.jit(stored_returns, static_argnums=(3, 4))


@pytest.mark.parametrize(
    ("discount", "lambda_", "expected"),
    [
        ([0.5] * 4, 0.0, [6, 12, 23]),
        ([0.5] * 4, 1.0, [7.75, 13.5, 23]),
        ([0.5] * 4, 0.75, [7.171875, 13.125, 23]),
        ([0.5, 0, 0.5, 0.5], 0.75, [3, 2, 23]),  # the second state is terminal
    ],
)
def test_lambda_returns_by_hand(discount, lambda_, expected):
    np.testing.assert_allclose(
        jax.jit(lambda_returns)(REWARD, VALUE, jnp.array(discount), lambda_), expected
    )


def stored(last=(), count=9, discount=0.5):
    time = np.arange(9)[:, None]
    returns, known = RETURNS(time + 1.0, np.isin(time, last), time < count, discount, 4)
    return returns[:, 0].tolist(), known[:, 0].tolist()


def test_stored_returns_end_with_their_episode():
    assert stored(last=[1, 4]) == ([2, 2, 6.25, 6.5], [True] * 4)


def test_a_return_is_unknown_near_the_end_of_the_replay():
    assert look_ahead(0.5) == 5  # 0.5**5 is the first power below 5%
    returns, known = stored(count=7)
    assert known == [True, True, False, False]
    assert returns[3] == 4 + 5 / 2 + 6 / 4 + 7 / 8
    assert stored(last=[2, 8], count=4)[1] == [True, True, True, False]


def test_no_discount_gives_the_reward():
    assert stored(count=4, discount=0.0) == ([1, 2, 3, 4], [True] * 4)


@pytest.mark.parametrize(("terminal", "known"), [(True, [True] * 2), (False, [False] * 2)])
def test_a_time_limit_leaves_the_returns_before_it_unknown(terminal, known):
    time = np.arange(9)[:, None]
    is_last = time == 1
    _, found = RETURNS(time + 1.0, is_last, time >= 0, 0.5, 4, is_last & terminal)
    assert found[:, 0].tolist() == [*known, True, True]


def test_in_short_episodes_a_time_limit_is_bridged_by_the_mean_reward():
    time = np.arange(9)[:, None]
    returns, known = RETURNS(1.0 + 0 * time, time % 3 == 2, time >= 0, 0.5, 4, time < 0)
    assert (returns[:, 0].tolist(), known.all()) == ([2] * 4, True)
