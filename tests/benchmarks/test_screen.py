"""The screen's scores and recordings, and the footage that it plays."""

from types import SimpleNamespace

import av
import numpy as np
import pytest
from PIL import Image

from benchmarks import footage, screen
from ifactor_jax.errors import InputError
from ifactor_jax.records import TRUTH


def test_the_policy_is_scored_on_its_own_objects_and_on_a_scene_that_is_not_aside(monkeypatch):
    monkeypatch.setattr(screen, "_COARSE", 1)
    monkeypatch.setattr(screen, "in_chunks", lambda split, frames: split(frames))
    random = np.random.default_rng(0)
    readings, grey = random.normal(size=(600, 3, 1)), random.integers(256, size=(600, 1))
    frames = np.broadcast_to(grey[..., None, None], (600, 2, 2, 3))
    factors = {"pose": readings[:, :2, 0], "agent": readings[:, 1:, 0], "background": grey}
    recording = {"image": frames, "is_first": np.arange(600) % 10 == 0}
    recording |= {TRUTH + name: x for name, x in factors.items()}
    sight = SimpleNamespace(blocks=np.array([0, 1, 2]), split=lambda x: (readings, x))
    for sight.scene_block, seen in ((3, 0), (0, 1)):
        assert screen.scores(sight, recording) == {
            "policy": pytest.approx({"pose": 1, "state": 0.5, "background": seen}, abs=0.05),
            "whole": pytest.approx({"pose": 0, "state": 0, "background": 1}, abs=0.05),
        }


def test_a_factor_is_not_read_by_telling_its_episode():
    episodes = np.arange(300) // 10 + 1
    x, y = np.split(np.random.default_rng(0).normal(size=(31, 41))[episodes], [40], 1)
    assert screen.linear_r2(x, y, episodes) < 0.1


def test_play_is_recorded_once_with_the_action_that_led_to_each_frame(monkeypatch, tmp_path):
    monkeypatch.setattr(screen, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(screen, "_PLAY", {"training": (2, 3)})
    cases = screen.cases(["cartpole_swingup"], ["none", "video_sensor"], "tuning", 0)
    assert list(cases) == [("cartpole_swingup", "none")]
    played = screen.recorded(*cases.values(), "training")
    assert played["is_first"].tolist() == [True, False, False] * 2
    pushes = np.diff(played[TRUTH + "speeds"][:, 0])  # of the cart
    assert np.corrcoef(pushes[[0, 1, 3, 4]], played["action"][[1, 2, 4, 5], 0])[0, 1] > 0.99
    monkeypatch.setattr(screen, "environment", None)
    np.testing.assert_equal(screen.recorded(*cases.values(), "training"), played)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--tasks=cheetah_rum", "Did you mean cheetah_run"),
        ("--distractors=fog", "varied, not fog"),
        ("--tasks=finger_spin --distractors=video_sensor", "Nothing to screen"),
        ("--picture=screen.txt", r"end in \.png"),
    ],
)
def test_bad_flags_are_refused_before_any_play(flags, message):
    with pytest.raises(InputError, match=message):
        screen.main(flags.split())


def clips(folder, *flags):
    footage.main([str(folder), "--clips=2", *flags])
    found = []
    for path in sorted(folder.iterdir()):
        with av.open(str(path)) as video:
            found.append([x.to_ndarray(format="rgb24") for x in video.decode(video=0)])
    return np.array(found, int)


def test_clips_move_and_differ_and_a_lost_one_is_made_again(monkeypatch, tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(3, 8, 8, 3), dtype=np.uint8)
    photographs = [*map(Image.fromarray, noise[:2]), Image.fromarray(noise[2, ..., 0])]
    monkeypatch.setattr(footage, "_photographs", lambda _: photographs)
    monkeypatch.setattr(footage, "_FRAMES", 10)
    made = clips(tmp_path)
    assert made.shape == (2, 10, 128, 128, 3)
    assert np.abs(made[0] - made[1]).mean() > 20
    assert np.abs(made[:, 0] - made[:, -1]).mean() > 3
    (tmp_path / "test-001.mp4").unlink()
    np.testing.assert_array_equal(clips(tmp_path), made)
    with pytest.raises(InputError, match=r"would also play .*test-000\.mp4"):
        clips(tmp_path, "--blank")
    assert not clips(tmp_path / "blank", "--blank").any()
