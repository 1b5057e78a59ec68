"""Blurred frames, and the weight of their loss."""

import jax
import numpy as np
import pytest
from scipy.ndimage import correlate1d

from ifactor_jax.agents import make_agent
from ifactor_jax.config import preset
from ifactor_jax.config.learning import ModelConfig
from ifactor_jax.method.observe import image_weight
from ifactor_jax.nets import PatchDecoder
from ifactor_jax.nets.blurred_images import Blurred, BlurredDecoder, blurred
from ifactor_jax.records import image_spec

FRAMES = np.random.default_rng(0).integers(0, 256, (2, 3, 16, 24, 6), np.uint8)
CENTRE = np.random.default_rng(1).uniform(-0.5, 0.5, (16, 24, 6)).astype(np.float32)


def test_a_blurred_frame_is_a_gaussian_mean_around_every_second_corner():
    taps = np.exp(-np.square(np.arange(-23.5, 24)) / (2 * 1.5**2))

    def summed(x):
        for axis in (2, 3):
            x = correlate1d(x, taps, axis, mode="constant")
        return x[:, :, 1::2, 1::2]

    expected = summed(FRAMES / 255 - 0.5 - CENTRE) / summed(np.ones(FRAMES.shape))
    np.testing.assert_allclose(blurred(FRAMES, CENTRE, 1.5), expected, atol=1e-5)


def test_frames_that_are_blurred_already_differ_by_a_five_hundredth_of_a_level():
    frames = np.concatenate([FRAMES, 0 * FRAMES, 0 * FRAMES + 255])
    again = blurred(Blurred.of(frames, 1.5), CENTRE, 1.5)
    np.testing.assert_allclose(again, blurred(frames, CENTRE, 1.5), atol=1 / 500 / 255 + 2e-7)


def test_the_narrowest_blur_is_the_mean_of_four_pixels():
    expected = (FRAMES / 255 - 0.5).reshape(2, 3, 8, 2, 12, 2, 6).mean((3, 5))
    np.testing.assert_allclose(blurred(FRAMES, None, 1e-3), expected, atol=1e-6)


def test_the_loss_is_the_error_of_the_image_that_is_shown():
    decoder = BlurredDecoder(PatchDecoder((8, 12, 6), (4,), (4,), 8, init_scale=300.0), 2.0)
    features = np.random.default_rng(2).normal(size=(2, 3, 5))
    shown, params = jax.jit(decoder.init_with_output)(jax.random.key(0), features)
    assert shown.shape == FRAMES.shape
    errors = np.square(shown[:, :, ::2, ::2] - blurred(FRAMES, CENTRE, 2.0)).sum((2, 3, 4))
    loss = jax.jit(
        lambda: decoder.apply(params, features, FRAMES, CENTRE, method="squared_error")
    )()
    assert loss == pytest.approx(errors.mean(), rel=1e-4)


@pytest.mark.parametrize(("blur", "samples"), [(0.0, 8 * 8 * 3), (2.0, 4 * 4 * 3)])
@pytest.mark.parametrize("contrast", [0.0, 0.5])
def test_the_mean_image_costs_the_set_nats_unless_nothing_changes(blur, samples, contrast):
    frames = np.full((2, 1, 8, 8, 3), 0.5, np.float32)
    params = {"mean_image": frames[0, 0] - contrast}
    weight = image_weight(ModelConfig(blur=blur, image_nats=30.0), params, frames)
    assert weight * samples * contrast**2 / 2 == pytest.approx(30 if contrast else 0, rel=0.01)


@pytest.mark.parametrize("agent", ["ifactor", "tia"])
def test_the_policys_networks_work_on_patches_of_a_quarter_of_the_pixels(agent):
    [image] = make_agent(preset("small", {"agent": agent}), image_spec(64, 2)).world.separators
    shapes = jax.eval_shape(image.encoder.init, jax.random.key(0), np.zeros((1, 64, 64, 3), "u1"))
    encoder = (shapes["params"]["front"] if agent == "tia" else shapes["params"])["net"]
    assert encoder["patch_0"]["kernel"].shape == (4 * 4 * 3, 24)
