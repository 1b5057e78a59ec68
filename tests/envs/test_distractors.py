from pathlib import Path

import numpy as np
import pytest
import scipy.ndimage

from ifactor_jax.config import EnvConfig, preset
from ifactor_jax.envs.device.mjx import distractors as mjx
from ifactor_jax.envs.distractors.background import shifted
from ifactor_jax.envs.distractors.footage import Video, prepare_footage
from ifactor_jax.envs.distractors.walk import Walk
from ifactor_jax.envs.host.dmc import DMC
from ifactor_jax.envs.sources import environment
from ifactor_jax.errors import InputError
from ifactor_jax.storage import RunFolder


@pytest.fixture
def make(tmp_path):
    def make(task, distractor, levels, **settings):
        np.save(
            tmp_path / f"{levels}.npy", np.uint8(levels)[:, None, None] * np.ones((64, 64), "B")
        )
        config = EnvConfig(repeat=2, distractor=distractor, recolour=True, **settings)
        env = DMC(task, config, tmp_path / f"{levels}.npy")
        env.reset(0)
        return env

    return make


@pytest.mark.parametrize(
    ("task", "share"), [("cheetah_run", 0.82), ("walker_walk", 0.92), ("reacher_easy", 0.91)]
)
def test_the_video_covers_the_protocols_share_and_moves_a_frame_an_env_step(task, share, make):
    env = make(task, "video", [201, 202, 203, 204, 205])
    before = env.observe()["image"]
    env.step(np.zeros(env.spec.action_size))
    level = np.median(before)
    assert (before == level).all(-1).mean() == pytest.approx(share, abs=0.025)
    assert (np.median(env.observe()["image"]) - level) % 5 == 2


def test_a_bright_patch_pays_a_motionless_cheetah_and_changes_no_pixel(make):
    kinds = ("video", "video_sensor")
    plain, noisy = (make("cheetah_run", kind, [204], centre_sensor=False) for kind in kinds)
    rewards = [env.step(np.zeros(6)).reward for env in (plain, noisy)]
    assert rewards == pytest.approx([0, 2 * (204 / 255 - 0.5)], abs=0.02)
    np.testing.assert_array_equal(plain.observe()["image"], noisy.observe()["image"])


def test_the_sensors_noise_is_centred_on_dark_footage_on_both_backends(make):
    env = make("cheetah_run", "video_sensor", [0, 0, 0, 102])  # 0.1 of white on average
    env._env.physics.speed = lambda: 5.0  # half of the full reward
    rewards = sorted(env.env_step(np.zeros(6)).reward for _ in range(4))
    assert rewards == pytest.approx([0.4, 0.4, 0.4, 0.8])
    device = mjx.VideoBackground(env._distractor._video.frames, "cheetah", env.config)
    noises = device.sensor_noise(mjx.Playing(np.arange(4), None, None))
    assert noises.tolist() == pytest.approx([-0.1, -0.1, -0.1, 0.3])


def test_a_stored_run_keeps_the_sensor_that_it_learned_with():
    runs = Path(__file__).parents[2] / "docs/results/returns/video"
    names = ("cheetah_run-video_sensor-seed5", "cheetah_run-seed5")
    configs = [RunFolder(runs / name).required_config() for name in names]
    assert [x.env.centre_sensor for x in configs] == [False, True]


def test_a_dark_patch_shortens_the_walker_and_hides_the_reachers_target(make):
    for task, levels in (("walker_stand", (255, 0)), ("reacher_easy", (153, 102))):
        bright, dark = (
            make(task, "video_sensor", [level], centre_sensor=False) for level in levels
        )
        if task == "reacher_easy":  # on the target, a dark patch makes the distance negative
            for physics in (bright.physics, dark.physics):
                physics.named.model.geom_pos["target"] = physics.named.data.geom_xpos["finger"]
        still = np.zeros(dark.spec.action_size)
        assert bright.step(still).reward > 1.5 * dark.step(still).reward + 0.5
    with pytest.raises(InputError, match="not cartpole"):
        make("cartpole_balance", "video_sensor", [0])


def test_jitter_shifts_the_whole_image_and_leaves_a_black_border(make):
    plain, shaken = (make("cheetah_run", kind, [200]) for kind in ("video", "video_jitter"))
    shaken._distractor._walk.position = np.array([3, 5]) / 120
    image = shaken.observe()["image"].astype(int)
    assert np.abs(image[5:, 3:] - plain.observe()["image"][:-5, :-3]).max() <= 1
    assert not image[:5].any() and not image[:, :3].any()


@pytest.mark.parametrize("shift", [(0.25, -2.5), (-7.5, 0.0), (3.0, 9.75), (-40.0, 1.0)])
def test_a_shift_by_fractions_of_a_pixel_is_scipys(shift):
    image = np.random.default_rng(0).integers(0, 256, (8, 10, 3), np.uint8)
    expected = scipy.ndimage.shift(image * 1.0, (*shift, 0), order=1, mode="grid-constant")
    assert np.abs(shifted(image, *shift) - expected).max() <= 0.501


def test_the_walk_has_the_protocols_spread():
    walk = Walk(2, np.random.default_rng(0))
    pixels = [walk.advance() or 120 * walk.position for _ in range(20_000)]
    assert np.std(pixels) == pytest.approx(4.9, abs=0.3)


def test_evaluation_plays_real_footage_that_training_never_sees():
    config = preset("small", {"task": "cheetah_run", "env.distractor": "video"})
    source, tapes = environment(config), prepare_footage("", 64, "L", config.env.tape_frames)
    assert (source.training.args[-1], source.for_evaluation().args[-1]) == tapes
    training, held_out = ({frame.tobytes() for frame in Video(video).frames} for video in tapes)
    assert len(training) > 300 > len(held_out) > 140
    assert not training & held_out
    assert environment(config, scoring=True)().observe()["truth.background"].shape == (4,)


def test_video_rgb_is_the_grey_video_in_colour():
    configs = [
        preset("small", {"task": "cheetah_run", "env.distractor": x})
        for x in ("video", "video_rgb")
    ]
    envs = [environment(config)() for config in configs]
    for env in envs:
        env.reset(0)
    grey, colour = (env.observe()["image"] for env in envs)
    behind = (grey != colour).any(-1)
    assert behind.mean() == pytest.approx(0.82, abs=0.05)
    np.testing.assert_allclose(colour[behind] @ [0.299, 0.587, 0.114], grey[behind][:, 0], atol=2)
