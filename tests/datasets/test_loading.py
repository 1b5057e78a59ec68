import io
import zipfile

import numpy as np
import pytest

from experiments import offline
from ifactor_jax.data.loading import load_episodes
from ifactor_jax.data.units import Units
from ifactor_jax.errors import InputError
from ifactor_jax.storage import migrations

IMAGES = np.random.default_rng(0).integers(0, 256, (2, 5, 8, 8, 3), np.uint8)


def episodes(*leading, **changes):
    count = np.prod(leading)
    arrays = {
        "observation": np.arange(2.0 * count).reshape(*leading, 2),
        "action": np.full((*leading, 3), 0.5),
        "reward": np.arange(count).reshape(leading),
    }
    return {key: x for key, x in (arrays | changes).items() if x is not None}


def load(tmp_path, size=8, **changes):
    np.savez_compressed(tmp_path / "a.npz", **episodes(2, 5, **changes))
    return load_episodes(tmp_path / "a.npz", size)


def test_a_file_becomes_one_stream_with_its_episodes_marked(tmp_path):
    terminal = np.arange(10).reshape(2, 5) == 6
    latent = np.ones((2, 5, 4))
    recording = load(tmp_path, is_terminal=terminal, latent=latent, block_sizes=[1, 0, 2, 1])
    steps = recording.steps
    assert recording.ages().tolist() == [0, 1, 2, 3, 4, 0, 1, 0, 1, 2]
    assert np.flatnonzero(steps.is_last).tolist() == [4, 6, 9]
    assert steps.action[:, 0].tolist() == (0.5 * ~steps.is_first).tolist()
    assert (steps.reward.dtype, recording.observation.dtype) == (np.float32, np.float64)
    assert recording.observation[7].tolist() == [14, 15]
    sizes = {name: x.shape[1] for name, x in recording.factors.items()}
    assert sizes == {"latent_1": 1, "latent_3": 2, "latent_4": 1}


@pytest.mark.parametrize(
    "saved",
    [
        IMAGES,
        IMAGES.astype(np.int64),
        IMAGES.astype(np.float32),
        IMAGES / 255,
        (IMAGES / 255).astype(np.float16),
        np.moveaxis(IMAGES, -1, 2),
        np.concatenate([IMAGES, np.full_like(IMAGES[..., :1], 255)], -1),
    ],
)
def test_colour_images_as_people_save_them(saved, tmp_path):
    np.testing.assert_array_equal(load(tmp_path, observation=saved).observation[5:], IMAGES[1])


@pytest.mark.parametrize("shape", [(8, 8), (8, 8, 1), (1, 8, 8)])
def test_grey_images_get_three_channels(shape, tmp_path):
    image = load(tmp_path, observation=IMAGES[..., 0].reshape(2, 5, *shape)).observation[0]
    assert (image == IMAGES[0, 0, ..., :1]).all()


def test_images_are_resized(tmp_path):
    halves = np.zeros((2, 5, 30, 40, 3), np.uint8)
    halves[..., 20:, 1] = 200
    image = load(tmp_path, 16, observation=halves).observation[0]
    assert image.shape == (16, 16, 3)
    assert (image[:, :7] == 0).all()
    assert (image[:, 9:] == (0, 200, 0)).all()


@pytest.mark.parametrize("shape", [(2, 5), (2, 5, 1)])
def test_integer_actions_become_one_hot_whatever_stands_for_the_first(shape, tmp_path):
    action = np.reshape([99, -1, 0, 1, 1, 99, 1, 1, 1, 1], shape)
    one_hot = load(tmp_path, action=action, reward=np.zeros(shape)).steps.action
    np.testing.assert_array_equal(one_hot[:4], np.eye(4, 3, -1))


def test_padding_and_placeholders_are_left_out_and_unread_keys_are_named(tmp_path, capsys):
    action = np.where(np.arange(5)[:, None] == 0, np.nan, np.ones((2, 5, 1)))
    terminal = np.arange(5) >= np.array([[2], [4]])
    recording = load(tmp_path, action=action, is_terminal=terminal, done=terminal)
    assert recording.steps.reward.tolist() == [0, 1, 2, 5, 6, 7, 8, 9]
    assert recording.steps.action[:, 0].tolist() == [0, 1, 1, 0, 1, 1, 1, 1]
    assert "Not read: done." in capsys.readouterr().err


