"""Drawn worlds whose objects, and whose causes, are known."""

import functools

import jax
import numpy as np
import pytest
from scipy import ndimage, signal

from ifactor_jax.separators.objects import ASIDE, MIN_FRAMES, Sight, judge, review, reviewed
from ifactor_jax.separators.objects.ground import ground
from ifactor_jax.separators.objects.looks import Looks, Pixels, one_map
from ifactor_jax.separators.objects.search import _distinct
from ifactor_jax.separators.objects.slots import found_again, in_chunks
from ifactor_jax.separators.sorting import Log

SIDE, EPISODE = 32, 50
RED, GREEN, BLACK = (240, 30, 30), (20, 230, 40), (0, 0, 0)
BLANK = Sight.blank(SIDE, SIDE, 3)


def walk(random, count, low=(4, 4), high=(27, 27)):
    """The actions [N, 2], where they take a disc [N, 2], and the episodes' starts [N]."""
    actions, is_first = random.uniform(-1, 1, (count, 2)), np.arange(count) % EPISODE == 0
    places = random.uniform(low, high, (count, 2))
    for t in np.flatnonzero(~is_first):
        places[t] = np.clip(places[t - 1] + 2 * actions[t], low, high)
    return actions, places, is_first


def video(random, count):
    """Patches of dull colours that come and go."""
    coarse = ndimage.gaussian_filter1d(random.normal(size=(count, 4, 4, 3)), 2, 0)
    blur = ndimage.zoom(np.eye(4), (SIDE / 4, 1), order=1)
    levels = np.einsum("yi,nijc,xj->nyxc", blur, coarse / coarse.std(), blur, optimize=True)
    return 125 + 15 * levels + 40 * levels[..., :1]


def drawn(frames, *discs):
    for places, colour in discs:
        offsets = np.indices((SIDE, SIDE)) - places[..., None, None]
        cover = np.clip(3 - np.hypot(*offsets.swapaxes(0, 1)), 0, 1)[..., None]
        frames = frames + cover * (np.reshape(colour, (-1, 1, 1, 3)) - frames)
    return frames.clip(0, 255).astype(np.uint8)


def log_of(readings, actions, rewards, is_first):
    return Log(readings, actions, np.stack([rewards, 0 * rewards], 1), is_first)


