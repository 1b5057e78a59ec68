import numpy as np
from toys import random_batch

from ifactor_jax.models.open_loop import forecast, forecast_count
from ifactor_jax.nets import Latent


def test_predictions_meet_the_steps_that_they_stand_for_and_stop_at_a_reset():
    """The state is the sum of the actions so far, and so is the reward."""
    steps = random_batch(length=8, size=2).steps
    sums = steps.action.cumsum(0)
    steps.reward[:], steps.is_first[5, 1] = sums[..., 0], True

    def imagine(latent, action, noise):
        return Latent((latent.h[0] + action + noise,), ())

    noise = np.zeros((forecast_count(8, 4), 2, 1))
    states, later, weight = forecast(imagine, Latent((sums,), ()), steps, noise, np.ones((8, 2)), 4)
    np.testing.assert_allclose(states.h[0][..., 0], later.reward, atol=1e-6)
    np.testing.assert_array_equal(later.reward[:, :, 0].T, [sums[4:, 0, 0], sums[2:6, 0, 0]])
    assert weight[..., 0].sum() == 8
    assert weight[..., 1].T.tolist() == [[1, 0, 0, 0], [1, 1, 1, 0]]
