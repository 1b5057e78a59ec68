import distrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ifactor_jax.objectives.kl import gaussian_kl, kl_loss


def test_kl_by_hand():
    posterior = distrax.Normal(jnp.array([1.0, 0.0]), jnp.array([1.0, 2.0]))
    prior = distrax.Normal(jnp.zeros(2), jnp.ones(2))
    assert gaussian_kl(posterior, prior, 0.1) == pytest.approx(0.5 + (1.5 - np.log(2)))


def test_the_weight_weakens_only_the_posteriors_gradient():
    def kl(q, p):
        return gaussian_kl(distrax.Normal(*q), distrax.Normal(*p), 0.1)

    one = jnp.ones(1)
    q, p = jax.jit(jax.grad(kl, (0, 1)))((3 * one, 2 * one), (one, one))
    np.testing.assert_allclose(np.ravel(q), [0.1 * 2, 0.1 * (2 - 1 / 2)], rtol=1e-6)
    np.testing.assert_allclose(np.ravel(p), [-2, 1 - (4 + 4)], rtol=1e-6)


def test_free_nats_floor_blocks_1_and_2_together_at_each_step():
    kl = jnp.array([[1.0, 2.0], [1.0, 2.0], [0.4, 0.8], [0.0, 4.0]])  # [block, step]
    loss, gradient = jax.jit(jax.value_and_grad(lambda x: kl_loss(x, (2, 2, 0.25, 0.5), 2, 3.0)))(
        kl
    )
    assert loss == pytest.approx(((2 * 3 + 0.1) + (2 * 4 + 0.2 + 2)) / 2)
    np.testing.assert_allclose(2 * gradient, [[0, 2], [0, 2], [0.25, 0.25], [0.5, 0.5]])
