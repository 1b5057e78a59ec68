import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from ifactor_jax.errors import InputError
from ifactor_jax.groups.data.coil import load_views
from ifactor_jax.groups.data.user_data import load_transitions

GOOD = {"observation": np.eye(3), "action": [0, 2, 0], "next_observation": np.eye(3)[[1, 2, 0]]}


def loaded(folder, **changes):
    arrays = {key: x for key, x in (GOOD | changes).items() if x is not None}
    np.savez(folder / "data.npz", **arrays)
    return load_transitions(folder / "data.npz", 1.0)


def test_observations_that_recur_are_one_state(tmp_path):
    factors = [[0.5, 7, 1], [1.5, 7, 1], [2.5, 7, 0]]
    data, labels, *_ = loaded(tmp_path, action=np.eye(3)[[0, 2, 0]], factors=factors)
    assert np.array([data.before, data.action, data.after]).T.tolist() == [
        [0, 0, 1],
        [1, 2, 2],
        [2, 0, 0],
    ]
    assert not data.closed and data.names == ("0", "1", "2")
    assert labels.tolist() == [[0, 1], [1, 1], [2, 0]]


def test_round_off_makes_no_new_states_and_a_hidden_factor_is_not_scored(tmp_path):
    angles = np.arange(101, dtype=np.float32) * np.float32(np.pi / 2)
    walk, steps = np.stack([np.cos(angles), np.sin(angles)], 1), np.arange(100)
    arrays = {"observation": walk[:-1], "action": 0 * steps, "next_observation": walk[1:]}
    data, labels, *_ = loaded(tmp_path, **arrays, factors=np.stack([steps % 4, steps // 10], 1))
    assert len(data.table) == 4 and data.closed and labels is None


def test_float_images_with_their_channels_first_become_pixels(tmp_path):
    images = np.eye(3)[..., None, None] * np.ones((8, 8))
    data = loaded(tmp_path, observation=images, next_observation=images[::-1]).transitions
    assert data.table.shape == (3, 8, 8, 3) and data.table[1, 0, 0].tolist() == [0, 255, 0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"action": None}, "has no action. It holds: observation, next_observation"),
        ({"action": [0, 1]}, r"action has shape \(2,\), and observation \(3, 3\)"),
        ({"action": [0, 0.5, 1]}, "whole numbers from 0 to 63, not 0.5"),
        ({"action": np.ones((3, 2))}, "integers .N. or one-hot"),
        ({"action": ["up"] * 3}, "action must hold numbers"),
        ({"next_observation": np.eye(3)[:, :2]}, "next_observation has shape"),
        ({"observation": np.diag([1, np.nan, 1])}, "NaN or infinity, first in row 1"),
    ],
)
def test_a_bad_file_names_its_cause(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, **changes)


@pytest.mark.parametrize(("step", "mode"), [(1, "L"), (5, "RGB")])
def test_coil_is_read_from_a_folder_or_a_zip_and_dull_objects_are_passed_over(tmp_path, step, mode):
    (folder := tmp_path / "coil" / "inner").mkdir(parents=True)
    for number, view in np.ndindex(3, 72):
        picture = Image.new("L", (64, 64), number * view).convert(mode)
        picture.save(folder / f"obj{number + 1}__{view * step}.png")
    (folder / "._obj1__0.png").write_text("left by a Mac")
    for path in (folder.parent, Path(shutil.make_archive(tmp_path / "all", "zip", folder.parent))):
        views = load_views(path, 2)
        assert views.shape == (2, 72, 32, 32, 3)
        np.testing.assert_array_equal(views[:, :, 0, 0, 0], np.outer([2, 1], range(72)))
    with pytest.raises(InputError, match="needs 2 different objects"):
        load_views(folder, 2, (1, 9))
    (folder / f"obj2__{7 * step}.png").unlink()
    with pytest.raises(InputError, match=f"lacks the picture obj2__{7 * step}"):
        load_views(folder, 2, (1, 2))


@pytest.mark.skipif("IFACTOR_COIL" not in os.environ, reason="set IFACTOR_COIL to the real images")
def test_neighbouring_views_of_real_objects_are_the_most_alike():
    views = load_views(Path(os.environ["IFACTOR_COIL"]), 3).astype(float)
    near, far = (np.abs(views - np.roll(views, x, 1)).mean((1, 2, 3, 4)) for x in (1, 14))
    assert (2 * near < far).all()
