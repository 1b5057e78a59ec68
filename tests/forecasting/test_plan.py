"""The planner, in a model whose best plan is known."""

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ifactor_jax import InputError, plan
from ifactor_jax.common.action_units import ActionUnits
from ifactor_jax.predictor import Future

KEY, VALVE = jax.random.key(0), ActionUnits((40.0,), (60.0,))


class Level(flax.struct.PyTreeNode):
    """An action adds its distance from 50. The reward is the level, and past 5 the episode ends."""

    action_units: ActionUnits = flax.struct.field(pytree_node=False)

    def imagine(self, state, actions):
        levels = state + jnp.cumsum(actions.ravel() - 50.0)
        return Future(levels, jnp.minimum(levels, 6), None, levels <= 5)


def distance(goal, future, actions):
    return jnp.square(future.observation - goal).sum()


def towards(goal):
    return jax.tree_util.Partial(distance, goal)


def test_it_goes_at_the_limit_and_then_holds():
    for goal, best in ((25.0, [60, 60, 55, 50]), (-13.0, [40, 47, 50, 50])):
        found = plan(Level(VALVE), 0.0, 4, KEY, towards(goal))
        np.testing.assert_allclose(found, np.array(best)[:, None], atol=1)
        assert 40 <= found.min() <= found.max() <= 60


def test_it_keeps_to_given_limits_and_never_does_worse_than_its_start():
    found = plan(Level(VALVE), 0.0, 2, KEY, towards(25.0), limits=(45, 52))
    np.testing.assert_allclose(found, 52, atol=0.01)
    best = np.float32([[60], [60], [55], [50]])
    found = plan(Level(VALVE), 0.0, 4, KEY, towards(25.0), start=best, candidates=1, rounds=1)
    np.testing.assert_allclose(found, best)


def test_by_default_it_earns_rewards_only_until_the_episode_ends():
    choices = ActionUnits(choices=((49, 50, 55, 60),))
    assert plan(Level(choices), 0.0, 3, KEY).tolist() in ([55, 50, 55], [55, 50, 60])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"horizon": 0}, "horizon must be a whole number above 0"),
        ({"limits": (60, 40)}, "with the lower first"),
        ({"start": np.zeros((3, 1))}, r"start must be \[2, 1\]"),
        ({"cost": lambda future, actions: actions}, r"one number, not an array \[2, 1\]"),
    ],
)
def test_a_bad_argument_is_named(given, message):
    with pytest.raises(InputError, match=message):
        plan(Level(VALVE), 0.0, key=KEY, **{"horizon": 2} | given)
