import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import random_batch

from ifactor_jax.nets import IFACTOR_GRAPH, Latent
from ifactor_jax.objectives.mi_terms import mi_gain, mi_pairs

TIME = np.arange(5.0).reshape(5, 1, 1)
# At step t, block i has h = 100 i + t and z = 10 i + t; the action is t / 10.
LATENT = Latent(*(tuple(unit * i + TIME for i in (1, 2, 3, 4)) for unit in (100, 10)))


@jax.jit
def pairs_of(latent):
    batch = random_batch(length=5, size=1)
    batch.steps.action[...] = TIME / 10
    batch.steps.is_last[2] = batch.steps.is_first[3] = True
    batch.returns[:, 0], batch.returns_known[4] = [9, 1, 3, 9, 9], False
    return mi_pairs(IFACTOR_GRAPH, latent, batch, jax.random.key(0))


def test_each_critic_sees_what_the_method_says():
    i1, i2, i3, i4 = jax.device_get(pairs_of(LATENT))
    rewarding, others = [100, 10, 200, 20], [300, 30, 400, 40]
    np.testing.assert_allclose(i1.y[0], [11, 21, 0.1, 0.2, *rewarding])
    np.testing.assert_allclose(i2.y[0], [31, 41, 0.1, 0.2, *rewarding])
    np.testing.assert_allclose(i3.y[0], [11, 31, *rewarding, *others])
    np.testing.assert_allclose(i4.y[0], [21, 41, *rewarding, *others])
    np.testing.assert_allclose(i1.y[:, 3], [0.2, 0, 0.4, 0])  # no next action after a last step
    np.testing.assert_allclose(i2.x[:, :2, 0], [[-1, 1], [1, -1]])
    np.testing.assert_allclose(i4.x[0, :, 0], [0.1, 0.2, 0.3, 0.4])
    assert i1.valid.tolist() == i2.valid.tolist() == [True, True, False, False]
    assert i3.valid.tolist() == i4.valid.tolist() == [True, True, False, True]


def test_of_a_critics_inputs_only_the_present_z_passes_a_gradient():
    gradient = jax.jit(jax.grad(lambda x: sum(pairs.y.sum() for pairs in pairs_of(x))))(LATENT)
    assert not np.any(gradient.h)
    for z in gradient.z:
        assert z.ravel().tolist() == [0, 2, 2, 2, 2]


def test_the_gain_by_hand_with_no_reward_for_a_negative_estimate():
    gain, gradient = jax.value_and_grad(mi_gain)(jnp.array([3.0, 1.0, 2.0, -5.0]), (0.1, 0.5))
    assert gain == pytest.approx(0.1 * 2 + 0.5 * 2)
    np.testing.assert_allclose(gradient, [0.1, -0.1, 0.5, 0])
