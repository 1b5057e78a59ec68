"""The settings that steer which block takes which factor."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import tiny_config

from ifactor_jax.method.infer import decoder_input, posterior_weights
from ifactor_jax.nets import Latent, PatchDecoder

CONFIG = tiny_config(**{"model.decoder_gradient": 0.25, "model.late_blocks": (300, 100)}).model
KEY = jax.random.key(0)


@pytest.mark.parametrize(("updates", "late"), [(99, [0, 0]), (124, [0, 0.5]), (349, [1, 1])])
def test_the_decoder_reads_late_blocks_late_and_pulls_weakly_on_the_first_two(updates, late):
    def read(x):
        blocks = tuple(x[:, None])
        return decoder_input(CONFIG, Latent(blocks, blocks), updates).features()[::2]

    assert read(jnp.ones(4)).tolist() == [1, 1, *late]
    assert jax.grad(lambda x: read(x).sum())(jnp.ones(4)).tolist() == [0.25, 0.25, *late]


def test_the_kl_presses_on_a_late_block_only_slowly():
    weights = np.array(posterior_weights(CONFIG, 299)) / CONFIG.posterior_weight
    np.testing.assert_allclose(weights, [1, 1, 0, 0.1], atol=1e-6)


@pytest.mark.parametrize(("splits", "additive"), [((2,), True), ((), False)])
def test_the_parts_of_an_additive_decoder_do_not_interact(splits, additive):
    decoder = PatchDecoder((8, 8, 3), (3, 4), (2, 2), 8, splits)
    a, b = jax.random.normal(KEY, (2, 4))
    features = jnp.stack([a, b, jnp.r_[a[:2], b[2:]], jnp.r_[b[:2], a[2:]]])
    images, _ = jax.jit(decoder.init_with_output)(KEY, features)
    assert np.allclose(images[0] + images[1], images[2] + images[3], atol=1e-6) == additive
    assert not np.allclose(images[0], images[2], atol=1e-4)
