import math

import numpy as np
import pytest
from PIL import Image

from ifactor_jax.config import preset
from ifactor_jax.envs.sources import environment
from ifactor_jax.errors import InputError


@pytest.fixture(scope="module")
def make(tmp_path_factory):
    """Behind one clip of 60 greys, which decodes in a moment."""
    videos = tmp_path_factory.mktemp("clip")
    for number in range(60):
        Image.new("L", (8, 8), 130 + 2 * number).save(videos / f"{number}.png")

    def make(distractor, dynamic=False):
        settings = {"task": "cartpole_balance", "env.distractor": distractor}
        settings |= {"env.dynamic": dynamic, "env.videos": str(videos) * (distractor != "none")}
        config = preset("small", settings | {"eval.footage": "training"})
        return environment(config, scoring=True)()

    return make


def drawn(env):
    """The materials' colours, the camera's offset and the sky's components."""
    seen = env.observe()
    colours = env.physics.model.mat_rgba[:, :3].copy()
    return colours, seen["truth.camera"], seen["truth.background"]


@pytest.mark.parametrize(("level", "scale"), [("easy", 0.1), ("medium", 0.2), ("hard", 0.3)])
def test_a_level_fills_its_ranges_and_changes_nothing_within_an_episode(level, scale, make):
    env, own, episodes = make(f"dcs_{level}"), make("none").physics.model.mat_rgba, []
    for seed in range(30):
        env.reset(seed)
        episodes.append(drawn(env))
    colours, camera, sky = map(np.array, zip(*episodes, strict=True))
    assert 0.9 * scale < np.abs(colours - own[:, :3]).max() < scale + 1e-6
    assert 0.9 < np.abs(camera[:, :3]).max() / (math.pi * scale / 2) <= 1
    assert -0.5 * scale <= camera[:, 3].min() < 0 < scale < camera[:, 3].max() <= 1.5 * scale
    assert len(np.unique(sky, axis=0)) > 20
    env.step(np.ones(1))
    for now, before in zip(drawn(env), episodes[-1], strict=True):
        np.testing.assert_array_equal(now, before)


def test_dynamic_distractions_move_follow_the_seed_and_leave_the_task_alone(make):
    def play(env):
        env.reset(3)
        return [(env.step(np.ones(1)).reward, env.observe()["image"]) for _ in range(3)]

    env, plain = make("dcs_hard", dynamic=True), make("none")
    first, before = play(env), drawn(env)
    env.step(np.ones(1))
    assert all((a != b).any() for a, b in zip(drawn(env), before, strict=True))
    for (reward, image), again, (plain_reward, plain_image) in zip(
        first, play(env), play(plain), strict=True
    ):
        np.testing.assert_array_equal(image, again[1])
        assert reward == plain_reward
        assert (image != plain_image).any(-1).mean() > 0.9


def test_only_a_level_can_be_dynamic(make):
    with pytest.raises(InputError, match=r"env\.dynamic"):
        make("video", dynamic=True)
