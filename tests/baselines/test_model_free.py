import dataclasses
import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import SPEC, SeenDot, random_batch

from ifactor_jax.agents import init_state, make_agent, update
from ifactor_jax.baselines.model_free import curl, dbc, frames, pisac
from ifactor_jax.config import preset
from ifactor_jax.errors import InputError
from ifactor_jax.records import image_spec

AGENTS = ("curl", "dbc", "pisac")
TINY = {
    "env.image_size": 8,
    "model_free.channels": (8, 8),
    "model_free.kernels": (3, 3),
    "model_free.strides": (1, 2),
    "model_free.features": 8,
    "policy.actor": (32,),
    "policy.value": (32,),
}


def test_curls_loss_by_hand():
    queries, keys = jnp.array([[1.0, 0], [0, 2]]), jnp.array([[1.0, 0], [0, 1]])
    form = jnp.array([[3.0, 1], [0, 0.5]])  # the logits are [[3, 1], [0, 1]]
    expected = (math.log(1 + math.exp(-2)) + math.log(1 + math.exp(-1))) / 2
    assert curl.contrastive_loss(queries, keys, form) == pytest.approx(expected)


def test_dbcs_losses_by_hand_with_no_gradient_to_the_futures():
    features, reward = jnp.array([[0.0, 0], [3, 0.5]]), jnp.array([0.0, 1])
    mean, std = jnp.array([[0.0, 0], [3, 0]]), jnp.array([[1.0, 1], [5, 1]])

    def error(mean):
        return dbc.bisimulation_error(features, reward, mean, std, jnp.array([1, 0]), 0.5).sum()

    # The features lie 2.5 and 0.125 apart, and should lie 0.5 + 0.5 x 5 and 0.5 apart.
    assert error(mean) == pytest.approx(0.5**2 + 0.375**2)
    assert not jax.grad(error)(mean).any()
    errors = dbc.prediction_error(mean, std, jnp.array([[2.0, 0], [3, 0]]))
    np.testing.assert_allclose(errors, [1, math.log(5) / 2])


def test_pisacs_loss_by_hand():
    sample, forward, backward, later = jnp.array([[1.0, 0], [0, 0], [1, 3], [3, 1]])[..., None]
    # log e is -0.5 and 0, log b+ is -2 and -0.5, and log b is [[0, -2], [-0.5, -4.5]].
    residual = np.array([-0.5 + 0.6 * 1.5, 4.5 + 0.6 * 0.5])
    ratio = np.array([2 / (1 + math.exp(-2)), 2 / (1 + math.exp(4))])
    loss = pisac.bottleneck_loss(sample, forward, backward, later)
    np.testing.assert_allclose(loss, 0.01 * residual - np.log(ratio), rtol=1e-5)


@pytest.mark.parametrize(("agent", "length"), [("curl", 6), ("dbc", 6), ("pisac", 9)])
def test_the_length_of_a_sequence_follows_the_stack(agent, length):
    assert preset("small", {"agent": agent, "model_free.stack": 5}).train.length == length


def test_learning_sees_the_stacks_that_acting_saw():
    images = np.arange(1, 11, dtype=np.uint8).reshape(5, 2, 1, 1, 1)
    is_first = np.array([[1, 1], [0, 0], [0, 1], [1, 0], [0, 0]], bool)
    stack, seen = np.zeros((2, 1, 1, 3), np.uint8), []
    for step in range(5):
        seen.append(stack := frames.push(stack, images[step], is_first[step]))
    assert [x.reshape(2, 3).tolist() for x in seen[2:]] == [
        [[1, 3, 5], [6, 6, 6]],
        [[7, 7, 7], [6, 6, 8]],
        [[7, 7, 9], [6, 8, 10]],
    ]
    for step in (2, 3, 4):
        np.testing.assert_array_equal(frames.stack_at(images, is_first, step, 3), seen[step])


def test_a_shift_moves_all_channels_alike_and_reaches_every_offset():
    stacks = np.zeros((200, 5, 5, 2), np.uint8)
    stacks[:, 2, 2] = 1, 2
    shifted = np.asarray(frames.shift(stacks, 1, jax.random.key(0)))
    assert (shifted[..., 1] == 2 * shifted[..., 0]).all()
    assert (shifted[..., 0].sum((1, 2)) == 1).all()
    assert shifted[..., 0].any(0).tolist() == np.pad(np.ones((3, 3), bool), 1).tolist()


def test_its_own_loss_trains_the_encoder_alone_at_first_and_the_target_follows():
    config = preset("small", TINY | {"agent": "curl", "model_free.pretrain": 1})
    agent, batch = make_agent(config, SPEC), random_batch(length=config.train.length, size=4)
    step, states = jax.jit(functools.partial(update, agent)), [init_state(agent, 0)]
    for _ in range(2):
        states.append(step(states[-1], batch)[0])
    start, first, second = (jax.device_get(x.agent) for x in states)

    def moved(old, new):
        same = jax.tree.map(np.array_equal, vars(old), vars(new))
        return {name for name, x in same.items() if not jax.tree.all(x)}

    assert moved(start, first) == {"world"}
    assert moved(first, second) == {"world", "side", "actor", "value", "slow_value"}
    leaves = (start.world.params["encoder"], first.world.params["encoder"])
    assert not any(map(np.array_equal, *map(jax.tree.leaves, leaves)))
    expected = jax.tree.map(lambda old, new: 0.95 * old + 0.05 * new, *leaves)
    close = functools.partial(np.testing.assert_allclose, atol=1e-6)
    jax.tree.map(close, first.world.params["statistics"]["target"], expected)


@pytest.mark.parametrize("name", AGENTS)
def test_the_published_encoders_fit_the_frames(name):
    config, spec = preset("paper", {"agent": name}), image_spec(64, 6)
    agent = make_agent(config, spec)
    features, _ = jax.eval_shape(
        agent.encoder.init_with_output, jax.random.key(0), agent.init_carry(2)
    )
    assert features.shape == (2, 50)


@pytest.mark.parametrize(
    ("settings", "spec", "cause"),
    [
        ({}, SeenDot.spec, "needs images alone"),
        ({}, dataclasses.replace(SPEC, discrete=True), "continuous actions"),
        ({"model_free.stack": 4, "train.length": 4}, SPEC, r"needs train\.length=5"),
        ({"model_free.kernels": (3, 7)}, SPEC, "for a map of 6 cells"),
    ],
)
def test_what_does_not_fit_is_named(settings, spec, cause):
    with pytest.raises(InputError, match=cause):
        make_agent(preset("small", TINY | {"agent": "curl"} | settings), spec)
