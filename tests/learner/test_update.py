import functools
import re

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from toys import SPEC, random_batch, tiny_config

from ifactor_jax.learner import train_step
from ifactor_jax.learner.acting import Weights, act
from ifactor_jax.learner.agent import make_agent
from ifactor_jax.learner.state import init_state, state_shapes
from ifactor_jax.learner.update import fit_side, update
from ifactor_jax.records import image_spec
from ifactor_jax.replay import ring as rings
from ifactor_jax.settings.presets import PAPER_RECIPE, preset
from ifactor_jax.sharding import AXIS

KEY = jax.random.key(0)
AGENT = make_agent(tiny_config(**{"train.batch": 7, "policy.starts": 31}), SPEC)
single_update = jax.jit(functools.partial(update, AGENT))
draw = jax.jit(functools.partial(train_step.batch_of_update, AGENT.config))


def stream_steps(seed):
    return jax.tree.map(
        lambda x: x.swapaxes(0, 1), random_batch(length=12, size=2, seed=seed).steps
    )


def test_a_scan_equals_single_updates_traces_once_and_consumes_its_state(monkeypatch):
    traces = []
    monkeypatch.setattr(train_step, "update", lambda *args: traces.append(1) or update(*args))
    step, ring = train_step.make_train_step(AGENT, 3), rings.empty(SPEC, 2, 20)
    scanned, single = init_state(AGENT), init_state(AGENT)
    for seed in range(2):  # the ring grows, then wraps
        ring, given = jax.jit(rings.append)(ring, stream_steps(seed)), scanned
        [(scanned, metrics)] = step([given], [ring])
        assert all(x.is_deleted() for x in jax.tree.leaves(given))
        for index in range(3):
            single, expected = single_update(single, draw(ring, single.seed, single.updates))
            got = {name: values[index] for name, values in metrics.items()}
            chex.assert_trees_all_close(got, expected, rtol=1e-3, atol=1e-4)
    chex.assert_trees_all_close(scanned.world, single.world, rtol=1e-3, atol=1e-4)
    chex.assert_trees_all_close(
        (scanned.actor, scanned.value), (single.actor, single.value), atol=1e-4
    )
    assert scanned.updates == 6
    assert len(traces) == 1


def test_two_devices_make_the_update_of_one_from_a_batch_that_they_do_not_divide():
    assert AGENT.config.train.batch % 2 == AGENT.config.policy.starts % 2 == 1
    ring = jax.jit(rings.append)(rings.empty(SPEC, 2, 12), stream_steps(0))
    mesh = Mesh(jax.devices(), (AXIS,))
    by_stream = NamedSharding(mesh, PartitionSpec(AXIS))
    inputs = [init_state(AGENT)], [ring._replace(steps=jax.device_put(ring.steps, by_stream))]
    step = train_step.make_train_step(AGENT, 3, mesh).lower(*inputs).compile()
    [(shared, metrics)] = jax.device_get(step(*inputs))
    alone = init_state(AGENT)
    for index in range(3):
        alone, expected = single_update(alone, draw(ring, alone.seed, alone.updates))
        got = {name: values[index] for name, values in metrics.items()}
        chex.assert_trees_all_close(got, expected, rtol=1e-3, atol=1e-5)
    chex.assert_trees_all_close(shared, alone, rtol=1e-3, atol=1e-4)
    program = step.as_text()
    assert "u8[1,12,8,8,3]" in program  # each device holds one stream,
    assert "u8[2,12,8,8,3]" not in program  # never both,
    assert re.search(r"f32\[4,96\]\S* dot", program)  # and steps the GRU for 4 of the 7 windows


def test_a_non_finite_update_changes_nothing_but_the_counters():
    good, bad = random_batch(size=7), random_batch(size=7)
    bad.steps.reward[2, 1] = np.nan
    before, _ = single_update(init_state(AGENT), good)
    after, _ = single_update(single_update(before, bad)[0], bad)
    chex.assert_trees_all_equal(after, before.replace(updates=3, skipped=2, skipped_in_a_row=2))
    recovered, _ = single_update(after, good)
    assert (recovered.skipped, recovered.skipped_in_a_row) == (2, 0)


def test_the_mean_image_is_the_mean_of_the_windows_first_frames():
    state, batches = init_state(AGENT), [random_batch(size=7, seed=seed) for seed in range(3)]
    for batch in batches:
        state, _ = single_update(state, batch)
    expected = np.mean([batch.steps.observation["image"][0] for batch in batches], (0, 1))
    np.testing.assert_allclose(state.world.params["mean_image"], expected / 255 - 0.5, atol=1e-6)


