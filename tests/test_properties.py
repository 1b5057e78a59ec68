"""Generated spaces, folder names and config files either round-trip exactly or are refused."""

import json
import re
import tempfile
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from ifactor_jax import InputError
from ifactor_jax.config import Config, flatten, preset, walk
from ifactor_jax.envs.host.spaces import Actions, Observations, Packing
from ifactor_jax.records import EnvSpec
from ifactor_jax.storage import RunFolder, checkpoint_folder, read_settings, write_config


def seeded(examples):
    checks = list(HealthCheck)
    return settings(
        max_examples=examples, derandomize=True, database=None, deadline=None,
        suppress_health_check=checks,
    )  # fmt: skip


SHAPES = st.lists(st.integers(1, 3), max_size=3).map(tuple)
BOXES = st.builds(
    lambda low, span, shape, dtype: spaces.Box(low, low + span, shape, dtype),
    st.integers(-100, 100),
    st.integers(1, 20),
    SHAPES,
    st.sampled_from([np.float32, np.float64]),
)
OTHERS = st.one_of(
    st.builds(lambda shape: spaces.Box(-99, 99, shape, np.int16), SHAPES),
    st.builds(lambda n, start: spaces.Discrete(n, start=start), *[st.integers(1, 5)] * 2),
    st.builds(spaces.MultiDiscrete, st.lists(st.integers(1, 9), min_size=1, max_size=3)),
    st.builds(spaces.MultiBinary, st.integers(1, 9)),
    st.just(spaces.Text(3)),
)


def nested(leaves):
    def wrap(inner):
        keyed = st.dictionaries(st.text("ab.", max_size=3), inner, max_size=3)
        in_order = keyed.map(lambda x: spaces.Dict(list(x.items())))
        return in_order | st.lists(inner, max_size=3).map(spaces.Tuple)

    return st.recursive(leaves, wrap, max_leaves=6)


