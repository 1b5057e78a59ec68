import pytest

from ifactor_jax.config import Config, preset
from ifactor_jax.config.presets import PAPER_RECIPE, PAPER_SIZES
from ifactor_jax.config.schema import TrainConfig
from ifactor_jax.errors import InputError


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("envs", "0", "envs must be at least 1"),
        ("envs", "two", "envs must be a whole number"),
        ("envs", True, "envs must be a whole number"),
        ("model.learning_rate", "nan", "finite number"),
        ("model.h_sizes", "8,8,8", "list of 4"),
        ("model.h_sizes", "8,8,8,0", "at least 1"),
        ("policy.discount", 1, "below 1"),
        ("net.norm", "maybe", "true or false"),
        ("train.precision", "float16", "one of auto, float32, bfloat16"),
        ("env.image_size", 60, "multiple of 8"),
        ("model.channels", "8,8", "model.patches needs 2 entries"),
        ("model.images", "conv", "4 entries in model.channels"),
        ("policy.starts", 10_000, "a batch holds only"),
        ("policy.burn_in", 11, "a batch holds only 80"),
        ("policy.burn_in", 16, "must be below train.length"),
        ("steps", 10, "too few for one training sequence"),
        ("train.replay_steps", 10, "too few for one training sequence"),
        ("train.bach", 1, "Did you mean train.batch"),
    ],
)
def test_an_impossible_setting_is_named(name, value, message):
    with pytest.raises(InputError, match=message):
        preset("small", {name: value})


def test_settings_made_in_code_are_checked_too():
    with pytest.raises(InputError, match=r"train\.batch must be at least 1"):
        Config(train=TrainConfig(batch=0))


def test_large_and_paper_share_sizes_and_differ_in_recipe():
    assert not PAPER_SIZES.keys() & PAPER_RECIPE.keys()
    assert preset("large", PAPER_RECIPE).model == preset("paper").model
    assert preset("large").mi.lambdas == preset("small").mi.lambdas == (0.1, 0.1)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, (2, 2, 1)),
        ({"model.foreground": True}, (0, 2, 1)),
        ({"model.images": "conv", "model.channels": (4, 4, 4, 4)}, (0, 2, 1)),
        ({"model.patches": (1,)}, (0, 2, 1)),
        ({"train.batch": 6}, (2, 0, 1)),
        ({"train.length": 2, "policy.starts": 0}, (2, 0, 1)),
        ({"train.recordings": "demos"}, (2, 2, 0)),
        ({"agent": "curl"}, (0, 0, 0)),
        ({"suite": "gym"}, (0, 0, 0)),
    ],
)
def test_the_control_suites_recipe_gives_way_to_what_is_set(settings, expected):
    config = preset("small", settings)
    assert (config.model.blur, config.policy.burn_in, config.train.recency) == expected


def test_a_blur_that_is_asked_for_does_not_give_way():
    with pytest.raises(InputError, match=r"With model\.images=conv, model\.blur must be 0"):
        preset("large", {"model.blur": 2})


@pytest.mark.parametrize("suite", ["dmc", "cartpole", "robodesk", "gym", "offline", "sac"])
def test_medium_is_a_wider_small_in_every_suite(suite):
    small, medium = (preset(name, {"suite": suite}) for name in ("small", "medium"))
    assert medium.model.embedding > small.model.embedding
    assert (medium.env, medium.model.blur) == (small.env, small.model.blur)