def test_an_update_trains_every_network():
    before = init_state(AGENT)
    after, _ = single_update(before, random_batch(size=7))
    for name in ("world", "side", "actor", "value"):
        old, new = (getattr(state, name).params for state in (before, after))
        for (path, x), y in zip(jax.tree.leaves_with_path(old), jax.tree.leaves(new), strict=True):
            assert x.ndim < 2 or (x != y).any(), (name, path)


@pytest.fixture(scope="module")
def critics_trained():
    """A state, its critics' bounds at each of 300 steps on one batch, and the state after them."""
    state = init_state(AGENT)

    @jax.jit
    def train(state):
        _, observed = AGENT.world.loss(
            state.world.params, state.side.params, jax.device_put(random_batch(size=7)), KEY, 0
        )
        return jax.lax.scan(
            lambda state, _: fit_side(AGENT, state, observed.side_inputs), state, length=300
        )

    trained, metrics = train(state)
    return state, np.array([x for name, x in metrics.items() if name.startswith("mi/")]), trained


def test_all_four_critics_raise_their_bounds_and_change_nothing_else(critics_trained):
    before, bounds, after = critics_trained
    assert bounds.shape == (4, 300)
    assert (np.diff(bounds[:, ::30]) > 0).all()
    chex.assert_trees_all_equal(after.replace(side=before.side), before)


def test_the_model_raises_i1_and_i3_and_lowers_i2_and_i4(critics_trained):
    state, world = critics_trained[2], AGENT.world
    side = state.side.params

    def outputs(params):
        def loss(updates):
            return world.loss(params, side, jax.device_put(random_batch(size=7)), KEY, updates)

        (ramped, observed), (without_mi, _) = loss(AGENT.config.mi.ramp), loss(0)
        return jnp.append(world.critics.apply(side, observed.side_inputs), ramped - without_mi)

    values, jacobian = jax.jit(lambda p: (outputs(p), jax.jacrev(outputs)(p)))(state.world.params)
    assert (values[:4] > 0).all()  # clear of the clamp
    *bounds, loss = np.hstack([np.reshape(x, (5, -1)) for x in jax.tree.leaves(jacobian)])
    descent = np.linalg.lstsq(np.transpose(bounds), -loss)[0]
    np.testing.assert_allclose(descent, [0.1, -0.1, 0.1, -0.1], atol=2e-3)


def test_bfloat16_keeps_float32_state_and_nearly_the_same_losses():
    agent = make_agent(AGENT.config, SPEC, jnp.bfloat16)
    state, metrics = jax.jit(functools.partial(update, agent))(
        init_state(AGENT), random_batch(size=7)
    )
    expected_state, expected = single_update(init_state(AGENT), random_batch(size=7))
    chex.assert_trees_all_equal_dtypes((state, metrics), (expected_state, expected))
    chex.assert_trees_all_close(metrics, expected, rtol=0.05, atol=0.02)
    assert metrics["loss/image"] != expected["loss/image"]


def test_the_papers_recipe_and_convolutions_learn_a_batch_and_act():
    narrow = {"model.images": "conv", "model.channels": (2, 2, 2, 2), "model.embedding": 8}
    spec = image_spec(64, 2)
    agent = make_agent(preset("debug", {**PAPER_RECIPE, **narrow}), spec)
    state, batch = init_state(agent), random_batch(spec, length=3, size=2)
    batch.steps.observation["image"][:] //= 4
    step, losses = jax.jit(functools.partial(update, agent)), []
    for _ in range(10):
        state, metrics = step(state, batch)
        losses.append(metrics["loss/world"])
    assert (np.diff(losses) < 0).all()
    first = jax.tree.map(lambda x: x[0], batch.steps)
    _, action = act(agent, Weights.of(state), agent.world.initial(2), first, np.uint32(0), 0, True)
    assert 0.5 < np.abs(action).max() <= 1  # the starting std of 5 saturates most actions


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize("name", ["paper", "large"])
def test_the_full_size_step_exports_for_accelerators(name, platform):
    spec = image_spec(64, 6)
    agent = make_agent(preset(name), spec, jnp.bfloat16, merged=True)
    inputs = [state_shapes(agent)], [jax.eval_shape(lambda: rings.empty(spec, 4, 1000))]
    step = train_step.make_train_step(agent, 100)
    lines = jax.export.export(step, platforms=[platform])(*inputs).mlir_module().splitlines()
    convolutions = [line for line in lines if "stablehlo.convolution" in line]
    assert len(convolutions) == 7 * 3 - 1  # 7 layers with two gradients each, but the pixels'
    assert all("xbf16>" in line and "xf32>" not in line for line in convolutions)
    assert not any(re.search("custom_call|stablehlo.(send|recv|infeed|outfeed)", x) for x in lines)
