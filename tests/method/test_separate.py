"""Separators as others would write them, on two cameras and a vector."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import random_params
from toys import SPEC, random_batch, tiny_config

import ifactor_jax
from ifactor_jax.agents import make_agent
from ifactor_jax.errors import InputError
from ifactor_jax.method import EnvSpec, LayeredImage, Layers, SortedVector, WholeImage
from ifactor_jax.records import ArraySpec

BOTH = EnvSpec({"image": ArraySpec((8, 8, 6), "uint8"), "vector": ArraySpec((4,), "float32")}, 1)
KEY = jax.random.key(0)


class TopHalf(LayeredImage):
    def cut(self, params, image):
        top = image * (np.arange(8) < 4)[:, None, None]
        return Layers(top, image - top)


class OneEach(SortedVector):
    def blocks(self, params):
        return jnp.arange(4)


ifactor_jax.register("separator", "top_half", TopHalf)
ifactor_jax.register("separator", "one_each", OneEach)


def objective(separator, spec=BOTH, agent="ifactor"):
    sizes = (4,) * {"ifactor": 4, "dreamer": 1}.get(agent, 2)
    settings = {"model.separator": separator, "model.h_sizes": sizes, "model.standardise": False}
    return make_agent(tiny_config(agent=agent, **settings), spec).objective


@pytest.mark.parametrize(
    ("agent", "separator", "expected"),
    [
        # For the top half, the bottom half and each sensor: the blocks that see it at once.
        ("ifactor", "top_half,one_each", [[1, 2], [3, 4], [1], [2], [3], [4]]),
        ("ifactor", "top_half", [[1, 2], [3, 4], *[[1, 2, 3, 4]] * 4]),
        ("dreamer", "top_half", [[1]] * 6),
    ],
)
def test_each_block_sees_only_its_share(agent, separator, expected):
    model = objective(separator, agent=agent)
    world, (params, _), steps = model.world, random_params(model), BOTH.zeros(1, 7)
    image, vector = steps.observation["image"][0], steps.observation["vector"][0]
    image[0, :4], image[1, 4:], vector[2:6] = 200, 200, np.eye(4)  # the last row is left blank
    latent = jax.jit(lambda: world.observe(params, world.rssm.initial(7), steps, None))()
    moved = np.transpose(
        [np.abs(z[0, :6] - z[0, 6]).max(-1) > 1e-5 for z in map(np.array, latent.z)]
    )
    assert [(np.flatnonzero(row) + 1).tolist() for row in moved] == expected


def test_each_sensor_is_rebuilt_from_its_own_block_alone():
    model = objective("one_each")
    features = np.repeat(np.eye(5, 4, dtype="f"), np.diff((0, *model.world.spec.block_ends)), 1)
    vector = np.array(jax.jit(model.world.decode_all)(random_params(model)[0], features)["vector"])
    np.testing.assert_array_equal(np.abs(vector[:4] - vector[4]) > 1e-5, np.eye(4))


@pytest.mark.parametrize(
    ("agent", "separator"), [("ifactor", "pixel_gate,sensor_gate"), ("tia", "none")]
)
def test_there_is_a_loss_on_both_cameras_and_the_vector(agent, separator):
    model, batch = objective(separator, agent=agent), random_batch(BOTH, 4, 5)

    def shapes():
        params, auxiliary = model.init(KEY)
        _, (_, losses) = model.loss(params, auxiliary, batch, KEY, 0)
        return losses.metrics, model.world.predict(params, batch.steps, 2, KEY)[1]

    metrics, predicted = jax.eval_shape(shapes)
    assert {"loss/image", "loss/vector"} <= set(metrics)
    assert predicted.shape == (4, 5, 8, 16, 3)


def test_one_is_skipped_where_its_entry_is_absent_and_two_for_one_entry_are_refused():
    assert list(map(type, objective("one_each", SPEC).world.separators)) == [WholeImage]
    with pytest.raises(InputError, match="one for images and one for vectors"):
        objective("top_half,pixel_gate")
