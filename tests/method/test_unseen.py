"""A last step whose observation is only a copy teaches its reward, and no dynamics."""

import jax
import numpy as np

from ifactor_jax.config import preset
from ifactor_jax.data.replay_buffer import Sampler, holding
from ifactor_jax.method import agent_with_model
from ifactor_jax.records import ArraySpec, EnvSpec

CONFIG = preset("debug", {"suite": "offline", "model.separator": "none", "train.batch": 1})
SPEC = EnvSpec({"vector": ArraySpec((1,), "float32")}, 1)


def test_it_is_found_and_has_the_priors_state_no_kl_and_nothing_new_to_decode():
    steps = SPEC.zeros(1, 6)
    steps.observation["vector"][0, :, 0] = 1, 1, 2, 2, 3, 4
    steps.is_last[0, [3, 5]], steps.is_first[0, [0, 4]] = True, True
    world, key = agent_with_model(CONFIG, SPEC).world, jax.random.key(0)
    latent = jax.tree.map(lambda x: x[None], world.rssm.initial(1))
    shapes = jax.eval_shape(
        world.init, jax.random.split(key, 5), SPEC.zeros(1, 1).observation, latent
    )
    params = jax.tree.map(lambda x: np.random.default_rng(0).uniform(0, 0.1, x.shape), shapes)

    @jax.jit
    def both():
        batch = (
            Sampler.of(CONFIG)
            ._replace(length=6)
            .draw(holding(jax.device_put(steps)), np.uint32(0), 0)
        )
        forward = world.forward(params, None, batch, key, 0)
        noise = [x[3] for x in world.rssm.noise(forward.posterior_key, (6, 1))]
        before = jax.tree.map(lambda x: x[2], forward.latent)
        return forward, world.imagine_step(params, before, batch.steps.action[3], noise)

    forward, predicted = both()
    assert np.flatnonzero(forward.batch.is_unseen).tolist() == [3]
    assert np.flatnonzero(forward.kl.sum(0) == 0).tolist() == [3]
    np.testing.assert_allclose(forward.latent.features()[3], predicted.features(), atol=1e-5)
    np.testing.assert_array_equal(forward.features[3], forward.features[2])