@pytest.mark.parametrize("blank", [0.0, np.nan])
def test_blank_steps_after_an_ending_are_padding(blank, tmp_path):
    arrays = {key: x.astype(float) for key, x in episodes(2, 5).items()}
    for array in arrays.values():
        array[0, 3:] = blank
    arrays["action"][1, 2] = np.nan  # the first of a row's second episode
    recording = load(tmp_path, **arrays, is_terminal=np.arange(5) == np.array([[2], [1]]))
    assert recording.steps.reward.tolist() == [0, 1, 2, 5, 6, 7, 8, 9]
    assert recording.ages().tolist() == [0, 1, 2, 0, 1, 0, 1, 2]


def test_a_dark_episode_beside_a_bright_one_is_not_taken_for_0_to_1(tmp_path):
    for level in (1, 200):
        frames = np.full((2, 8, 8), level, np.uint8)
        np.savez(tmp_path / f"{level}.npz", **episodes(2, observation=frames))
    assert load_episodes(tmp_path, 8).observation[:, 0, 0, 0].tolist() == [1, 1, 200, 200]


def test_a_folder_of_unequal_episodes_with_stray_files(tmp_path, capsys):
    for name, length in (("ep10.npz", 4), ("ep2.npz", 3), ("ep1.npz", 2)):
        np.savez(tmp_path / name, **episodes(length), info=np.array([{}]))
    (tmp_path / "notes.txt").write_text("notes")
    (tmp_path / "._ep1.npz").write_text("a resource fork")
    np.savez(tmp_path / "stats.npz", mean=0)
    assert load_episodes(tmp_path).ages().tolist() == [0, 1, 0, 1, 2, 0, 1, 2, 3]
    assert "stats.npz" in capsys.readouterr().err


def test_a_large_offset_is_not_rounded_even_after_a_file_of_float32(tmp_path):
    np.savez(tmp_path / "a.npz", **episodes(2, observation=np.float32([1, 2])))
    np.savez(tmp_path / "b.npz", **episodes(2, observation=[1e9 + 0.25, 101325.001]))
    assert load_episodes(tmp_path).observation[:, 0].tolist() == [1, 2, 1e9 + 0.25, 101325.001]


def test_a_replays_chunks_are_joined_in_time(tmp_path):
    rewards = np.arange(10.0).reshape(2, 5)
    for start, stop in ((0, 2), (2, 5)):
        arrays = episodes(2, stop - start, observation=None, reward=rewards[:, start:stop])
        images = {"observation.image": IMAGES[:, start:stop]}
        np.savez(tmp_path / f"{start:09d}-{stop:09d}.npz", **arrays, **images)
    np.savez(tmp_path / "notes.npz", seed=0)
    recording = load_episodes(tmp_path, 8)
    assert recording.steps.reward.tolist() == list(range(10))
    assert recording.episodes().tolist() == [0] * 5 + [1] * 5
    assert recording.steps.action[:, 0].tolist() == [0, 0.5, 0.5, 0.5, 0.5] * 2


