"""Every fast path gives the values and the gradients of the plain code."""

import dataclasses

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ifactor_jax.config import preset
from ifactor_jax.method import ModelSpec, SortedVector
from ifactor_jax.nets import Actor, Block, BlockRSSM, ConvDecoder, ConvEncoder, Latent, PatchDecoder
from ifactor_jax.nets.base import elu
from ifactor_jax.nets.compute import Compute
from ifactor_jax.nets.graph import IFACTOR_GRAPH
from ifactor_jax.records import ArraySpec, EnvSpec

KEY = jax.random.key(0)
PLAIN = Compute()
CPU, ACCELERATOR = (Compute.fastest(jnp.float32, on_cpu) for on_cpu in (True, False))
GRAPH = (Block((0, 1), True, True), Block((0, 1), False, True), Block((0, 2), True, False))
RSSM = ((5, 4, 3), (3, 2, 1), 2, 6, GRAPH)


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
    """Returns the fast gradient and outputs."""
    fast, plain = (with_gradient(function, x, inputs) for x in (compute, PLAIN))
    chex.assert_trees_all_close(fast, plain, rtol=1e-3, atol=1e-4)
    return fast


def run_rssm(compute, inputs):
    params, start, embedding, action, noise = inputs
    rssm = compute.rssm(*RSSM, **compute.options)
    is_first = np.array([[False, False], [False, True], [False, False]])
    latent, posteriors = rssm.apply(params, start, embedding, action, is_first, noise)
    priors = rssm.apply(params, latent, method="prior")
    imagined = rssm.apply(params, start, action[0], [x[0] for x in noise], method="imagine")
    normals = [[(x.loc, x.scale) for x in kind] for kind in (posteriors, priors)]
    return list(zip(*latent, *imagined, *normals, strict=True))  # by block


@pytest.fixture(scope="module")
def rssm_inputs():
    def example():
        start, noise = (rssm := BlockRSSM(*RSSM)).initial(2), rssm.noise(KEY, (3, 2))
        params = rssm.init(KEY, start, method="prior")
        return params, start, jnp.zeros((3, 2, 6)), jnp.zeros((3, 2, 2)), noise

    return random_like(example)


def test_the_merged_rssm_in_a_loop_and_its_rewarding_blocks_unrolled(rssm_inputs, monkeypatch):
    params, start, *others = rssm_inputs
    rewarding = jax.jit(lambda x: run_rssm(ACCELERATOR, x))((params, start.first(2), *others))
    monkeypatch.setattr("ifactor_jax.nets._fast.ops._MAX_UNROLLED", 2)
    _, blocks = assert_as_plain(run_rssm, ACCELERATOR, rssm_inputs)
    chex.assert_trees_all_close(rewarding, blocks[:2], atol=1e-5)


def test_a_merged_block_reads_exactly_nothing_but_its_parents(rssm_inputs):
    rssm, (params, start, _, actions, noises) = ACCELERATOR.rssm(*RSSM), rssm_inputs
    noise = [x[0] for x in noises]

    def second_block(start, action):
        return rssm.apply(params, start, action, noise, method="imagine").block(1).sum()

    by_start, by_action = jax.jit(jax.grad(second_block, (0, 1)))(start, actions[0])
    assert [[bool(np.any(x)) for x in part] for part in by_start] == [[True, True, False]] * 2
    assert not np.any(by_action)


def test_blocks_without_sensors_are_skipped():
    @dataclasses.dataclass(frozen=True)
    class InOneAndThree(SortedVector):
        def blocks(self, params):
            return jnp.array([0, 2, 0])

    config, env = preset("debug"), EnvSpec({"vector": ArraySpec((3,), "float32")}, 1)
    spec = ModelSpec(config.model, config.net, env, IFACTOR_GRAPH, PLAIN)

    def example():
        x, features = jnp.zeros((2, 2, 3)), jnp.zeros((2, 2, spec.block_ends[-1]))
        return InOneAndThree(spec).init(jax.random.split(KEY), x, features), x, features

    def run(compute, inputs):
        (params, x, features), part = inputs, InOneAndThree(spec._replace(compute=compute))
        return part.embed(params, x), part.decode(params, features)

    assert_as_plain(run, CPU, random_like(example))


