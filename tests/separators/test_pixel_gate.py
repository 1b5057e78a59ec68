"""What tests/release leaves unchecked of the gate that stored runs have, on drawn frames."""

import functools
import re

import jax
import numpy as np
from reference import random_params
from toys import random_batch

from ifactor_jax.agents import make_agent
from ifactor_jax.common.optimisation import STATISTICS
from ifactor_jax.config import preset
from ifactor_jax.method.observe import image_error
from ifactor_jax.records import image_spec
from ifactor_jax.separators._stored.colour_groups import STEPS, Outcomes
from ifactor_jax.separators._stored.pixel_gate import PixelGate

SIDE, BATCH, PLACES = 24, 16, 13
SPEC = image_spec(SIDE, action_size=1)
YELLOW, MAGENTA, CYAN = (255, 255, 0), (255, 0, 255), (0, 255, 255)
_TEXTURE = np.random.default_rng(0).integers(0, 40, (48, 4, 4, 3)).repeat(6, 1).repeat(6, 2)
VIDEO = _TEXTURE + np.random.default_rng(1).integers(0, 180, (48, 1, 1, 3))

CONFIG = preset("debug", {"env.image_size": SIDE, "model.separator": "pixel_gate"})
OBJECTIVE = make_agent(CONFIG, SPEC).objective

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


def draw(generator, tool=False):
    """A tool is seen only in front of half of the video, as if it were part of it."""
    moves = generator.integers(-2, 3, (STEPS, BATCH))
    place = generator.integers(4, PLACES - 4, BATCH) + (moves.cumsum(0) - moves[0])
    shown = generator.integers(len(VIDEO), size=BATCH)
    masks = {
        "agent": square(place, 0),
        "target": square(generator.integers(PLACES, size=BATCH) + 0 * place, 4),
        "tool": square(place, 8) & (shown < len(VIDEO) // 2)[:, None, None] & tool,
    }
    frames = VIDEO[shown ^ generator.integers(2, size=moves.shape)]  # it flickers
    for mask, colour in zip(masks.values(), (YELLOW, MAGENTA, CYAN), strict=True):
        frames = np.where(mask[..., None], colour, frames)
    error, context = generator.normal(size=BATCH), generator.normal(size=(BATCH, 1))
    outcomes = Outcomes(moves[-1, :, None] / 2, error, error.var(), context, np.ones(BATCH, bool))
    return frames.astype(np.uint8), outcomes, masks


@functools.cache
def trained(tested=0, **scene):
    """The gate, and the share of each thing's pixels that it keeps in new frames.

    It has 150 updates to find the scenes, and `tested` more in which the evidence counts.
    """
    gate = trained(**scene)[0] if tested else open_gate()
    generator = np.random.default_rng(tested)
    for number in range(500, 500 + tested) if tested else range(150):
        gate = update(gate, *draw(generator, **scene)[:2], number)
    frames, _, masks = draw(generator, **scene)
    masks["video"] = ~np.any(list(masks.values()), 0)
    keeps = np.asarray(jax.jit(PixelGate.keeps)(gate, frames))
    return gate, {name: keeps[mask].mean() for name, mask in masks.items() if mask.any()}


def test_it_keeps_the_agent_and_a_target_that_no_action_moves_and_drops_the_video():
    gate, kept = trained()
    assert gate.closed
    assert kept == {"agent": 1, "target": 1, "video": 0}


def test_what_the_action_moves_is_taken_back():
    assert trained(tool=True)[1]["tool"] == 0
    gate, kept = trained(5, tool=True)
    assert gate.closed
    assert (kept["tool"], kept["video"]) == (1, 0)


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
