import av
import numpy as np
import pytest
from PIL import Image

from ifactor_jax.envs.distractors import footage
from ifactor_jax.envs.distractors.footage import Video, prepare_footage
from ifactor_jax.errors import InputError


def write_video(path, level, frames=6, rate=30):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as video:
        stream = video.add_stream("mpeg4", rate, width=48, height=32)
        for _ in range(frames):
            picture = np.full((32, 48, 3), level, np.uint8)
            video.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        video.mux(stream.encode())


def write_frames(folder, levels):
    folder.mkdir(parents=True)
    for number, level in enumerate(levels):
        Image.new("RGB", (20, 30), (level,) * 3).save(folder / f"frame{number}.PNG")


def levels(folder, frames=1000):
    """Of each frame on the two tapes, to the nearest 10."""
    tapes = prepare_footage(str(folder), 8, "L", frames)
    return [Video(tape).frames.mean((1, 2)).round(-1).tolist() for tape in tapes]


def test_clips_of_any_kind_are_held_out_whole_and_a_bad_one_is_named(tmp_path, capsys):
    write_video(tmp_path / "a b/é/one.MP4", 50)
    write_video(tmp_path / "slow motion.mov", 100, frames=24, rate=120)
    write_frames(tmp_path / "JPEGImages/bear", [150] * 6)
    write_frames(tmp_path / "Annotations/bear", [250] * 6)
    (tmp_path / "broken.mp4").write_bytes(b"not a video")
    (tmp_path / "._one.mp4").write_bytes(b"a resource fork")
    training, held_out = levels(tmp_path)
    assert sorted({*training, *held_out}) == [50, 100, 150]
    assert (len(set(training)), len(set(held_out))) == (2, 1)
    assert (training + held_out).count(100) in (6, 7)
    (warning,) = (line for line in capsys.readouterr().err.splitlines() if "Warning" in line)
    assert "broken.mp4" in warning


def test_a_davis_sequence_counts_once_in_any_resolution_or_depth(tmp_path):
    for resolution in ("480p", "Full-Resolution"):
        write_frames(tmp_path / "JPEGImages" / resolution / "bear", [50] * 3)
        (dog := tmp_path / "JPEGImages" / resolution / "dog").mkdir()
        for number in range(3):
            Image.fromarray(np.full((9, 9), 100 * 256, np.uint16)).save(dog / f"{number}.png")
    assert sorted(levels(tmp_path)) == [[50] * 3, [100] * 3]


def test_one_clip_is_cut_in_time_with_its_frames_in_order(tmp_path):
    write_frames(tmp_path / "clip", range(0, 200, 10))
    assert levels(tmp_path) == [list(range(0, 140, 10)), list(range(140, 200, 10))]
    assert levels(tmp_path, frames=3)[0] == [0, 10, 20]


def test_clips_are_decoded_once_until_one_changes(tmp_path, monkeypatch):
    write_video(tmp_path / "a.avi", 50)
    first = levels(tmp_path)
    with monkeypatch.context() as patch:
        patch.delattr(footage, "decode")
        assert levels(tmp_path) == first
    write_video(tmp_path / "a.avi", 200, frames=10)
    assert levels(tmp_path) == [[200] * 7, [200] * 3]


def test_a_folder_without_footage_is_an_error(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        levels(tmp_path / "missing")
    with pytest.raises(InputError, match="holds no videos"):
        levels(tmp_path)
    (tmp_path / "empty.mp4").touch()
    with pytest.raises(InputError, match="is readable"):
        levels(tmp_path)
