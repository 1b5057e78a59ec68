import types

import jax
import numpy as np
from toys import random_batch

from ifactor_jax.method import losses
from ifactor_jax.nets import Latent


def test_predictions_meet_the_steps_that_they_stand_for_and_stop_at_a_reset(monkeypatch):
    """The state is the sum of the actions so far, and so is the reward."""
    steps = random_batch(length=8, size=2).steps
    sums = steps.action.cumsum(0)
    steps.reward[:], steps.is_first[5, 1] = sums[..., 0], True

    given = []
    monkeypatch.setattr(losses, "head_terms", lambda *x: given.extend(x) or {"reward": 0})
    model = types.SimpleNamespace(
        rssm=types.SimpleNamespace(noise=lambda key, shape: None),
        imagine=lambda params, start, actions, noise: start.h[0] + actions.cumsum(0),
        heads=types.SimpleNamespace(blocks=1),
    )
    forward = types.SimpleNamespace(
        params=None,
        batch=types.SimpleNamespace(steps=steps),
        latent=Latent((sums,), ()),
        posterior_key=jax.random.key(0),
    )
    assert list(losses.OpenLoop(model, 4).losses(forward).terms) == ["open_loop_reward"]
    *_, predicted, later, mask = given
    np.testing.assert_allclose(predicted[..., 0], later.reward, atol=1e-6)
    np.testing.assert_array_equal(later.reward[:, :, 0].T, [sums[4:, 0, 0], sums[2:6, 0, 0]])
    assert mask[..., 0].all()
    assert mask[..., 1].T.tolist() == [[1, 0, 0, 0], [1, 1, 1, 0]]
