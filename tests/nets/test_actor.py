import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ifactor_jax.nets import Actor
from ifactor_jax.nets.actor import Categorical, CensoredNormal, ClippedNormal, TanhNormal

KEY = jax.random.key(0)


def test_tanh_normal_density_by_hand():
    # u = 0.5 + 2 * 0.25 = 1, and tanh'(1) = 0.41997.
    expected = -(0.25**2) / 2 - np.log(2 * np.sqrt(2 * np.pi)) - np.log(0.41997)
    policy = TanhNormal(jnp.array([0.5]), jnp.array([2.0]))
    assert policy.log_prob(jnp.array([0.25])) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("kind", [TanhNormal, ClippedNormal, CensoredNormal])
def test_saturated_means_stay_finite_and_in_range(kind):
    mean, std, noise = jnp.array([-50.0, 50.0]), jnp.ones(2), jnp.array([0.3, -0.3])

    def total(mean, std):
        return kind(mean, std).sample(noise).sum() + kind(mean, std).entropy(noise)

    assert kind(mean, std).sample(noise).tolist() == [-1, 1]
    value, gradients = jax.jit(jax.value_and_grad(total, (0, 1)))(mean, std)
    assert np.isfinite(value)
    assert np.isfinite(gradients).all()


def test_a_clipped_action_still_has_a_gradient():
    assert jax.grad(lambda mean: ClippedNormal(mean, 1.0).sample(3.0))(0.9) == 1


def test_only_the_censored_std_learns_what_noise_costs_at_the_limit():
    noise = np.random.default_rng(0).normal(size=100_000)

    def slopes(kind):
        return jax.jit(jax.grad(lambda x: kind(*x).sample(noise).mean()))((1.0, 0.3))

    # The mean of min(1, 1 + std noise) is 1 - std / sqrt(2 pi).
    assert slopes(CensoredNormal) == pytest.approx((1, -1 / np.sqrt(2 * np.pi)), abs=0.01)
    assert slopes(ClippedNormal) == pytest.approx((1, 0), abs=0.01)
    actor, features = Actor((4,), 2, "censored_normal"), jnp.ones((1, 3))
    assert type(jax.eval_shape(actor.init_with_output, KEY, features)[0]) is CensoredNormal


def test_the_best_action_of_a_narrow_policy_is_its_mean():
    mean = jnp.array([[0.3], [-0.6]])
    best = jax.jit(TanhNormal(mean, jnp.full((2, 1), 0.05)).best)(KEY)
    np.testing.assert_allclose(best, np.tanh(mean), atol=0.01)


def test_the_papers_actor_starts_with_a_std_of_5():
    actor = Actor((4,), 2, "tanh_normal", min_std=1e-4, output_gain=0)
    policy, _ = jax.jit(actor.init_with_output)(KEY, jnp.ones(3))
    np.testing.assert_allclose(policy.std, 5.0001, rtol=1e-6)


def test_a_categorical_turns_normal_noise_into_its_own_frequencies():
    chances = np.array([0.7, 0.25, 0.05])
    policy = Categorical(jnp.log(chances) + 3)
    noise = np.random.default_rng(0).normal(size=(40_000, 3))
    actions = np.asarray(jax.jit(policy.sample)(noise))
    np.testing.assert_allclose(actions.mean(0), chances, atol=0.006)
    log_probs = jax.jit(policy.log_prob)(noise)
    np.testing.assert_allclose(log_probs, actions @ np.log(chances), atol=1e-5)
    assert jax.jit(policy.entropy)(noise) == pytest.approx(-chances @ np.log(chances))
    assert policy.best(None).tolist() == [1, 0, 0]
