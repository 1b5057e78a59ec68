import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ifactor_jax.nets import ConvDecoder, ConvEncoder, PatchDecoder, PatchEncoder
from ifactor_jax.nets.base import to_pixels, to_unit
from ifactor_jax.nets.patch_images import sort_pixels

KEY = jax.random.key(0)


def count(module, x):
    return sum(leaf.size for leaf in jax.tree.leaves(jax.eval_shape(module.init, KEY, x)))


def test_default_conv_networks_have_the_papers_layers():
    kernels = 16 * (3 * 32 + 32 * 64 + 64 * 128 + 128 * 256) + 32 + 64 + 128 + 256
    assert count(ConvEncoder(), jnp.zeros((1, 64, 64, 3))) == kernels + 1025 * 1024
    kernels = 25 * (1024 * 128 + 128 * 64) + 36 * (64 * 32 + 32 * 3) + 128 + 64 + 32 + 3
    assert count(ConvDecoder(), jnp.zeros((1, 9))) == kernels + 10 * 1024


def test_pixels_survive_scaling():
    pixels = jnp.arange(256, dtype=jnp.uint8)
    np.testing.assert_allclose(to_unit(pixels)[::255], [-0.5, 0.5], atol=1e-6)
    np.testing.assert_array_equal(to_pixels(to_unit(pixels)), pixels)


def test_sorting_puts_patches_together():
    pixels = sort_pixels(jnp.arange(16).reshape(4, 4, 1), (2, 2))
    assert pixels.tolist() == [[0, 1, 4, 5, 2, 3, 6, 7, 8, 9, 12, 13, 10, 11, 14, 15]]


def test_patch_encoder_is_a_stack_of_strided_convolutions():
    encoder = PatchEncoder((5, 6), (4, 2), 7, norm=False, activation=jax.nn.relu)
    image = jax.random.uniform(KEY, (3, 16, 24, 3)) - 0.5
    got, variables = jax.jit(encoder.init_with_output)(KEY, image)
    x, params = image, variables["params"]
    for index, side in enumerate((4, 2)):
        kernel = params[f"patch_{index}"]["kernel"].reshape(side, side, x.shape[-1], -1)
        layout = ("NHWC", "HWIO", "NHWC")
        x = jax.lax.conv_general_dilated(x, kernel, (side, side), "VALID", None, None, layout)
        x = jax.nn.relu(x)
    expected = jax.nn.relu(x.reshape(3, -1) @ params["output"]["kernel"])
    np.testing.assert_allclose(got, expected, atol=1e-5)


@pytest.mark.parametrize(
    "decoder",
    [
        PatchDecoder((16, 24, 3), (5, 6), (4, 2), 7, init_scale=4),
        ConvDecoder((4, 3), (3, 4), (2, 2), 7),
    ],
)
def test_squared_error_is_that_of_the_decoded_image(decoder):
    features = np.random.default_rng(1).normal(size=(2, 3, 5))
    decoded, variables = jax.device_get(jax.jit(decoder.init_with_output)(KEY, features))
    image = np.random.default_rng(0).integers(0, 256, decoded.shape, np.uint8)
    expected = np.square(decoded - (image / 255 - 0.5)).sum((2, 3, 4)).mean()
    error = jax.jit(functools.partial(decoder.apply, method="squared_error"))
    got = error(variables, features, image)
    np.testing.assert_allclose(got, expected, rtol=1e-5)
    centre, weight = image[0, 0] / np.float32(999), np.arange(6.0).reshape(2, 3)
    expected = np.square(decoded - (image / 255 - 0.5 - centre)).sum((2, 3, 4))
    got = error(variables, features, image, centre, weight)
    np.testing.assert_allclose(got, np.sum(weight * expected), rtol=1e-5)


@pytest.mark.parametrize("encoder", [PatchEncoder((3,), (4,), 5), ConvEncoder((3,), (4,), (2,), 5)])
def test_an_encoder_subtracts_the_centre(encoder):
    image = np.random.default_rng(0).integers(0, 256, (2, 8, 8, 3), np.uint8)
    centre = image[0] / np.float32(999)
    got, variables = jax.jit(encoder.init_with_output)(KEY, image, centre)
    expected = jax.jit(encoder.apply)(variables, image / 255 - 0.5 - centre)
    np.testing.assert_allclose(got, expected, atol=1e-5)


def test_an_image_that_patches_do_not_tile_is_refused():
    with pytest.raises(ValueError, match="multiples of 8"):
        PatchEncoder().init(KEY, jnp.zeros((1, 60, 60, 3)))
