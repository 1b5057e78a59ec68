import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from ifactor_jax.objectives import MIEstimator
from ifactor_jax.objectives.information import dv_bound, partners, standardise

WITH_GRADIENTS = jax.jit(jax.value_and_grad(dv_bound, (0, 1)))


def test_bound_by_hand_ignores_masked_rows():
    paired, shuffled = jnp.array([1.0, 3.0, 50.0]), jnp.log(jnp.array([2.0, 4.0, 1e9]))
    assert jax.jit(dv_bound)(paired, shuffled, jnp.array([True, True, False])) == pytest.approx(
        2 - np.log(3)
    )


@pytest.mark.parametrize("score", [-1000.0, 1000.0])
@pytest.mark.parametrize("valid", [True, False])
def test_a_constant_critic_finds_nothing(score, valid):
    scores = jnp.full(16, score)
    bound, gradients = WITH_GRADIENTS(scores, scores, jnp.full(16, valid))
    assert bound == pytest.approx(0, abs=1e-3)
    assert np.isfinite(gradients).all()


@pytest.mark.parametrize("seed", range(3))
def test_partners_are_other_valid_rows(seed):
    generator = np.random.default_rng(seed)
    valid, order = generator.random(30) < 0.5, generator.permutation(30)
    chosen = np.asarray(jax.jit(partners)(jnp.array(order), jnp.array(valid)))[valid]
    assert sorted(chosen) == list(np.flatnonzero(valid))
    assert (chosen != np.flatnonzero(valid)).all()


def test_standardising_uses_valid_rows_only():
    got = jax.jit(standardise)(jnp.array([1.0, 5.0, 1e6]), jnp.array([True, True, False]))
    np.testing.assert_allclose(got, [-1, 1, 0])


CRITIC, ADAM = MIEstimator((32, 32)), optax.adam(3e-3)


@jax.jit
def estimate(correlation):
    def bound(params, key, rows):
        x, other = jax.random.normal(key, (2, rows, 2))
        y = correlation * x + jnp.sqrt(1 - correlation**2) * other
        return CRITIC.apply(params, 1e3 + 50 * x, y / 1e6, jax.random.fold_in(key, 1))

    def step(carry, key):
        params, state = carry
        updates, state = ADAM.update(jax.grad(lambda p: -bound(p, key, 256))(params), state)
        return (optax.apply_updates(params, updates), state), None

    keys = jax.random.split(jax.random.key(0), 802)
    params = CRITIC.init(keys[0], jnp.ones((1, 2)), jnp.ones((1, 2)), keys[0])
    (params, _), _ = jax.lax.scan(step, (params, ADAM.init(params)), keys[2:])
    return bound(params, keys[1], 50_000)


@pytest.mark.parametrize("correlation", [0.0, 0.5, 0.8])
def test_mine_finds_the_information_of_gaussians(correlation):
    assert estimate(correlation) == pytest.approx(-np.log(1 - correlation**2), abs=0.06)
