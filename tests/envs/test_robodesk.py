import numpy as np
import pytest

from ifactor_jax.config import EnvConfig
from ifactor_jax.envs.host import robodesk_noise as noise
from ifactor_jax.envs.host.robodesk import RoboDesk


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    video = tmp_path_factory.mktemp("desk") / "grey.npy"
    np.save(video, np.full((2, 60, 60, 3), 127, np.uint8))
    return RoboDesk(EnvConfig(repeat=2, image_size=96), video)


def idle(desk):
    return np.zeros(5)


def press(desk):
    """Goes above the green button with a closed grip, then down."""
    way = desk.to_button()
    way[2] += 0.1 * (np.hypot(*way[:2]) > 0.02)
    return np.array([*np.clip(100 * way, -1, 1), 0, -1])


def play(desk, policy):
    """The return, the last reward per env step, and the colour of the screen."""
    desk.reset(0)
    rewards = [desk.step(policy(desk)).reward for _ in range(500)]
    return sum(rewards), rewards[-1] / 2, desk.observe()["image"][10:30, 30:66].mean((0, 1))


def test_reaching_too_far_is_no_cause_for_a_warning(desk, caplog):
    desk.reset(0)
    for _ in range(150):
        desk.step(np.array([1.0, 1, 1, 0, 0]))
    assert not caplog.text


def test_holding_the_green_button_turns_the_tv_green_and_pays_far_more_than_idling(desk):
    (low, _, grey), (high, last, green) = play(desk, idle), play(desk, press)
    assert 350 < low < 450 < 700 < high
    assert last > 0.92
    assert abs(grey[1] - grey[0]) < 20 and green[1] > green[0] + 60


def test_an_episode_depends_on_its_seed_alone_and_the_scene_never_stands_still(desk):
    def frames(seed):
        desk.reset(seed)
        return np.array([desk.step(np.zeros(5)) and desk.observe()["image"] for _ in "ab"], int)

    first, other, again = frames(1), frames(2), frames(1)
    assert np.abs(first - again).mean() < 0.1 < 1 < np.abs(first - other).mean()
    assert np.abs(first[0] - first[1]).mean() > 1


def test_the_camera_at_rest_has_the_protocols_pose():
    pose = noise.camera_pose(np.zeros(3), np.zeros(3))
    np.testing.assert_allclose(np.hstack(pose), [0.875, 0.935, 1.975, 2.95, 90, -47])


def test_the_tv_rolls_right_and_a_full_reading_tints_it_by_three_quarters():
    video = np.full((1, 60, 60, 3), 127, np.uint8)
    video[:, :, 10] = 150
    tv = noise.TV(video, np.random.default_rng(0))
    tv.advance()
    picture = tv.picture(1.0)
    assert picture[0, 0].tolist() == [127, 223, 127]
    assert np.flatnonzero(picture[0, :, 0] > 127).tolist() == [11, 71]
