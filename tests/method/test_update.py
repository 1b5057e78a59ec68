import dataclasses
import functools
import re

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from reference import AGENTS, CONFIGS, SPEC, UPDATES, reference_batch, trained_state
from toys import random_batch

from ifactor_jax.agents import Compute, make_agent, prepared_shapes, state_shapes, update
from ifactor_jax.common.sharding import AXIS
from ifactor_jax.config import override, preset
from ifactor_jax.data import replay_buffer
from ifactor_jax.data.replay_buffer import Sampler
from ifactor_jax.devices.train_step import make_train_step
from ifactor_jax.method import STEPS, WholeVector
from ifactor_jax.method.novelty import Search
from ifactor_jax.records import ArraySpec, EnvSpec, image_spec

CONFIG, AGENT, single_update = CONFIGS["small"], AGENTS["small"], UPDATES["small"]
SAMPLER = Sampler.of(CONFIG)


@pytest.fixture
def state():
    return trained_state("small")


def test_agents_are_equal_unless_a_setting_that_they_read_differs():
    def agent(**settings):
        return make_agent(override(CONFIG, settings), SPEC)

    same = agent(seed=1, envs=3, steps=5000, **{"train.batch": 9, "tia.solo_weight": 7})
    assert (same, hash(same)) == (AGENT, hash(AGENT))
    for name in ("train.clip", "mi.ramp", "mi.learning_rate", "policy.entropy", "net.init_scale"):
        assert agent(**{name: 7}) != AGENT
    assert make_agent(CONFIG, SPEC, Compute.fastest(jnp.float32, on_cpu=False)) != AGENT


@pytest.mark.long
def test_a_scan_on_two_devices_makes_the_updates_of_one_from_a_batch_they_do_not_divide(state):
    assert CONFIG.train.batch % 2 == 1
    steps = jax.tree.map(lambda x: x.swapaxes(0, 1), random_batch(SPEC, 12, 2).steps)
    buffer = jax.jit(replay_buffer.append)(replay_buffer.empty(SPEC, 2, 12), steps)
    mesh = Mesh(jax.devices(), (AXIS,))
    by_stream = NamedSharding(mesh, PartitionSpec(AXIS))
    inputs = [state], [buffer._replace(steps=jax.device_put(buffer.steps, by_stream))]
    step = make_train_step(AGENT, SAMPLER, 3, mesh).lower(*inputs).compile()
    [(shared, metrics)] = jax.device_get(step(*inputs))
    alone, draw = state, jax.jit(SAMPLER.draw)
    for index in range(3):
        alone, expected = single_update(alone, draw(buffer, alone.seed, alone.updates))
        got = {name: values[index] for name, values in metrics.items()}
        chex.assert_trees_all_close(got, expected, rtol=1e-3, atol=1e-5)
    # A critic's last bias has no gradient but rounding, which Adam turns into whole steps.
    ours, theirs = (x.agent.replace(side=None) for x in (shared, alone))
    chex.assert_trees_all_close(ours, theirs, rtol=1e-3, atol=1e-4)
    program = step.as_text()
    assert "u8[1,12,12288]" in program  # each device holds one stream,
    assert "u8[2,12,12288]" not in program  # never both,
    assert re.search(r"f32\[2,27\]\S* dot", program)  # and steps the GRU for 2 of the 3 sequences


def test_a_non_finite_update_changes_nothing_but_the_counters(state):
    good, bad = reference_batch(), reference_batch()
    bad.steps.reward[2, 1] = np.nan
    before, _ = single_update(state, good)
    after, _ = single_update(single_update(before, bad)[0], bad)
    chex.assert_trees_all_equal(after, before.replace(updates=33, skipped=2, skipped_in_a_row=2))
    recovered, _ = single_update(after, good)
    assert (recovered.skipped, recovered.skipped_in_a_row) == (2, 0)


def test_the_mean_image_is_the_mean_of_the_sequences_first_frames(state):
    state, batches = state.replace(updates=np.int32(0)), [*map(reference_batch, range(3))]
    for batch in batches:
        state, _ = single_update(state, batch)
    expected = np.mean([batch.steps.observation["image"][0] for batch in batches], (0, 1))
    mean_image = state.agent.world.params["mean_image"]
    np.testing.assert_allclose(mean_image, expected / 255 - 0.5, atol=1e-6)


@pytest.mark.parametrize(("updates", "rate"), [(0, 1), (80, 1 / 4), (10**6, 1 / 200)])
def test_the_weights_in_use_are_an_average_whose_span_grows_to_its_limit(state, updates, rate):
    after, _ = single_update(state.replace(updates=np.int32(updates)), reference_batch(seed=1))
    old, new = jax.device_get((state.agent.average, after.agent.weights))
    expected = jax.tree.map(lambda x, y: x + rate * (y - x), old, new)
    chex.assert_trees_all_close(AGENT.policy_params(after.agent), expected, rtol=0, atol=1e-6)


