import jax
import jax.numpy as jnp

from benchmarks.flops import count_flops
from ifactor_jax.nets import ConvDecoder, ConvEncoder

KEY = jax.random.key(0)


def test_a_scans_products_count_at_every_step():
    def power(x):
        return jax.lax.scan(lambda y, _: (jax.jit(jnp.dot)(y, x), None), x[:2], length=7)[0]

    assert count_flops(power, jnp.ones((5, 5))) == 7 * 2 * (2 * 5 * 5)


def test_the_papers_image_networks_count_as_by_hand():
    encoder, decoder = ConvEncoder(), ConvDecoder()
    image, features = jnp.zeros((2, 64, 64, 3)), jnp.zeros((2, 1024))
    params = jax.eval_shape(lambda: (encoder.init(KEY, image), decoder.init(KEY, features)))

    def loss(params):
        embedding = encoder.apply(params[0], image)
        return decoder.apply(params[1], embedding, image, method="squared_error")

    first = 31**2 * 16 * 3 * 32  # the pixels need no gradient
    later = 16 * (14**2 * 32 * 64 + 6**2 * 64 * 128 + 2**2 * 128 * 256) + 2 * 1024**2
    later += 25 * (1024 * 128 + 5**2 * 128 * 64) + 36 * (13**2 * 64 * 32 + 30**2 * 32 * 3)
    assert count_flops(jax.grad(loss), params) == 2 * 2 * (2 * first + 3 * later)