def test_a_replay_is_migrated_and_one_of_a_later_version_is_refused(tmp_path, monkeypatch):
    def doubled(kind, arrays):
        return arrays | {"reward": 2 * np.asarray(arrays["reward"])}

    file, today = tmp_path / "000000000-000000003.npz", migrations.format_version()
    np.savez(file, **episodes(1, 3), format_version=today + 1)
    with pytest.raises(InputError, match=f"has format version {today + 1}"):
        load_episodes(tmp_path)
    np.savez(file, **episodes(1, 3), format_version=today)
    monkeypatch.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, doubled])
    assert load_episodes(tmp_path).steps.reward.tolist() == [0, 2, 4]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"action": None}, "it has no action. It holds: observation, reward"),
        ({"action": np.zeros((2, 4, 3))}, r"action has shape \(2, 4, 3\), and reward has \(2, 5\)"),
        ({"reward": np.where(np.eye(2, 5, 3), np.nan, 0)}, r"reward\[0, 3\] is NaN"),
        ({"observation": np.full((2, 5, 2), 1e300)}, "beyond float32"),
        ({"observation": np.full((2, 5), None)}, "never unpickled"),
        ({"action": np.full((2, 5), "left")}, "action must hold real numbers"),
        ({"observation": IMAGES / 127.5 - 1}, "pixels must lie in 0-1 or 0-255"),
        ({"observation": np.zeros((2, 5, 8, 8, 9))}, "neither a vector nor an image"),
        ({"latent": np.zeros((2, 5, 8)), "block_sizes": [2, 2, 2, 1]}, "sum to the 8"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(changes, cause, tmp_path):
    with pytest.raises(InputError, match=rf"a\.npz: .*{cause}"):
        load(tmp_path, **changes)


@pytest.mark.parametrize("damage", [lambda x: b"", lambda x: x[:-40], lambda x: x[:90] + x[99:]])
def test_a_damaged_file_is_named(damage, tmp_path):
    load(tmp_path)
    (tmp_path / "b.npz").write_bytes(damage((tmp_path / "a.npz").read_bytes()))
    with pytest.raises(InputError, match=r"b\.npz"):
        load_episodes(tmp_path)


def test_files_that_differ_are_both_named(tmp_path):
    load(tmp_path)
    np.savez(tmp_path / "b.npz", **episodes(4, action=np.zeros((4, 2))))
    with pytest.raises(InputError, match=r"b\.npz has action of size 2 where .*a\.npz has action"):
        load_episodes(tmp_path)


def test_the_size_limit_needs_only_the_headers(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        for key, shape in (("observation", (64, 64, 3)), ("action", ()), ("reward", ())):
            about = {"descr": "|u1", "fortran_order": False, "shape": (1000, 1000, *shape)}
            np.lib.format.write_array_header_1_0(header := io.BytesIO(), about)
            archive.writestr(f"{key}.npy", header.getvalue())
    with pytest.raises(InputError, match=r"11\.4 GiB of episodes, and the limit is 4"):
        load_episodes(tmp_path / "a.npz")


def test_too_little_data_writes_nothing(tmp_path):
    np.savez(tmp_path / "few.npz", **episodes(5))
    with pytest.raises(InputError, match="holds 5 steps"):
        offline.main([f"--data={tmp_path / 'few.npz'}", f"--logdir={tmp_path / 'run'}"])
    assert not (tmp_path / "run").exists()


def test_a_nan_in_a_sensor_is_a_gap_unless_it_has_no_reading(tmp_path):
    observation = np.arange(20.0).reshape(2, 5, 2)
    observation[1, 2, 1] = np.nan
    dataset = load(tmp_path, observation=observation)
    assert np.argwhere(dataset[5:].is_gap).tolist() == [[2, 1]]
    assert dataset.observation[6:9, 1].tolist() == [13, 13, 17]
    with pytest.raises(InputError, match=r"observation\[1\] is blank or NaN throughout"):
        load(tmp_path, observation=observation * [1, np.nan])


def test_an_infinity_is_named_by_its_place_in_the_file_after_padding(tmp_path):
    observation, terminal = np.ones((2, 5, 2)), np.arange(5) >= np.array([[1], [4]])
    observation[0, 3], observation[1, 2, 1] = np.nan, np.inf  # the first is in the padding
    with pytest.raises(InputError, match=r"observation\[1, 2, 1\] is inf"):
        load(tmp_path, observation=observation, is_terminal=terminal)


def test_new_integer_actions_get_the_one_hot_entries_of_the_old(tmp_path):
    units = Units.of(load(tmp_path, action=np.arange(10).reshape(2, 5) % 3))
    only_twos = units.apply(load(tmp_path, action=np.full((2, 5), 2)))
    assert only_twos.steps.action[:2].tolist() == [[0, 0, 0], [0, 0, 1]]
    with pytest.raises(InputError, match=r"never saw: \[7\]"):
        units.apply(load(tmp_path, action=np.full((2, 5), 7)))
    with pytest.raises(InputError, match=r"3 actions, .* integer actions"):
        units.apply(load(tmp_path))


def test_splits_clips_and_units(tmp_path):
    recording = load(tmp_path)
    assert [len(part) for part in recording.split(0.4)] == [5, 5]
    rest, tail = recording.split(0.2)
    assert (len(rest), tail.ages().tolist()) == (8, [0, 1])
    rows, valid = recording.clips(3)
    assert [column[on].tolist() for column, on in zip(rows.T, valid.T, strict=True)] == [
        [0, 1, 2], [3, 4], [5, 6, 7], [8, 9],
    ]  # fmt: skip
    unit = Units.of(rest).apply(recording)
    np.testing.assert_allclose(
        [unit.observation[:8].mean(), unit.observation[:8].std()], [0, 1], atol=1e-6
    )
    assert (unit.steps.reward[7], Units.of(rest).action_high) == (1, [0.5] * 3)
