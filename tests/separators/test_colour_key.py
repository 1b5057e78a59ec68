import jax
import jax.numpy as jnp
import numpy as np
import optax
from toys import SPEC

from ifactor_jax.agents import make_agent
from ifactor_jax.config import preset
from ifactor_jax.separators._stored.colour_key import colour_shares, standing_out
from ifactor_jax.separators._stored.scenes import colour_index

KEY = jax.random.key(0)
RED, GREEN = (220, 40, 40), (40, 220, 40)


def two_bars(steered, other, length=4, size=128):
    """Bars on flickering grey. The action moves the one, and the other passes behind it."""
    generator, steps = np.random.default_rng(0), SPEC.zeros(length, size)
    image, (t, b) = steps.observation["image"], np.indices((length, size))
    image[...] = generator.integers(60, 140, (length, size, 8, 8, 1))
    places = generator.integers(8, size=(2, length, size))
    image[t, b, :4, places[1]], image[t, b, :4, places[0]] = other, steered
    steps.action[1:, :, 0] = np.diff(places[0], axis=0) / 7
    return steps


def test_the_foreground_is_the_bar_that_the_action_moves():
    config = preset("debug", {"env.image_size": 8, "model.separator": "colour_key"})
    [foreground] = make_agent(config, SPEC).world.separators
    cut = jax.jit(lambda steps: learned_cut(foreground, steps))
    for steered, other in ((RED, GREEN), (GREEN, RED)):
        steps = two_bars(steered, other)
        np.testing.assert_array_equal(np.array(cut(steps).front) != 128, image_of(steps, steered))


def image_of(steps, colour):
    return (steps.observation["image"] == colour).all(-1, keepdims=True).repeat(3, -1)


def learned_cut(foreground, steps):
    image, adam = steps.observation["image"], optax.adam(3e-3)

    def step(_, carry):
        params, moments = carry
        change, moments = adam.update(jax.grad(foreground.action_loss)(params, steps), moments)
        return optax.apply_updates(params, change), moments

    params = {
        "colour_key": foreground.scorer.init(KEY, image),
        "colour_shares": colour_shares(image),
    }
    return foreground.cut(jax.lax.fori_loop(0, 300, step, (params, adam.init(params)))[0], image)


def test_a_colour_stands_out_beyond_two_deviations_on_either_side():
    # The mean is 0, and the deviation is the root of 2 x 0.05 x 9 + 2 x 0.05 x 1.
    shares, scores = jnp.array([0.05, 0.05, 0.8, 0.05, 0.05]), jnp.array([-3.0, -1, 0, 1, 3])
    assert standing_out(scores + 5, shares).tolist() == [True, False, False, False, True]
    assert colour_index(np.uint8([255, 16, 47]), 4) == 15 * 256 + 1 * 16 + 2
