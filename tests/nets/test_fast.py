"""Every fast path gives the values and the gradients of the plain code."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ifactor_jax.nets import Actor, BlockRSSM, ConvDecoder, ConvEncoder, PatchDecoder
from ifactor_jax.nets.compute import Compute
from ifactor_jax.nets.denoised_rssm import DenoisedRSSM

KEY = jax.random.key(0)
PLAIN = Compute()
CPU, ACCELERATOR = (Compute.fastest(jnp.float32, on_cpu) for on_cpu in (True, False))


def random_like(function, *args, mean=0.0):
    """Random arrays in the shapes of `function(*args)`."""
    generator = np.random.default_rng(0)
    shapes = jax.eval_shape(function, *args)
    return jax.tree.map(lambda x: generator.normal(mean, 0.3, x.shape).astype(x.dtype), shapes)


def with_gradient(function, compute, inputs):
    """The gradient of a sum that weighs each output differently, and the outputs."""

    def total(inputs):
        outputs = function(compute, inputs)
        return sum(jnp.sin(x).sum() for x in jax.tree.leaves(outputs)), outputs

    return jax.jit(jax.grad(total, has_aux=True))(inputs)


def assert_as_plain(function, compute, inputs):
    """Returns the fast gradient."""
    fast, plain = (with_gradient(function, x, inputs) for x in (compute, PLAIN))
    chex.assert_trees_all_close(fast, plain, rtol=1e-3, atol=1e-4)
    return fast[0]


@pytest.mark.parametrize(
    ("compute", "kind", "blocks", "steps"),
    [(CPU, DenoisedRSSM, 3, 3), (ACCELERATOR, None, 4, 17), (ACCELERATOR, None, 2, 2)],
    ids=["hoisted", "merged in a loop", "the rewarding blocks merged and unrolled"],
)
def test_the_rssm(compute, kind, blocks, steps):
    count = 3 if kind else 4
    sizes = ((5, 4, 3, 2)[:count], (3, 2, 2, 1)[:count], 2, 6)

    def example():
        rssm, shape = (kind or BlockRSSM)(*sizes), (steps, 2)
        start, noise = rssm.initial(2).first(blocks), rssm.noise(KEY, shape)
        params = rssm.init(KEY, start, method="prior")
        return params, start, jnp.zeros((*shape, 6)), jnp.zeros((*shape, 2)), noise

    def run(compute, inputs):
        params, start, embedding, action, noise = inputs
        rssm = (kind or compute.rssm)(*sizes, **compute.options)
        is_first = np.arange(2 * steps).reshape(steps, 2) == 3
        latent, posteriors = rssm.apply(params, start, embedding, action, is_first, noise)
        priors = rssm.apply(params, latent, method="prior")
        imagined = rssm.apply(params, start, action[0], [x[0] for x in noise], method="imagine")
        return latent, imagined, [(x.loc, x.scale) for x in (*posteriors, *priors)]

    assert_as_plain(run, compute, random_like(example))


def test_merged_blocks_read_exactly_nothing_of_other_blocks_than_their_parents():
    rssm = ACCELERATOR.rssm((5, 4, 3, 2), (3, 2, 2, 1), 2, 6)
    start, noise = random_like(lambda: (rssm.initial(1), rssm.noise(KEY, (1,))))
    params = random_like(lambda: rssm.init(KEY, start, method="prior"))

    def second_block(start, action):
        return rssm.apply(params, start, action, noise, method="imagine").block(1).sum()

    by_start, by_action = jax.jit(jax.grad(second_block, (0, 1)))(start, np.ones((1, 2), "f4"))
    assert [[bool(np.any(x)) for x in part] for part in by_start] == [[1, 1, 0, 0]] * 2
    assert not np.any(by_action)


def test_a_rollout():
    rssm, actor = BlockRSSM((5, 4, 3, 2), (3, 2, 2, 1), 2, 6), Actor((4,), 2)
    start, noise = random_like(lambda: (rssm.initial(3, True), rssm.noise(KEY, (4, 3))))
    model = random_like(lambda: rssm.init(KEY, start, method="prior"))
    action_noise = random_like(lambda: jnp.zeros((4, 3, 2)))

    def run(compute, params):
        def step(*inputs):
            return rssm.apply(model, *inputs, method="imagine")

        return compute.ops.rollout(
            lambda x: actor.apply(params, x), step, start, action_noise, noise
        )

    assert_as_plain(run, CPU, random_like(lambda: actor.init(KEY, start.features())))


@pytest.mark.parametrize(
    ("size", "stride", "sides"), [(4, 2, (9, 12)), (5, 2, (5, 7)), (3, 1, (4, 5)), (2, 3, (6, 8))]
)
def test_convolutions(size, stride, sides):
    shapes = ((2, *sides, 3), (2, *sides, 4), (size, size, 3, 4))

    def run(compute, inputs):
        (fine, coarse, kernel), ops = inputs, compute.ops
        return ops.convolve(fine, kernel, stride), ops.convolve_transposed(coarse, kernel, stride)

    assert_as_plain(run, CPU, random_like(lambda: list(map(jnp.zeros, shapes))))


def test_chunks_of_frames():
    encoder = ConvEncoder((2, 3), (4, 3), (2, 2), width=4)
    decoder = ConvDecoder((3, 3), (5, 4), (2, 2), width=4)
    image = np.random.default_rng(0).integers(0, 256, (4, 9, 12, 12, 3), np.uint8)  # 2 x 3 chunks

    def init():
        return encoder.init(KEY, image), decoder.init(KEY, jnp.ones((2, 4)))

    def run(compute, params):
        embedding = encoder.clone(**compute.options).apply(params[0], image)
        decode = decoder.clone(**compute.options).bind(params[1])
        return decode.squared_error(embedding, image) / 100, decode(embedding) / 100

    gradient = assert_as_plain(run, CPU, random_like(init, mean=0.1))
    assert all(np.abs(x).max() > 1e-3 for x in jax.tree.leaves(gradient))


@pytest.mark.parametrize(("dtype", "tolerance"), [(jnp.float32, 1e-3), (jnp.bfloat16, 0.05)])
def test_the_gradient_of_a_nearly_exact_patch_decoder(dtype, tolerance):
    decoder, features = PatchDecoder((16, 16, 3), (6,), (4,), 7), jax.random.normal(KEY, (20, 5))
    params = random_like(decoder.init, KEY, features)
    decoded = np.asarray(jax.jit(decoder.apply)(params, features))
    image = 1.3 * decoded + decoded.std() * random_like(lambda: decoded)
    assert_near(decoder, Compute.fastest(dtype, True), params, features, image, tolerance)


@pytest.mark.parametrize(
    "decoder", [PatchDecoder((64, 64, 3), (4,), width=8), ConvDecoder((4, 3), (8, 8), (8, 8), 8)]
)
def test_bfloat16_gradients_summed_over_many_pixels_stay_accurate(decoder):
    features, image = jax.random.normal(KEY, (101, 5)), np.zeros((101, 64, 64, 3), np.uint8)
    params = jax.jit(decoder.init)(KEY, features)
    assert_near(decoder, Compute.fastest(jnp.bfloat16, True), params, features, image, 0.1)


def assert_near(decoder, compute, params, features, image, tolerance):
    def gradient(module):
        error = jax.grad(lambda p, *inputs: module.apply(p, *inputs, method="squared_error"))
        return map(np.asarray, jax.tree.leaves(jax.jit(error)(params, features, image)))

    for fast, plain in zip(
        gradient(decoder.clone(**compute.options)), gradient(decoder), strict=True
    ):
        assert np.linalg.norm(fast - plain) < tolerance * np.linalg.norm(plain)
