import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from PIL import Image

from examples.robot import Arm
from ifactor_jax import InputError
from ifactor_jax.config import preset
from ifactor_jax.envs.sources import environment
from ifactor_jax.gym import AddDistractors

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:gymnasium")


def test_noise_sensors_extend_a_vector_and_range_from_slow_to_fast():
    plain = gymnasium.make("Pendulum-v1")
    noisy = AddDistractors(gymnasium.make("Pendulum-v1"), sensors=3)
    check_env(noisy, skip_render_check=True)
    for env in (plain, noisy):
        env.reset(seed=0)
    readings = []
    for _ in range(3000):
        (expected, paid, *_), (seen, reward, _, _, info) = (x.step([0.5]) for x in (plain, noisy))
        assert (seen[:3].tolist(), reward) == (expected.tolist(), paid)
        readings.append(seen[3:])
    np.testing.assert_allclose(info["factors"]["noise"], seen[3:], 1e-6)
    lagged = [np.corrcoef(x[1:], x[:-1])[0, 1] for x in np.transpose(readings)]
    np.testing.assert_allclose(lagged, [0.99, 0.495, 0], atol=0.05)
    np.testing.assert_allclose(np.std(readings, 0)[1:], 1, atol=0.06)


@pytest.mark.parametrize("background", [None, (0, 0, 0), lambda image: ~image.any(-1)])
def test_a_video_replaces_the_background_and_nothing_else(background, tmp_path):
    for number in range(10):
        Image.new("RGB", (8, 8), (10, 20, 100 + number)).save(tmp_path / f"{number}.png")
    env = AddDistractors(Arm(), video=tmp_path, background=background, sensors=2)
    (seen, info), (plain, _) = env.reset(seed=1), Arm().reset(seed=1)
    assert seen in env.observation_space
    assert set(info["factors"]) == {"slide", "target", "lamp", "background", "noise"}
    np.testing.assert_array_equal(seen["wrist"][:4], plain["wrist"][:4])
    (colour,) = np.unique(seen["wrist"][4:].reshape(-1, 3), axis=0)
    assert colour[:2].tolist() == [10, 20]
    later = [env.step(np.array([12.0]))[0]["wrist"][-1, -1, 2] for _ in range(7)]
    assert sorted(later) == list(range(100, 107))  # the last three frames are held out


@pytest.mark.parametrize("way", ["function", "made before", "registered", "our own"])
def test_a_run_evaluates_and_is_scored_on_held_out_footage(way, tmp_path, monkeypatch):
    for number in range(10):
        Image.new("RGB", (8, 8), (0, 0, 100 + number)).save(tmp_path / f"{number}.png")

    def make():
        return gymnasium.wrappers.TimeLimit(AddDistractors(Arm(), video=tmp_path), 100)

    def our_own():
        settings = {"distractor": "video_rgb", "videos": str(tmp_path), "repeat": 1}
        return gymnasium.make("ifactor/DMC-v0", task="reacher_easy", **settings)

    def frames(make_env):
        env, seen = make_env(), set()
        env.reset(0)
        for _ in range(7):
            env.step(np.zeros(env.spec.action_size))
            seen.add(int(np.median(env.observe()["image"][..., -1])) - 100)
        return seen

    made = make()
    monkeypatch.setitem(gymnasium.registry, "Filmed-v0", EnvSpec("Filmed-v0", make))
    ways = {"function": make, "made before": lambda: made, "registered": "Filmed-v0"}
    task, settings = ways.get(way, our_own), {"suite": "gym", "task": "Filmed-v0"}
    source = environment(config := preset("debug", settings), task=task)
    assert frames(source.for_evaluation()) == frames(environment(config, True, task)) == {7, 8, 9}
    on_request = environment(preset("debug", settings | {"eval.footage": "training"}), True, task)
    assert frames(source) == frames(on_request) == set(range(7))


def test_a_background_that_shows_no_video_is_named(tmp_path, caplog):
    for number in range(10):
        Image.new("RGB", (8, 8)).save(tmp_path / f"{number}.png")
    with pytest.raises(InputError, match="must give a mask"):
        AddDistractors(Arm(), video=tmp_path, background=lambda _: None).reset()
    AddDistractors(Arm(), video=tmp_path, background=(1, 2, 3)).reset()
    assert caplog.text.count("shows no video") == 1


def test_stacked_wrappers_keep_their_noises_apart():
    env = AddDistractors(AddDistractors(gymnasium.make("Pendulum-v1"), sensors=2), sensors=2)
    seen, info = env.reset(seed=0)
    inner, outer = info["factors"].values()
    np.testing.assert_allclose(seen[3:], [*inner, *outer], 1e-6)
    assert (inner != outer).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "needs video=True"),
        ({"sensors": -1}, "whole number"),
        ({"video": True}, "no image to play a video behind"),
        ({"video": True, "background": "blue"}, "RGB colour or a function"),
        ({"video": True, "background": (1.0, 1.0, 1.0)}, "whole numbers from 0 to 255"),
        ({"video": True, "background": (300, 0, 0)}, "whole numbers from 0 to 255"),
        ({"video": 1}, "True, False or a folder"),
        ({"sensors": 1, "held_out": True}, "no effect without a video"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        AddDistractors(gymnasium.make("Pendulum-v1"), **arguments)
