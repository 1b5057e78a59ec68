"""Flags, names, presets and the layout of checkpoints are still those of each release."""

import pytest
from release import pins
from release.stored_runs import RUNS

from ifactor_jax.config import preset
from ifactor_jax.config.presets import UNGATED

# Denoised MDP and TIA never read these, which release 0.1.0 set for them behind a video.
UNREAD = ("model.graph", "model.background_stride")


def as_in_0_1(name, settings):
    """A preset with the flags that docs/settings.md gives for the defaults of 0.1.0."""
    if name == "paper":
        return preset(name, settings)
    flags = dict(UNGATED)
    if name == "small" and settings.get("suite", "dmc") == "dmc":
        flags |= {"model.blur": 0, "model.image_nats": 0, "model.posterior_weight": 0.1}
        flags |= {"model.learning_rate": 1e-3, "train.recency": 0, "policy.burn_in": 0}
        flags |= {"policy.distribution": "clipped_normal", "policy.entropy": 3e-4}
    if settings.get("suite") == "cartpole" and name != "debug":
        del flags["model.graph"]
    if settings.get("task") == "cheetah_run" and settings.get("agent") in (None, "dreamer"):
        flags |= {"model.foreground": True, "model.graph": "separate"}
    return preset(name, flags | settings)


AS_RELEASED = {"0_1": as_in_0_1, "0_2": preset}
each_release = pytest.mark.parametrize("release", RUNS)


@pytest.mark.parametrize(
    ("release", "name"), [(x, name) for x in RUNS for name in pins.pinned(x, "states")]
)
def test_a_checkpoint_has_the_same_arrays_in_the_same_order(release, name):
    assert pins.state_layout(name, AS_RELEASED[release]) == pins.pinned(release, "states")[name]


@each_release
def test_every_preset_has_the_same_values_but_for_the_documented_defaults(release):
    then, now = pins.pinned(release, "presets"), pins.presets(AS_RELEASED[release])
    defaults = then.pop("defaults")
    for label, changes in then.items():
        values, expected = now["defaults"] | now[label], defaults | changes
        differing = {name for name in expected if values[name] != expected[name]}
        has_unread = release == "0_1" and ("tia" in label or "denoised" in label)
        assert differing <= set(UNREAD if has_unread else ()), label


@each_release
def test_every_command_still_has_its_flags_and_their_choices(release):
    now = pins.flags()
    for command, flags in pins.pinned(release, "flags").items():
        assert not set(flags) - set(now[command]), command


@each_release
def test_every_public_name_takes_the_same_arguments_and_only_optional_new_ones(release):
    now = pins.public_names()
    for name, parameters in pins.pinned(release, "public_names").items():
        assert now[name][: len(parameters)] == parameters, name
        assert all("=" in added for added in now[name][len(parameters) :]), name
