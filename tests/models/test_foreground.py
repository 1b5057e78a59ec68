import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from ifactor_jax.models.observation.foreground import Foreground
from toys import SPEC, random_batch

from ifactor_jax.agents import make_agent
from ifactor_jax.config import preset
from ifactor_jax.separators._stored.colour_key import (
    ColourKey,
    colour_index,
    colour_shares,
    standing_out,
)

KEY = jax.random.key(0)
GREY, RED, GREEN = (90, 90, 90), (220, 40, 40), (40, 220, 40)


def two_bars(steered, other, length=4, size=128):
    """Bars on flickering grey. The action moves the one, and the other passes behind it."""
    generator, steps = np.random.default_rng(0), SPEC.zeros(length, size)
    image, (t, b) = steps.observation["image"], np.indices((length, size))
    image[...] = generator.integers(60, 140, (length, size, 8, 8, 1))
    places = generator.integers(8, size=(2, length, size))
    image[t, b, :4, places[1]], image[t, b, :4, places[0]] = other, steered
    steps.action[1:, :, 0] = np.diff(places[0], axis=0) / 7
    return steps


@pytest.mark.parametrize(("steered", "other"), [(RED, GREEN), (GREEN, RED)])
def test_the_foreground_is_the_bar_that_the_action_moves(steered, other):
    steps, foreground = two_bars(steered, other), Foreground(None, ColourKey(1), 1.0)
    np.testing.assert_array_equal(
        learned_cut(foreground, steps).front != 128, image_of(steps, steered)
    )


def image_of(steps, colour):
    return (steps.observation["image"] == colour).all(-1, keepdims=True).repeat(3, -1)


def learned_cut(foreground, steps):
    image, adam = steps.observation["image"], optax.adam(3e-3)

    def step(_, carry):
        params, moments = carry
        change, moments = adam.update(jax.grad(foreground.action_loss)(params, steps), moments)
        return optax.apply_updates(params, change), moments

    def learn():
        params = {
            "colour_key": foreground.key.init(KEY, image),
            "colour_shares": colour_shares(image),
        }
        return foreground.cut(
            jax.lax.fori_loop(0, 300, step, (params, adam.init(params)))[0], image
        )

    return jax.jit(learn)()


def test_a_colour_stands_out_beyond_two_deviations_on_either_side():
    # The mean is 0, and the deviation is the root of 2 x 0.05 x 9 + 2 x 0.05 x 1.
    shares, scores = jnp.array([0.05, 0.05, 0.8, 0.05, 0.05]), jnp.array([-3.0, -1, 0, 1, 3])
    assert standing_out(scores + 5, shares).tolist() == [True, False, False, False, True]
    assert colour_index(np.uint8([255, 16, 47])) == 15 * 256 + 1 * 16 + 2


def test_the_rewarding_blocks_neither_see_the_background_nor_learn_from_it(monkeypatch):
    settings = {"env.image_size": 8, "model.foreground": True, "model.graph": "separate"}
    coarse = {"model.patches": "2", "model.background_stride": 2}
    agent = make_agent(preset("debug", settings | coarse | {"mi.lambdas": "0,0"}), SPEC)
    world, red = agent.world, jnp.arange(4096) == colour_index(np.uint8(RED))
    monkeypatch.setattr(Foreground, "colours", lambda *_: red)
    generator = np.random.default_rng(0)
    params, side = jax.tree.map(
        lambda x: generator.normal(0, 0.3, x.shape).astype("f"), jax.eval_shape(world.init, KEY)
    )

    @jax.jit
    def learn(steps):
        batch = random_batch(length=4, size=2)._replace(steps=steps)
        grads, _ = jax.grad(world.loss, has_aux=True)(params, side, batch, KEY, 0)
        starts = world.rssm.initial(2), agent.init_carry(2)
        learning, acting = (
            world.policy_features(world.observe(params, x, steps, KEY)) for x in starts
        )
        return learning, acting, grads["encoder"]["params"]

    one, other = (learn(two_bars(RED, colour, size=2)) for colour in (GREEN, GREY))
    np.testing.assert_array_equal(one[0], other[0])
    np.testing.assert_allclose(one[0], one[1], atol=1e-5)
    front, back = (
        [x[2][layer]["output"]["kernel"] for x in (one, other)] for layer in ("front", "back")
    )
    np.testing.assert_array_equal(*front)
    assert front[0].any() and (back[0] != back[1]).any()