def test_a_rollout():
    actor, start = Actor((4,), 2), Latent(*random_like(lambda: [(jnp.zeros((3, 2)),)] * 2))
    action_noise, noise = random_like(lambda: jnp.zeros((2, 4, 3, 2)))

    def step(latent, action, noise):
        (h,), (z,) = latent
        return Latent((jnp.tanh(h + z * action),), (h + noise,))

    def run(compute, params):
        return compute.ops.rollout(
            lambda x: actor.apply(params, x), step, start, action_noise, noise
        )

    assert_as_plain(run, ACCELERATOR, random_like(lambda: actor.init(KEY, start.features())))


@pytest.mark.parametrize(
    ("size", "stride", "sides"), [(4, 2, (9, 12)), (5, 2, (5, 7)), (3, 1, (4, 5)), (2, 3, (6, 8))]
)
def test_convolutions(size, stride, sides):
    shapes = ((2, *sides, 3), (2, *sides, 4), (size, size, 3, 4))

    def run(compute, inputs):
        (fine, coarse, kernel), ops = inputs, compute.ops
        return ops.convolve(fine, kernel, stride), ops.convolve_transposed(coarse, kernel, stride)

    inputs = random_like(lambda: list(map(jnp.zeros, shapes)))
    by_xla = with_gradient(run, ACCELERATOR, inputs)
    chex.assert_trees_all_close(assert_as_plain(run, CPU, inputs), by_xla, rtol=1e-3, atol=1e-4)
    assert "stablehlo.convolution" not in jax.jit(lambda x: run(PLAIN, x)).lower(inputs).as_text()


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

    gradient, _ = assert_as_plain(run, CPU, random_like(init, mean=0.1))
    assert all(np.abs(x).max() > 1e-3 for x in jax.tree.leaves(gradient))


@pytest.mark.parametrize(("dtype", "tolerance"), [(jnp.float32, 1e-5), (jnp.bfloat16, 0.02)])
@pytest.mark.parametrize("inputs", [3, 9], ids=["square", "thin"])
def test_a_matmul(inputs, dtype, tolerance):
    def run(compute, factors):
        return compute.ops.matmul(factors[0], factors[1].astype(dtype))

    factors = random_like(lambda: (jnp.zeros((2, 4, inputs)), jnp.zeros((inputs, 2))))
    fast, plain = (with_gradient(run, x, factors) for x in (CPU, PLAIN))
    chex.assert_trees_all_close(fast[1], plain[1], atol=1e-6)
    chex.assert_trees_all_close(fast[0], plain[0], atol=tolerance)


def test_elu_is_jaxs_own():
    x = np.float32([-200, -3, -1e-3, 0, 1e-3, 3, 200])
    ours, theirs = (jax.jit(jax.vmap(jax.value_and_grad(f)))(x) for f in (elu, jax.nn.elu))
    np.testing.assert_allclose(ours, theirs, atol=1e-7)


@pytest.mark.parametrize(
    "decoder", [PatchDecoder((64, 64, 3), (4,), width=8), ConvDecoder((4, 3), (8, 8), (8, 8), 8)]
)
def test_bfloat16_gradients_summed_over_many_pixels_stay_accurate(decoder):
    features, image = jax.random.normal(KEY, (101, 5)), np.zeros((101, 64, 64, 3), np.uint8)
    params = jax.jit(decoder.init)(KEY, features)

    def gradient(module):
        error = jax.grad(lambda p, *inputs: module.apply(p, *inputs, method="squared_error"))
        return map(np.asarray, jax.tree.leaves(jax.jit(error)(params, features, image)))

    rounded = gradient(decoder.clone(**Compute.fastest(jnp.bfloat16, on_cpu=True).options))
    for fast, plain in zip(rounded, gradient(decoder), strict=True):
        assert np.linalg.norm(fast - plain) < 0.1 * np.linalg.norm(plain)