def reaching(seed, count=3000):
    """A red agent and a green target before a video, with camera noise."""
    random = np.random.default_rng(seed)
    actions, agent, is_first = walk(random, count)
    target = random.uniform(4, 27, (count // EPISODE, 2)).repeat(EPISODE, 0)
    frames = drawn(video(random, count), (target, GREEN), (agent, RED))
    frames = np.clip(frames + random.integers(-4, 5, frames.shape), 0, 255).astype(np.uint8)
    return log_of(frames, actions, -np.hypot(*(agent - target).T), is_first), agent, target


@functools.cache
def sight_of_reaching():
    return reviewed(BLANK, reaching(0)[0])


def centres(sight, frames, block):
    """[N, 2], in pixels, of the one object in a block."""
    (slot,) = np.flatnonzero(sight.blocks == block)
    readings = in_chunks(lambda x: sight.split(x)[0], frames)[:, slot, :2]
    return SIDE * (readings / 16 + sight.cameras[0].mean[slot, :2]) + (SIDE - 1) / 2


def test_a_map_rises_through_a_half_at_the_ellipsoid():
    # A flat grey of 115 + 255 x has a brightness of 4 x, and no other feature.
    looks = Looks(np.zeros((1, 6)), 2 * np.eye(6)[None], np.array([2.56]))
    for level, depth in ((115, 2.56), (115 + 51, 0), (115 - 25.5, 1.92), (115 + 102, -7.68)):
        pixels, expected = Pixels.of(np.full((1, 4, 4, 3), level)), np.clip(0.5 + depth / 5, 0, 1)
        np.testing.assert_allclose(looks.maps(pixels.features()), expected, atol=1e-4)
        np.testing.assert_allclose(one_map(looks.polynomial()[0], pixels), expected, atol=1e-4)


def test_the_search_and_the_reading_have_the_same_maps():
    random = np.random.default_rng(0)
    looks = Looks(*(random.normal(0, 0.3, x).astype("f4") for x in ((1, 6), (1, 6, 6), 1)))
    pixels = Pixels.of(random.integers(60, 180, (2, 4, 6, 3)))
    ours = one_map(looks.polynomial()[0], pixels)
    assert ours.std() > 0.05
    np.testing.assert_allclose(ours.ravel(), looks.maps(pixels.features())[0], atol=1e-4)


def test_agent_and_target_get_blocks_1_and_2_and_the_video_is_set_aside():
    sight, (log, agent, target) = sight_of_reaching(), reaching(1, 200)
    assert sorted(sight.blocks[sight.blocks >= 0]) == [0, 1]
    assert sight.scene_block == ASIDE and not sight.cameras[0].lags.any()
    for block, true in enumerate((agent, target)):
        assert np.median(np.abs(centres(sight, log.readings, block) - true)) < 0.25


def test_each_pixel_has_its_owner_and_the_scene_loses_the_objects():
    sight, agent, target = sight_of_reaching(), np.array([[8, 8]]), np.array([[20, 24]])
    frame = drawn(np.full((1, SIDE, SIDE, 3), 90.0), (agent, RED), (target, GREEN))
    owners, (readings, scene) = sight.owners(frame)[0, ..., 0], sight.split(frame)
    assert [owners[8, 8], owners[20, 24], owners[28, 2]] == [0, 1, ASIDE]
    assert np.array_equal(scene[0, 8, 8], sight.backdrop[8, 8]) and (scene[0, 28, 2] == 90).all()
    again = jax.jit(Sight.join)(sight, readings, scene)[0].astype(int)
    np.testing.assert_allclose([again[8, 8], again[20, 24]], [RED, GREEN], atol=30)


def test_another_review_keeps_the_slots_and_their_readings():
    before, log = sight_of_reaching(), reaching(1)[0]
    after = reviewed(before, log)
    assert np.array_equal(after.blocks, before.blocks) and after.scene_block == ASIDE
    old, new = (in_chunks(lambda x, s=s: s.split(x)[0], log.readings) for s in (before, after))
    assert np.square(new - new.mean(0) - old + old.mean(0)).sum() < 0.1 * old.var(0).sum() * 3000


def wandering(low, high, count=600):
    """A faint speck that hardly changes its shape, whose middle is far from the frame's."""
    actions, speck, is_first = walk(np.random.default_rng(0), count, low, high)
    offsets = np.indices((SIDE, SIDE)) - speck[..., None, None]
    cover = np.exp(-np.square(offsets).sum(1) / 2)[..., None]
    frames = (90 + cover * np.subtract(RED, 90)).astype(np.uint8)
    return log_of(frames, actions, speck[:, 0], is_first)


def test_a_small_objects_readings_are_centred_and_keep_their_zero_when_its_habits_change():
    early, late = wandering((2, 2), (9, 9)), wandering((2, 2), (28, 14))
    before = reviewed(BLANK, early, separates=False)
    after = reviewed(before, late, separates=False)
    (slot,) = np.flatnonzero(before.blocks == 0)
    old, new = (
        in_chunks(lambda x, s=s: s.split(x)[0], early.readings)[:, slot] for s in (before, after)
    )
    assert np.abs(old.mean(0)).max() < 0.1
    np.testing.assert_allclose(new[:, :2], old[:, :2], atol=0.1)


@pytest.mark.parametrize(("settled", "lags"), [(601, True), (600, False)])
def test_a_settled_objects_shape_stays_in_its_block(settled, lags, monkeypatch):
    log = wandering((2, 2), (28, 28))
    before = reviewed(BLANK, log, separates=False)
    monkeypatch.setattr(review, "SETTLED", settled)
    monkeypatch.setattr(judge, "shapes_lag", lambda _, before: np.ones_like(before))
    assert reviewed(before, log).cameras[0].lags.any() == lags
    assert reviewed(BLANK, log).cameras[0].lags.any()  # a new object has nothing to lose


def test_twins_are_told_apart_and_a_rare_object_stays_with_the_policy():
    random, count = np.random.default_rng(0), 3000
    actions, agent, is_first = walk(random, count, (24, 4), (27, 27))
    twin = walk(random, count, (4, 4), (7, 27))[1]
    rare = np.where(np.arange(count)[:, None] % 200 == 7, 15, [-9, -9])
    white = np.full((count, SIDE, SIDE, 3), 255.0)
    frames = drawn(white, (agent, BLACK), (twin, BLACK), (rare, GREEN))
    sight = reviewed(BLANK, log_of(frames, actions, agent[:, 1], is_first))
    assert sorted(sight.blocks[sight.blocks >= 0]) == [0, 3] and sight.scene_block == 0
    for block, true in ((0, agent), (3, twin)):
        assert np.abs(centres(sight, frames, block) - true).max() < 1  # half a cell
    scene = in_chunks(lambda x: sight.split(x)[1], frames[7:8])[0]
    assert tuple(scene[15, 15]) == GREEN and scene[:11].min() == 255


def test_a_floor_before_a_video_is_kept_and_tells_how_far_it_slid():
    random, count = np.random.default_rng(0), 3000
    actions, agent, is_first = walk(random, count, (4, 4), (18, 27))
    turns = np.cumsum(actions[:, 1]) / 2
    frames = video(random, count)
    frames[:, 24:] = 40 + 12 * np.sin(np.arange(SIDE) / 3 + turns[:, None])[:, None, :, None]
    log = log_of(drawn(frames, (agent, RED)), actions, agent[:, 0], is_first)
    sight = reviewed(BLANK, log)
    (slot,) = np.flatnonzero(sight.cameras[0].is_ground)
    assert sight.scene_block == ASIDE and sight.blocks[slot] == 0
    readings = in_chunks(lambda x: sight.split(x)[0], log.readings)[:, slot]
    fitted = readings @ np.linalg.lstsq(readings, np.sin(turns))[0]
    assert np.corrcoef(fitted, np.sin(turns))[0, 1] > 0.95


def test_a_known_floor_stays_one_when_it_bounces():
    random, rows = np.random.default_rng(0), np.arange(SIDE)[:, None, None]
    floor = 40 + 12 * np.sin(np.arange(SIDE) / 3 + random.uniform(0, 7, (400, 1)))[:, None, :, None]
    top = np.where(np.arange(400) % 3, 20, 26)[:, None, None, None]
    frames = drawn(np.where((rows >= top) & (rows < top + 6), floor, video(random, 400)))
    known, no_objects = np.zeros((16, 16), bool), []
    assert not ground(frames, no_objects, known)
    known[10:13] = True
    assert np.array_equal(ground(frames, no_objects, known)[0].zone, known)


def test_a_settled_floor_stays_as_it_was_however_it_bounces():
    random, rows = np.random.default_rng(0), np.arange(SIDE)[:, None, None]
    floor = 40 + 12 * np.sin(np.arange(SIDE) / 3 + random.uniform(0, 7, (400, 1)))[:, None, :, None]
    agent = walk(random, 400, (4, 4), (12, 27))[1]

    def frames(top):
        shown = np.where((rows >= top) & (rows < top + 6), floor, video(random, 400))
        return drawn(shown, (agent, RED))

    before = found_again(BLANK.cameras[0], frames(20), random).objects
    bouncing = frames(random.choice([14, 20, 26], (400, 1, 1, 1)))
    assert before.is_ground.any()
    assert not found_again(before, bouncing, random).objects.is_ground.any()
    after, is_same, _ = found_again(before, bouncing, random, is_settled=True)
    assert is_same[before.is_ground].all()
    assert np.array_equal(after.ground_zone, before.ground_zone)


def test_the_scene_comes_back_when_the_agent_is_lost():
    (log, agent, target), sight = reaching(1, 500), sight_of_reaching()
    for share, block in ((0.45, ASIDE), (0.2, 0)):  # it fades from a replay that grows
        places = np.where(np.arange(500)[:, None] < share * 500, agent, -9)
        frames = drawn(video(np.random.default_rng(0), 500), (target, GREEN), (places, RED))
        sight = reviewed(sight, log._replace(readings=frames))
        assert sight.scene_block == block


def test_the_scene_comes_back_when_the_agent_is_gone_at_once():
    log, _, target = reaching(1, 500)
    frames = drawn(video(np.random.default_rng(0), 500), (target, GREEN))
    assert reviewed(sight_of_reaching(), log._replace(readings=frames)).scene_block == 0


def test_two_known_objects_stay_two_when_they_come_together():
    maps = np.zeros((1, 4, 4, 16, 16))
    maps[:, 0, :, 4:7, 4:6] = maps[:, 1, :, 4:7, 6] = 1  # a cup, and a ball that lies in it
    maps[:, 2] = maps[:, 0] + maps[:, 1]  # a look that takes both
    maps[:, 3, :, 4:7, 3] = 1  # the cup's halo
    assert _distinct(maps, [2, 0, 1, 3]) == [2]
    assert _distinct(maps, [0, 1, 3]) == [0]
    assert _distinct(maps, [2, 0, 1, 3], known=[0, 1]) == [0, 1]


def test_an_agent_that_is_mostly_out_of_view_stays_an_object():
    log, agent, target = reaching(1, 2000)
    is_away = np.arange(2000) // EPISODE % 5 < 3
    places = np.where(is_away[:, None], -9, agent)
    frames = drawn(video(np.random.default_rng(0), 2000), (target, GREEN), (places, RED))
    sight = reviewed(sight_of_reaching(), log._replace(readings=frames))
    assert np.median(np.abs(centres(sight, frames, 0) - agent)[~is_away]) < 0.25


def test_a_speck_is_found_before_a_video_that_stands_out_all_over():
    random, count = np.random.default_rng(0), 512
    actions, agent, is_first = walk(random, count)
    patches = random.integers(0, 256, (count, 8, 8, 3)).repeat(4, 1).repeat(4, 2)
    frames = drawn(patches * [1, 0.5, 1], (agent, GREEN))
    speck = random.integers(1, SIDE - 2, (count, 2))
    for frame, (y, x) in zip(frames, speck, strict=True):
        frame[y : y + 2, x] = (150, 230, 40)
    sight = reviewed(BLANK, log_of(frames, actions, agent[:, 0], is_first), separates=False)
    readings = in_chunks(lambda x: sight.split(x)[0], frames)
    assert max(np.corrcoef(x, speck[:, 1])[0, 1] for x in readings[:, sight.blocks == 0, 1].T) > 0.9


@pytest.mark.parametrize(
    ("delays", "before", "lags"),
    [
        ((0, 1), False, True),
        ((0, 999), False, False),
        ((0, 0), True, False),
        ((1, 1), False, False),
        ((1, 1), True, True),
    ],
)
def test_a_shape_lags_if_an_action_reaches_it_later_than_the_centre(delays, before, lags):
    random, count = np.random.default_rng(0), 4000
    actions, is_first = random.uniform(-1, 1, (count, 1)), np.arange(count) == 0
    centre, shape = (signal.lfilter([1], [1, -0.9], np.roll(actions[:, 0], x)) for x in delays)
    readings = random.normal(np.stack([centre, 0 * centre, shape], 1)[:, None], 0.2)
    log = log_of(readings, actions, centre, is_first)
    assert judge.shapes_lag(log, np.array([before])).tolist() == [lags]


def test_block_2_sees_a_shape_that_lags_and_block_1_its_centre():
    (objects,) = (sight := sight_of_reaching()).cameras
    sight = sight._replace(cameras=[objects._replace(lags=objects.blocks == 0)])
    assert sight.reading_blocks[objects.blocks == 0].tolist() == [[0, 0] + [1] * 30]
    frame = drawn(np.full((1, SIDE, SIDE, 3), 90.0), (np.array([[8.5, 8.5]]), RED))
    assert sight.owners(frame)[0, 8, 4:14:2, 0].tolist() == [ASIDE, 1, 0, 1, ASIDE]


def test_too_few_frames_change_nothing():
    log = reaching(0, 400)[0]
    assert reviewed(BLANK, Log(*(x[: MIN_FRAMES - 1] for x in log))) is BLANK


@pytest.mark.parametrize("is_steered", [True, False])
def test_a_camera_that_the_actions_move_keeps_its_scene(is_steered):
    random = np.random.default_rng(0)
    actions, is_first = random.uniform(-1, 1, (2, 2500, 2)), np.arange(2500) == 0
    ground = ndimage.gaussian_filter(random.normal(size=(200, 200)), 2, mode="wrap")
    where = np.indices((16, 16))[:, None] + np.cumsum(actions[0] / 2, 0).T[..., None, None]
    grey = ndimage.map_coordinates(40 * ground / ground.std(), where, order=1, mode="grid-wrap")
    log = log_of(grey[..., None].repeat(3, -1), actions[1 - is_steered], np.zeros(2500), is_first)
    assert judge.is_busy(log.readings, 1.0, was_aside=False)
    assert judge.is_unmoved(log, np.ones(log.readings.shape, bool), was_aside=False) != is_steered


@pytest.mark.parametrize(("delay", "block"), [(0, 0), (1, 1)])
def test_a_target_leaves_block_2_only_if_an_action_moves_it_at_once(delay, block):
    random, count = np.random.default_rng(0), 4000
    actions, hand, is_first = walk(random, count)
    target = walk(random, count)[1] + np.roll(hand, delay, 0)
    log = log_of(np.stack([hand, target], 1) / 4, actions, target[:, 0], is_first)
    verdict = judge.sort_objects(log, np.array([0, 1]), np.ones((2, 2), bool), np.zeros(2, bool))
    assert verdict.blocks.tolist() == [0, block]


@pytest.mark.parametrize(("touches", "blocks"), [(False, [0, 2]), (True, [0, 0])])
def test_what_touches_a_relevant_object_is_kept(touches, blocks):
    random, count = np.random.default_rng(0), 6000
    (first, hand, is_first), (second, tool, _) = walk(random, count), walk(random, count)
    log = log_of(np.stack([hand, tool], 1) / 4, np.hstack([first, second]), hand[:, 0], is_first)
    verdict = judge.sort_objects(log, np.zeros(2, int), np.full((2, 2), touches), np.zeros(2, bool))
    assert verdict.blocks.tolist() == blocks


@pytest.mark.parametrize(("is_ground", "block"), [(False, 1), (True, 0)])
def test_a_ground_stays_in_block_1_where_no_action_is_seen_to_move_it(is_ground, block):
    random, count = np.random.default_rng(0), 6000
    (actions, hand, is_first), other = walk(random, count), walk(random, count)[1]
    log = log_of(np.stack([hand, other], 1) / 4, actions, (hand + other)[:, 0], is_first)
    verdict = judge.sort_objects(log, np.zeros(2, int), np.eye(2) > 0, np.array([False, is_ground]))
    assert verdict.blocks.tolist() == [0, block]
