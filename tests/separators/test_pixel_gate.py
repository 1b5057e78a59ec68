"""The gate on drawn frames: a square that the action moves, a target, and a video behind them."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import random_params
from toys import random_batch

from ifactor_jax.agents import make_agent
from ifactor_jax.common.optimisation import STATISTICS
from ifactor_jax.config import preset
from ifactor_jax.method.observe import image_error
from ifactor_jax.records import image_spec
from ifactor_jax.separators import scenes
from ifactor_jax.separators.colour_groups import STEPS, Correlations, Outcomes
from ifactor_jax.separators.pixel_gate import PixelGate

SIDE, BATCH, PLACES = 24, 16, 13
SPEC = image_spec(SIDE, action_size=1)
YELLOW, MAGENTA, CYAN, WHITE = (255, 255, 0), (255, 0, 255), (0, 255, 255), (255, 255, 255)
_TEXTURE = np.random.default_rng(0).integers(0, 40, (48, 4, 4, 3)).repeat(6, 1).repeat(6, 2)
VIDEO = _TEXTURE + np.random.default_rng(1).integers(0, 180, (48, 1, 1, 3))

OBJECTIVE = make_agent(preset("debug", {"env.image_size": SIDE}), SPEC).objective

open_gate = jax.jit(lambda: PixelGate.open(action_size=1, context_size=1))
update = jax.jit(PixelGate.update)


def zero_params():
    """The gate among them is open."""
    return jax.tree.map(np.zeros_like, random_params(OBJECTIVE)[0])


def square(place, top):
    """[..., H, W] bool."""
    rows, columns = np.indices((SIDE, SIDE))
    across = columns - place[..., None, None]
    return (across >= 0) & (across < 2) & (rows >= top) & (rows < top + 2)


def draw(
    generator, still=False, agent_colours=(YELLOW,), tool=False, cue=False, pays=0.0, acts=True
):
    """A tool and a cue are seen only in front of half of the video, as if they were part of it."""
    video = VIDEO[[0, 0]] if still else VIDEO
    moves = generator.integers(-2, 3, (STEPS, BATCH))
    place = generator.integers(4, PLACES - 4, BATCH) + (moves.cumsum(0) - moves[0])
    shown, cue_place = (
        generator.integers(len(video), size=BATCH),
        generator.integers(13, size=BATCH),
    )
    half = (shown < len(video) // 2)[:, None, None]
    masks = {
        "agent": square(place, 0),
        "target": square(generator.integers(PLACES, size=BATCH) + 0 * place, 4),
        "tool": square(place, 8) & half & tool,
        "cue": square(cue_place + 0 * place, 12) & half & cue,
    }
    agent = np.array(agent_colours)[shown * len(agent_colours) // len(video), None, None]
    frames = video[shown ^ generator.integers(2, size=moves.shape)]  # it flickers
    for mask, colour in zip(masks.values(), (agent, MAGENTA, CYAN, WHITE), strict=True):
        frames = np.where(mask[..., None], colour, frames)
    error = generator.normal(size=BATCH) + pays * half[:, 0, 0] * (cue_place - 6) / 4
    context, valid = generator.normal(size=(BATCH, 1)), np.ones(BATCH, bool)
    action = moves[-1] if acts else generator.permutation(moves[-1])
    outcomes = Outcomes(action[:, None] / 2, error, error.var(), context, valid)
    return frames.astype(np.uint8), outcomes, masks


@functools.cache
def trained(tested=0, **scene):
    """The gate, and the share of each thing's pixels that it keeps in new frames.

    It has 150 updates to find the scenes, and `tested` more in which the evidence counts.
    The frames that it learns from are `times` as high, with only video below.
    """
    gate = trained(**scene)[0] if tested else open_gate()
    generator, times = np.random.default_rng(tested), scene.pop("times", 1)
    for number in range(500, 500 + tested) if tested else range(150):
        frames, outcomes, _ = draw(generator, **scene)
        more_video = np.repeat(frames[..., -1:, :, :], (times - 1) * SIDE, -3)
        gate = update(gate, np.concatenate([frames, more_video], -3), outcomes, number)
    frames, _, masks = draw(generator, **scene)
    masks["video"] = ~np.any(list(masks.values()), 0)
    keeps = np.asarray(jax.jit(PixelGate.keeps)(gate, frames))
    return gate, {name: keeps[mask].mean() for name, mask in masks.items() if mask.any()}


def test_it_keeps_the_agent_and_a_target_that_no_action_moves_and_drops_the_video():
    gate, kept = trained()
    assert gate.closed
    assert kept == {"agent": 1, "target": 1, "video": 0}


@pytest.mark.parametrize(("extra", "kept"), [(1, True), (4, False)])
def test_a_colour_is_kept_in_every_place_only_if_its_area_is_steady(extra, kept):
    # Half of the scenes have an area of 3, and the others more: 3.5 ± 0.5, or 5 ± 2.
    empty = scenes.Scenes.empty()
    places = np.zeros(empty.places.shape)
    places[:, 0], places[8:, 1] = 3, extra  # two cells of one coarse colour
    counts = empty._replace(frames=jnp.full(16, 1 / 16), places=jnp.asarray(places / 1600))
    assert jax.jit(scenes.judge)(counts).places[:2].tolist() == [True, kept]


def test_a_floor_at_any_height_is_told_from_a_video_that_has_nearly_its_colour():
    generator, (floor, shadow) = np.random.default_rng(0), ((200, 200, 200), (201, 203, 202))
    video = VIDEO.copy()
    video[::2, :, :8] = shadow
    counts = scenes.Scenes.empty()
    count, judge = jax.jit(scenes.count), jax.jit(scenes.judge)
    for number in range(100):
        shown = generator.integers(len(video), size=32)
        # Its height goes with the scene, so no place has it in all of them.
        is_floor = np.arange(SIDE) // 4 == (shown % 6)[:, None]
        frames = np.where(is_floor[..., None, None], floor, video[shown]).astype(np.uint8)
        counts = count(counts, judge(counts), frames, 4 / (number + 4))
    assert (jax.jit(scenes.kept)(judge(counts), frames) == is_floor[..., None]).all()


def test_it_stays_open_before_a_still_background():
    gate, _ = trained(still=True)
    assert not gate.closed


def test_what_the_action_moves_is_taken_back():
    assert trained(tool=True)[1]["tool"] == 0
    gate, kept = trained(5, tool=True)
    assert gate.closed
    assert (kept["tool"], kept["video"]) == (1, 0)


@pytest.mark.parametrize(("pays", "expected"), [(0.0, 0), (1.0, 1)])
def test_a_cue_is_taken_back_only_if_it_tells_the_reward(pays, expected):
    _, kept = trained(210, cue=True, pays=pays)
    assert (kept["cue"], kept["video"]) == (expected, 0)


def test_a_reward_that_is_always_zero_takes_nothing_back():
    gate, generator = trained(cue=True, pays=1.0)[0], np.random.default_rng(1)
    for number in range(500, 510):
        frames, outcomes, _ = draw(generator, cue=True, pays=1.0)
        small = outcomes._replace(reward_error=1e-3 * outcomes.reward_error, reward_variance=0.0)
        fresh = Correlations.empty(1, 1) if number == 500 else gate.evidence
        gate = update(gate._replace(evidence=fresh), frames, small, number)
    assert not gate.told_reward.any()


def test_the_two_layers_decode_to_the_image_that_they_were_trained_on():
    [model] = OBJECTIVE.world.separators
    features = np.zeros((1, 1, OBJECTIVE.world.spec.block_ends[-1]), np.float32)
    image, params = np.full((1, 1, SIDE, SIDE, 3), 150, np.uint8), zero_params()
    # The front is the mean image. The back is black: 150 below that mean, in steps of 0.25.
    params["decoder"]["params"]["back"]["patch_0"]["bias"] -= 4 * 150 / 255

    @jax.jit
    def decoded(params, image):
        params |= model.update_stats(params, image, 0)
        errors = image_error(model.decoder, params, "decoder", features, model.cut(params, image))
        return errors, model.decode(params, features)

    errors, drawn = jax.device_get(decoded(params, image))
    assert max(errors) < 1e-3
    np.testing.assert_array_equal(drawn, image)


def test_it_opens_if_the_agents_colour_changes_with_the_video():
    assert trained(agent_colours=(YELLOW, CYAN))[1]["agent"] == 0
    assert not trained(5, agent_colours=(YELLOW, CYAN))[0].closed


def test_it_stays_closed_on_a_camera_in_which_the_action_moves_nothing():
    assert trained(5, acts=False)[0].closed


@pytest.mark.parametrize("acts", [True, False])
def test_a_sliver_is_let_pass_alone_only_if_it_tells_the_action(acts):
    # Before four times as much video, the agent and the target are 0.35% of the image.
    assert trained(200, acts=acts, times=4)[0].closed == acts


def test_a_closed_gate_puts_the_video_in_the_back_layer_and_says_so():
    [model], params = OBJECTIVE.world.separators, {STATISTICS: {"pixel_gates": [trained()[0]]}}
    frames, _, masks = draw(np.random.default_rng(1))
    front, back = jax.jit(model.cut)(params, frames)
    of_task = (masks["agent"] | masks["target"])[..., None]
    np.testing.assert_array_equal((front, back), (frames * of_task, frames * ~of_task))
    assert re.search(r"sets aside 9\d% of the area", model.evidence(params).summary)
    assert "lets all pixels pass" in model.evidence(zero_params()).summary


def test_the_gate_and_i3_are_given_what_they_test_of_the_same_step():
    world, batch, key = OBJECTIVE.world, random_batch(SPEC, 5, 2), jax.random.key(0)
    batch.steps.is_first[:] = [[0, 0], [0, 0], [1, 0], [0, 1], [0, 0]]
    params = zero_params() | {"encoder": random_params(OBJECTIVE)[0]["encoder"]}
    params["reward"]["params"]["output"]["bias"] += 0.5

    @jax.jit
    def given(params):
        forward = world.forward(params, None, batch, key, 0)
        asked = OBJECTIVE.auxiliary.rows(forward)[2]
        return world.separators[0]._outcomes(forward), asked.evidence, forward.embedding

    outcomes, evidence, embedding = jax.device_get(given(params))
    np.testing.assert_array_equal(outcomes.action, batch.steps.action[-1])
    np.testing.assert_allclose(outcomes.reward_error, batch.steps.reward[-1] - 0.5, atol=1e-6)
    assert outcomes.valid.tolist() == [True, False]
    np.testing.assert_array_equal(evidence, embedding[1:].reshape(8, -1))
