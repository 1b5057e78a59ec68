import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ifactor_jax.nets import ConvDecoder, ConvEncoder
from ifactor_jax.nets._fast import convolution


def value_and_gradients(function, x, kernel, stride):
    @jax.jit
    def run(x, kernel):
        y, pull_back = jax.vjp(lambda *args: function(*args, stride), x, kernel)
        return y, *pull_back(jnp.cos(jnp.arange(y.size, dtype=y.dtype)).reshape(y.shape))

    return run(x, kernel)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("size", "stride", "sides"),
    [(4, 2, (9, 12)), (5, 2, (5, 7)), (6, 2, (8, 8)), (3, 1, (4, 5)), (2, 3, (6, 8))],
)
def test_matrix_products_equal_lax(size, stride, sides, transposed):
    generator = np.random.default_rng(0)
    kernel = generator.normal(size=(size, size, 3, 4)).astype(np.float32)
    x = generator.normal(size=(3, *sides, 4 if transposed else 3)).astype(np.float32)
    ours, reference = (
        (convolution.matmul_convolve_transposed, convolution.native_convolve_transposed)
        if transposed
        else (convolution.matmul_convolve, convolution.native_convolve)
    )
    results = (value_and_gradients(f, x, kernel, stride) for f in (ours, reference))
    for got, expected in zip(*results, strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=2e-4)


@pytest.mark.parametrize(("platform", "native"), [("cpu", False), ("cuda", True), ("tpu", True)])
def test_the_platform_decides_the_lowering(platform, native):
    encoder, decoder = ConvEncoder((2, 2, 2, 2), width=4), ConvDecoder((2, 2, 2, 3), width=4)
    image, key = jnp.zeros((2, 64, 64, 3), jnp.uint8), jax.random.key(0)
    params = jax.eval_shape(lambda: (encoder.init(key, image), decoder.init(key, jnp.ones((2, 4)))))

    def loss(params):
        embedding = encoder.apply(params[0], image)
        return decoder.apply(params[1], embedding, image, method="squared_error")

    text = jax.export.export(jax.jit(jax.grad(loss)), platforms=[platform])(params).mlir_module()
    assert ("stablehlo.convolution" in text) == native
    assert ("stablehlo.while" in text) != native


def test_the_cpus_chunks_give_the_values_and_gradients_of_the_native_path(monkeypatch):
    encoder = ConvEncoder((2, 3), (4, 3), (2, 2), width=4)
    decoder = ConvDecoder((3, 2, 3), (2, 3, 4), (2, 2, 2), width=4)
    generator, key = np.random.default_rng(0), jax.random.key(0)
    image = generator.integers(0, 256, (4, 9, 12, 12, 3), np.uint8)  # two lanes of three chunks
    shapes = jax.eval_shape(lambda: (encoder.init(key, image), decoder.init(key, jnp.ones((2, 4)))))
    params = jax.tree.map(lambda x: generator.normal(0.1, 0.3, x.shape).astype(x.dtype), shapes)

    def loss(params):
        embedding = encoder.apply(params[0], image)
        error = decoder.apply(params[1], embedding, image, method="squared_error")
        return 3 * error, decoder.apply(params[1], embedding)

    chunked = jax.jit(jax.value_and_grad(loss, has_aux=True))(params)
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *args, cpu, default: default(*args))
    native = jax.jit(jax.value_and_grad(loss, has_aux=True))(params)
    assert all(x.any() for x in jax.tree.leaves(native))
    chex.assert_trees_all_close(chunked, native, rtol=1e-4, atol=1e-4)