def leaves_of(space, value):
    """Pairs of a space and its value, with a Dict's keys sorted."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        keys = sorted(space.keys()) if isinstance(space, spaces.Dict) else range(len(space))
        return [leaf for key in keys for leaf in leaves_of(space[key], value[key])]
    return [(space, value)]


@seeded(150)
@given(nested(BOXES | OTHERS))
def test_every_number_of_an_observation_can_be_read_back_from_the_vector(space):
    space.seed(0)
    leaves = leaves_of(space, value := space.sample())
    if not leaves or any(isinstance(x, spaces.Text) for x, _ in leaves):
        with pytest.raises(InputError, match="Text space" if leaves else "empty"):
            Observations(space, 8)
        return
    vector = Observations(space, 8).pack(value)["vector"]
    ends = np.cumsum([spaces.flatdim(x) for x, _ in leaves])
    assert len(vector) == ends[-1]
    for (leaf, seen), piece in zip(leaves, np.split(vector, ends[:-1]), strict=True):
        np.testing.assert_array_equal(np.float32(spaces.unflatten(leaf, piece)), np.float32(seen))


@seeded(30)
@given(st.sampled_from([(), (1,), (3,), (4,), (6,)]), st.booleans(), st.integers(0, 99))
def test_every_channel_of_a_camera_reaches_the_image(depth, first, seed):
    space = spaces.Box(0, 255, (*depth, 8, 8) if first else (8, 8, *depth), np.uint8, seed)
    frame = space.sample()
    image = Observations(space, 8).pack(frame)["image"]
    planes = frame.reshape(-1, 8, 8) if first else np.moveaxis(frame.reshape(8, 8, -1), -1, 0)
    assert {x.tobytes() for x in np.moveaxis(image, -1, 0)} == {x.tobytes() for x in planes}


@seeded(150)
@given(nested(BOXES) | OTHERS | nested(BOXES | OTHERS), st.integers(0, 99))
def test_an_action_lies_in_its_space_and_packs_to_the_same_again(space, seed):
    try:
        actions = Actions(space)
    except InputError as error:
        assert re.match(r"action\S* is (.*not supported|empty)|The action space has", str(error))
        assert not isinstance(space, spaces.Discrete)
        return
    ours = np.random.default_rng(seed).choice(np.float32([-1, -0.5, 0, 1]), actions.size)
    ours = np.eye(actions.size, dtype="f4")[seed % actions.size] if actions.discrete else ours
    native = actions.unpack(ours)
    assert space.contains(native)
    flat = np.ravel(native) if actions.discrete else spaces.flatten(space, native)
    np.testing.assert_array_equal(actions.pack(flat[None])[0], ours)
    spec = Packing(Observations(spaces.Discrete(2), 8), actions).spec
    assert EnvSpec.from_json(json.loads(json.dumps(vars(spec)))) == spec


@seeded(10)
@given(st.text(st.sampled_from("[]*?\\{}%#:~ .'\"\n\0é腕") | st.characters(), max_size=12))
@example("x" * 300)
@example("\udcff")  # a name whose bytes are not UTF-8
@example("1.orbax-checkpoint-tmp")
def test_a_run_folder_keeps_a_checkpoint_or_is_refused(name):
    name, weights = "run" + name.replace("/", ""), np.arange(5.0)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            folder = RunFolder(Path(scratch, name))
        except InputError as error:
            assert re.search("null byte|too long|surrogates", str(error))
            return
        with folder.claim():
            checkpoint_folder.add(folder, {"arrays": {"weights": weights}}, {}, keep=1)
        read = checkpoint_folder.read_arrays(folder.checkpoints / "1", "arrays")
        np.testing.assert_array_equal(read["weights"], weights)
        assert [x.name for x in Path(scratch).iterdir()] == [name]


NAMES = st.sampled_from([x.name for x in walk(Config()) if x.name != "suite"])
NUMBERS = st.integers(-2, 300) | st.integers() | st.floats()
VALUES = NUMBERS | st.booleans() | st.none() | st.text(max_size=5) | st.lists(NUMBERS, max_size=4)


@seeded(200)
@given(NAMES, VALUES, st.booleans())
@example("eval.every", 2**53 + 1, False)
def test_a_setting_in_a_file_arrives_and_is_stored_exactly_or_is_refused(name, value, as_toml):
    section, _, key = name.rpartition(".")
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "settings.toml" if as_toml else "settings.json")
        table = {section: {key: value}} if section else {key: value}
        line = f"{name} = {json.dumps(value, ensure_ascii=False)}"
        path.write_text(line if as_toml else json.dumps(table), "utf-8-sig")
        try:
            config = preset("small", read_settings(path))
        except InputError as error:
            assert key in str(error) or "is damaged" in str(error)
            return
        write_config(stored := Path(scratch, "config.json"), config, "cpu", {})
        assert RunFolder(stored.parent).stored_config() == config
    arrived = {x.name: x.value for x in walk(config)}[name]
    if not isinstance(value, str) and name != "gym.kwargs":
        assert arrived == pytest.approx(tuple(value) if isinstance(value, list) else value, 1e-15)
        assert not isinstance(arrived, int) or arrived == value


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("a.json", "[" * 10**5, "nested more than 32 deep"),
        ("a.json", '{"a":' * 40 + "1" + "}" * 40, "nested more than 32 deep"),
        ("a.toml", "a=" + "[" * 10**5, "nested more than 32 deep"),
        ("a.toml", "#" * 2**24 + "\n", "over 16 MiB"),
        ("a.toml", "model.head=" + str([1] * 300), "300 entries"),
        ("a.toml", "model.embedding=1e9", "at most 1048576"),
        ("a.toml", 'gym.kwargs="a=' + "[" * 5000 + "]" * 5000 + '"', "nested too deeply"),
    ],
    ids=lambda x: x[:20],
)
def test_a_file_past_a_limit_is_refused(name, contents, cause, tmp_path):
    (tmp_path / name).write_text(contents)
    with pytest.raises(InputError, match=cause):
        read_settings(tmp_path / name)


def test_settings_that_hold_themselves_are_refused():
    settings = {}
    settings["model"] = settings
    with pytest.raises(InputError, match=r"no setting 'model\.model'"):
        preset("small", flatten(Config(), settings))
