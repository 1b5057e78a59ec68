"""Separators as others would write them, on two cameras and a vector."""

import dataclasses

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import random_params
from toys import SPEC, random_batch, tiny_config

import ifactor_jax
from ifactor_jax.agents import make_agent
from ifactor_jax.common.action_units import ActionUnits
from ifactor_jax.common.sharding import take
from ifactor_jax.data.parts import Part
from ifactor_jax.errors import InputError
from ifactor_jax.launch.forms import Forms
from ifactor_jax.method import EnvSpec, LayeredImage, Layers, SortedVector, WholeImage, WholeVector
from ifactor_jax.records import ArraySpec

BOTH = EnvSpec({"image": ArraySpec((8, 8, 6), "uint8"), "vector": ArraySpec((4,), "float32")}, 1)
VECTOR = EnvSpec({"vector": BOTH.observation["vector"]}, 1)
KEY = jax.random.key(0)


class TopHalf(LayeredImage):
    def cut(self, params, image):
        top = image * (np.arange(8) < 4)[:, None, None]
        return Layers(top, image - top)


class OneEach(SortedVector):
    def blocks(self, params):
        return jnp.arange(4)


@dataclasses.dataclass(frozen=True)
class Plain:
    """No subclass, and none of the optional members."""

    whole: WholeVector
    key = "vector"

    def __getattr__(self, name):
        if name not in ("init", "embed", "decode", "losses"):
            raise AttributeError(name)
        return getattr(self.whole, name)


class Changes(WholeVector):
    """The blocks see how the vector has changed."""

    memory_size = 4

    def follow(self, params, x, memory, is_first):
        before = jnp.concatenate([memory[None], x[:-1]])
        return self.embed(params, x - before * ~is_first[..., None]), x


ifactor_jax.register("separator", "plain", lambda spec: Plain(WholeVector(spec)))
ifactor_jax.register("separator", "changes", Changes)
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
    ("agent", "separator"),
    [("ifactor", "object_gate,sensor_gate"), ("ifactor", "plain"), ("tia", "none")],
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
        objective("top_half,object_gate")


def test_with_a_memory_one_step_at_a_time_equals_the_sequence_and_a_reset_clears_it():
    model, steps = objective("changes", VECTOR), VECTOR.zeros(4, 1)
    world, (params, _) = model.world, random_params(model)
    steps.observation["vector"][:, 0] = np.array([1, 3, 1, 3])[:, None]
    steps.is_first[[0, 2]] = True
    whole = jax.jit(lambda: world.observe(params, world.initial(1), steps, None))()
    whole, state = jax.device_get(whole), world.initial(1)
    observe_step = jax.jit(lambda state, step: world.observe_step(params, state, step, None))
    for index in range(4):
        state = observe_step(state, take(steps, index))
        chex.assert_trees_all_close(state, take(whole, index), take(whole, index % 2), atol=1e-5)
    assert whole.memory[:, 0, 0].tolist() == [1, 3, 1, 3]


def test_a_loaded_model_remembers_the_last_step_unless_it_was_imagined():
    trained = objective("changes", VECTOR)
    forms = Forms(VECTOR, (Part("vector", (4,)),), ActionUnits.of(VECTOR))
    model = ifactor_jax.WorldModel(random_params(trained)[0], None, trained.world, forms)
    seen, actions = np.float32([[1] * 4, [3] * 4]), np.zeros((2, 1), "f")

    @jax.jit
    def states():
        first = model.observe(seen[:1], actions[:1])
        imagined = take(model.imagine(first, actions[1:]).state)
        return model.observe(seen, actions), model.observe(seen[1:], actions[1:], first), imagined

    whole, in_parts, imagined = jax.device_get(states())
    chex.assert_trees_all_close(whole, in_parts, atol=1e-5)
    chex.assert_trees_all_equal_shapes_and_dtypes(whole, imagined)  # so a scan can carry either
    assert not imagined._memory.any()


def test_the_default_model_takes_and_predicts_frames_with_odd_and_unequal_sides():
    spec = EnvSpec({"image": ArraySpec((9, 15, 3), "uint8")}, 1)
    trained = make_agent(
        tiny_config(**{"env.image_size": 9, "model.patches": (3,)}), spec
    ).objective
    forms = Forms(spec, (Part("image", (9, 15, 3), cameras=1),), ActionUnits.of(spec))
    frames, actions = np.zeros((2, 9, 15, 3), "u1"), np.zeros((2, 1), "f")

    def shapes():
        model = ifactor_jax.WorldModel(params := trained.init(KEY)[0], None, trained.world, forms)
        future = model.imagine(model.observe(frames, actions), actions)
        return future.observation, trained.world.separators[0].owners(params, frames)

    assert [x.shape for x in jax.eval_shape(shapes)] == [(2, 9, 15, 3), (2, 9, 15, 1)]
