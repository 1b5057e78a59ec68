import re

import pytest

from ifactor_jax import registry
from ifactor_jax.config import PRESET_NAMES, Config, override, preset, values_of, walk
from ifactor_jax.config.presets import SECTIONS
from ifactor_jax.config.schema import TrainConfig
from ifactor_jax.errors import InputError

STORED = {"model.separator": "pixel_gate,sensor_gate"}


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
        ("model.separator", 3, "a list of names"),
        ("model.separator", "object_gate,colour_key", "The object_gate has its own"),
        ("model.separator", "pixel_gate,colour_key", "Leave it out of model.separator"),
        ("model.pixel_gate", "maybe", "true or false"),
        ("agent", "sac", "only experiments.sac"),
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
    assert not SECTIONS["preset=large,paper"].keys() & SECTIONS["preset=paper"].keys()
    large = preset("large", SECTIONS["preset=paper"] | {"model.std_bias": 0})
    assert large.model == preset("paper").model


@pytest.mark.parametrize("suite", ["cartpole", "robodesk"])
def test_only_paper_has_the_mi_terms(suite):
    weights = {x: preset(x, {"suite": suite}).mi.lambdas for x in ("small", "large", "paper")}
    assert weights == {"small": (0, 0), "large": (0, 0), "paper": (0.1, 0.1)}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, (2, 2, 1)),
        ({"model.separator": "colour_key"}, (0, 2, 1)),
        ({"model.images": "conv", "model.channels": (4, 4, 4, 4)}, (0, 2, 1)),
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
    with pytest.raises(InputError, match=r"With convolutions.*model\.blur must be 0"):
        preset("large", {"model.blur": 2})


@pytest.mark.parametrize("suite", ["dmc", "cartpole", "robodesk", "gym", "offline", "sac"])
def test_medium_is_a_wider_small_in_every_suite(suite):
    small, medium = (preset(name, {"suite": suite}) for name in ("small", "medium"))
    assert medium.model.embedding > small.model.embedding
    assert (medium.env, medium.model.blur) == (small.env, small.model.blur)


@pytest.mark.parametrize(
    ("settings", "separator"),
    [
        ({}, "object_gate sensor_gate"),
        ({"model.separator": "none"}, ""),
        ({"suite": "cartpole", "model.decoder": "additive"}, "sensor_gate"),
        ({"model.two_encoders": True}, ""),
        ({"agent": "dreamer"}, ""),
        ({"agent": "dreamer", "model.pixel_gate": True}, "object_gate"),
        ({"model.pixel_gate": True}, "object_gate sensor_gate"),
        (STORED | {"model.pixel_gate": True}, "pixel_gate sensor_gate"),
        (STORED | {"model.pixel_gate": False}, "sensor_gate"),
        (STORED | {"model.foreground": True}, "colour_key sensor_gate"),
        ({"model.pixel_gate": "false"}, "sensor_gate"),
        ({"model.foreground": "true"}, "colour_key sensor_gate"),
        ({"model.separator": "a:b,sensor_gate", "model.sensor_gate": False}, "a:b"),
    ],
)
def test_a_gate_gives_way_to_another_split(settings, separator):
    assert preset("small", settings).model.separator == tuple(separator.split())


@pytest.mark.parametrize("suite", ["dmc", "cartpole", "robodesk", "gym", "offline"])
@pytest.mark.parametrize("name", PRESET_NAMES)
def test_only_ifactor_has_the_gates_and_it_has_them_in_every_suite(name, suite):
    for agent in ("ifactor", "dreamer", "denoised_mdp", "tia"):
        gates = ("object_gate", "sensor_gate") * (agent == "ifactor" and name != "paper")
        assert preset(name, {"suite": suite, "agent": agent}).model.separator == gates


@pytest.mark.parametrize(
    ("name", "settings", "sizes", "betas"),
    [
        ("small", {"agent": "dreamer"}, (160, 40), (1,)),
        ("small", {"agent": "tia", "env.distractor": "video_sensor"}, (128, 64, 32, 8), (2, 0.25)),
        ("paper", {"agent": "dreamer", "env.distractor": "video_sensor"}, (200, 30), (1,)),
        ("paper", {"agent": "denoised_mdp", "suite": "robodesk"}, (120, 120, 20, 10), (2, 0.25)),
    ],
)
def test_a_baseline_has_ifactors_size_or_its_published_one(name, settings, sizes, betas):
    model = preset(name, settings).model
    assert (model.h_sizes + model.z_sizes, model.betas) == (sizes, betas)


def test_the_conditions_of_the_presets_name_real_settings_and_values():
    choices = {x.name: x.rule.choices or ("true", "false") for x in walk(Config())}
    kinds = {"agent": "agent", "suite": "env", "model.separator": "separator"}
    choices |= {name: registry.names(kind) for name, kind in kinds.items()}
    choices |= {"task": ("reacher_easy", "reacher_hard"), "train.recordings": ("",)}
    for condition in " ".join(SECTIONS).split():
        name, listed = re.split("!?=", condition)
        assert set(listed.split(",")) <= set(choices[name]), condition


@pytest.mark.parametrize("name", PRESET_NAMES)
def test_what_is_given_in_full_is_left_as_it_is(name):
    config = override(Config(preset=name), {"env.distractor": "dcs_easy", "policy.burn_in": 1})
    assert preset(name, values_of(config)) == config