def test_the_statistics_in_use_are_the_newest_and_a_warm_start_takes_the_average(state):
    world, statistics = state.agent.world, {"scales": {"mean": 1}, "statistics": {"sight": 2}}
    source = state.agent.replace(world=world.replace(params=world.params | statistics))
    assert source.weights.world.keys() == world.params.keys()
    assert source.in_use.world["scales"] == {"mean": 1}
    assert source.in_use.world["statistics"] == {"sight": 2}
    warm = AGENT.warm_start(state.agent, source)
    chex.assert_trees_all_equal(warm.weights, warm.average, source.average)


def test_a_warm_start_does_not_search_again_for_what_its_source_has_found(state):
    new, found = state.agent.replace(search=Search.start()), Search(3.0, 5000.0)
    assert AGENT.warm_start(new, new.replace(search=found)).search == found
    assert AGENT.warm_start(new, new.replace(search=None)).search == (0, 0)
    assert AGENT.warm_start(new.replace(search=None), new.replace(search=found)).search is None


def test_what_a_review_finds_is_in_use_at_once(state, monkeypatch):
    (separator,) = AGENT.world.separators
    found = {"mean_image": state.agent.world.params["mean_image"] + 1}
    monkeypatch.setattr(type(separator), "review", lambda *_: found)
    in_use = AGENT.review(state.agent, None).in_use.world
    np.testing.assert_array_equal(in_use["mean_image"], found["mean_image"])


def test_a_replay_keeps_no_vector_whose_scales_still_move():
    class Kept(WholeVector):
        is_kept = True

    def kept(standardise):
        spec = EnvSpec({"vector": ArraySpec((3,), "float32")}, 1)
        agent = make_agent(override(CONFIG, {"model.standardise": standardise}), spec)
        world = dataclasses.replace(agent.world, separators=(Kept(agent.world.spec),))
        objective = dataclasses.replace(agent.objective, world=world)
        return prepared_shapes(dataclasses.replace(agent, objective=objective), spec).keys()

    assert (kept(False), kept(True)) == ({"vector"}, set())


def test_an_update_trains_every_network(state):
    after, _ = jax.device_get(single_update(state, reference_batch(seed=1)))
    for name in ("world", "side", "actor", "value"):
        old, new = (getattr(x.agent, name).params for x in (state, after))
        for (path, x), y in zip(jax.tree.leaves_with_path(old), jax.tree.leaves(new), strict=True):
            # A Donsker-Varadhan bound is the same whatever is added to all of a critic's scores.
            is_idle = name == "side" and re.search("output.*bias", str(path))
            assert is_idle or (x != y).any(), (name, path)


@pytest.mark.long
def test_an_accelerators_bfloat16_keeps_float32_state_and_nearly_the_same_losses(state):
    agent = make_agent(CONFIG, SPEC, Compute.fastest(jnp.bfloat16, on_cpu=False))
    after, metrics = jax.jit(functools.partial(update, agent))(state, reference_batch())
    expected_state, expected = single_update(state, reference_batch())
    chex.assert_trees_all_equal_dtypes((after, metrics), (expected_state, expected))
    chex.assert_trees_all_close(metrics, expected, rtol=0.05, atol=0.02)
    assert metrics["loss/image"] != expected["loss/image"]


def test_three_seeds_at_full_size_lower_for_accelerators_with_every_step_named():
    spec, config = image_spec(64, 6), preset("large")
    agent = make_agent(config, spec, Compute.fastest(jnp.bfloat16, on_cpu=False))
    state, buffer = state_shapes(agent), jax.eval_shape(lambda: replay_buffer.empty(spec, 4, 1000))
    traced = make_train_step(agent, Sampler.of(config), 100).trace([state] * 3, [buffer] * 3)
    program = traced.lower(lowering_platforms=("cuda", "tpu")).as_text(debug_info=True)
    convolutions = [line for line in program.splitlines() if "stablehlo.convolution" in line]
    # For each platform, 7 layers with two gradients each, but for the pixels'.
    assert len(convolutions) == 2 * (7 * 3 - 1)
    assert all("xbf16>" in line and "xf32>" not in line for line in convolutions)
    assert not re.search("custom_call|stablehlo.(send|recv|infeed|outfeed)", program)
    assert [step for step in STEPS if not re.search(rf'["/(]{step}[/)]', program)] == []
