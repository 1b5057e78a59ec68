"""An environment that bends Gymnasium's contract is read rightly, or named before compiling."""

import ctypes
import functools
import itertools
import struct

import av
import gymnasium
import jax
import numpy as np
import pytest
from gymnasium import spaces

import ifactor_jax
from ifactor_jax import InputError, RunError
from ifactor_jax.agents import make_agent, state_shapes
from ifactor_jax.config import EnvConfig, preset
from ifactor_jax.envs.distractors.clips import decode
from ifactor_jax.envs.host import Outcome, Reset, VectorEnv, from_gym, rendering
from ifactor_jax.envs.host.dmc import FromStates
from ifactor_jax.envs.host.from_gym import FromGym
from ifactor_jax.envs.host.spaces import Actions, Observations, Packing
from ifactor_jax.records import image_spec
from ifactor_jax.storage import Progress, RunFolder, checkpoints, write_config

BOX, PUSH = spaces.Box(-9, 9, (2,)), np.float32([0.5, 0.5])
SEEN = np.zeros(2, np.float32)
FRAME = np.zeros((8, 8, 3), np.uint8)
SETTINGS = {"preset": "debug", "agent": "counting", "env.image_size": 8, "model.patches": [4]}


class Scripted(gymnasium.Env):
    """Gives `first` at a reset and `then` at a step."""

    observation_space = action_space = BOX

    def __init__(self, first=(SEEN, {}), then=(SEEN, 0.0, False, False, {})):
        self.first, self.then = first, then

    def reset(self, *, seed=None, options=None):
        return self.first

    def step(self, action):
        return self.then


class Unseeded(Scripted):
    def reset(self):
        return SEEN


def stepping(**changes):
    usual = {"seen": SEEN, "reward": 0.0, "terminated": False, "truncated": False, "info": {}}
    return functools.partial(Scripted, then=tuple((usual | changes).values()))


OLD = functools.partial(Scripted, then=(SEEN, 0.0, False, {}))


@pytest.mark.parametrize(
    ("make_env", "cause"),
    [
        (OLD, "terminated, truncated, info.*not 4 values"),
        (lambda: gymnasium.wrappers.TimeLimit(OLD(), 5), "not 4 values"),
        (lambda: gymnasium.wrappers.PassiveEnvChecker(Scripted((None, {}))), "observation"),
        (Unseeded, "reset must take the keywords"),
        (lambda: Scripted(first=SEEN), r"reset must give \(observation, info\), not an array"),
        (stepping(reward=SEEN), r"reward must be one number, but has shape \(2,\)"),
        (stepping(reward=None), "reward must be numbers, not None"),
        (stepping(reward=1e39), "reward is not finite in float32"),
        (stepping(terminated={"agent_0": False}), "terminated must be real.*several agents"),
        (stepping(seen=None, terminated=True), "observation must be numbers, not None"),
        (stepping(seen=[0, None]), "observation must be numbers"),
        (stepping(seen=["1", "2"]), "observation must be real numbers"),
        (stepping(seen=[0, np.inf], truncated=True), "observation is not finite.*at entry 1"),
        (stepping(seen=np.zeros((4, 2))), r"observation has shape \(4, 2\)"),
        (lambda: gymnasium.vector.SyncVectorEnv([Scripted] * 2), "not a batch"),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_fault_is_named_before_the_folder_is_made(make_env, cause, tmp_path):
    with pytest.raises(InputError, match=cause) as refusal:
        ifactor_jax.train(make_env, {"preset": "debug", "env.in_process": True}, tmp_path / "run")
    assert "Traceback" not in str(refusal.value)
    assert not (tmp_path / "run").exists()


def test_sloppy_values_with_one_meaning_are_taken():
    then = ([[1, 2]], np.float16([3]), np.array([1]), None, None)
    env = FromGym(Scripted((SEEN, None), then), EnvConfig(repeat=1))
    env.reset(0)
    assert env.step(PUSH) == Outcome(3.0, 1, is_last=True, is_terminal=True)
    assert env.observe()["vector"].tolist() == [1, 2]


def test_a_success_that_is_no_flag_costs_only_the_rate(capsys):
    env = FromGym(stepping(info={"success": {"grasp": True}})(), EnvConfig(repeat=2))
    env.reset(0)
    assert env.step(PUSH) == Outcome(0.0, 2)
    assert capsys.readouterr().err.count("No success rate is logged") == 1


def test_a_fault_that_comes_late_is_named_and_the_run_is_saved(counting_agent, tmp_path):
    class Late(Scripted):
        observation_space, steps = spaces.Dict(camera=spaces.Box(0, 255, FRAME.shape, "u1")), 0

        def step(self, action):
            self.steps += 1
            return ({"camera": FRAME} if self.steps < 30 else {}), 0.0, False, False, {}

    settings = SETTINGS | {"env.in_process": True, "steps": 100}
    with pytest.raises(RunError, match=r"^There is no observation\.camera"):
        ifactor_jax.train(lambda: Late(({"camera": FRAME}, {})), settings, tmp_path)
    assert RunFolder(tmp_path).checkpoint_numbers() == [1]


def test_a_simulator_in_c_gets_its_own_action_each_time_and_a_seed_that_fits_an_int():
    taken = []

    class Careless(Scripted):
        def reset(self, *, seed=None, options=None):
            taken.append(type(seed) is int and ctypes.c_int(seed).value == seed)
            return SEEN, {}

        def step(self, action):
            taken.append((action.tolist(), action.dtype.name, action.flags.carray))
            action *= 2
            return super().step(action)

    config = preset("debug", {"suite": "gym", "env.repeat": 2})
    env = from_gym.open_gym(Careless, config.gym, config.env, False)
    env.reset(np.uint32(2**32 - 1))
    env.step(PUSH)
    assert taken == [True, *[([4.5, 4.5], "float32", True)] * 2]


def test_equal_dicts_of_actions_in_another_order_do_not_fit_the_same_weights():
    orders = (spaces.Dict(list(zip(x, [BOX, BOX], strict=True))) for x in ("ab", "ba"))
    one, other = (Packing.of(BOX, space, 8).spec for space in orders)
    assert (one.action_keys, other.action_keys) == (("a", "b"), ("b", "a"))
    assert not one.fits(other)
    unnamed = type(one)(**vars(one) | {"action_keys": ()})  # as release 0.1.0 stored it
    assert unnamed.fits(other)


def test_keys_that_read_alike_stay_apart():
    space = spaces.Dict({"a.b": BOX, "a": spaces.Dict(b=BOX)})
    packed = Observations(space, 8).pack({"a.b": [1, 2], "a": {"b": [3, 4]}})
    assert packed["vector"].tolist() == [3, 4, 1, 2]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Observations(spaces.Discrete(10**9), 8), "1,000,000,000 entries"),
        (lambda: Actions(spaces.Discrete(10**9)), "1,000,000,000 entries"),
        (lambda: Actions(spaces.MultiBinary(20_000)), "combinations"),
        (lambda: Actions(spaces.Dict()), "empty"),
        (lambda: Observations(functools.reduce(_nest, range(40), BOX), 8), "more than 32 deep"),
    ],
)
def test_a_space_that_is_too_big_is_refused(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


def _nest(space, _):
    return spaces.Tuple([space])


def test_copies_that_differ_are_refused():
    sizes = itertools.count(1)

    def make_env():
        env = Scripted()
        env.observation_space = spaces.Box(0, 1, (next(sizes),))
        return FromGym(env, EnvConfig())

    with pytest.raises(InputError, match=r"differ. One has vector \[1\].*another vector \[2\]"):
        VectorEnv(make_env, 2, EnvConfig(in_process=True))


def test_a_worker_knows_an_id_that_only_this_process_registered_and_a_late_refusal(tmp_path):
    def make_env():
        if (tmp_path / "gone").exists():
            raise InputError("the licence has expired")
        return gymnasium.make("Notebook-v0")

    entry = "gymnasium.envs.classic_control:PendulumEnv"
    gymnasium.register("Notebook-v0", entry, max_episode_steps=1)
    config = preset("debug", {"suite": "gym"})
    with VectorEnv(from_gym.make(config, False, make_env), 1, config.env) as envs:
        del gymnasium.registry["Notebook-v0"]
        envs.advance([Reset(0)])
        assert envs.advance([np.float32([0])])[0].is_last
        (tmp_path / "gone").touch()
        with pytest.raises(RunError, match="the licence has expired"):  # after which a run saves
            envs.advance([np.float32([0, 0, 0])])


def test_a_users_mujoco_task_renders_with_no_screen(monkeypatch):
    for name in ("MUJOCO_GL", "DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.setenv(name, "")
        monkeypatch.delenv(name)
    rendering.render_without_screen.cache_clear()
    config = preset("debug", {"suite": "gym", "gym.pixels": True})
    env = from_gym.open_gym("HalfCheetah-v5", config.gym, config.env, False)
    env.reset(0)
    assert env.observe()["image"].std() > 10
    env.close()


def test_states_need_no_renderer_even_where_a_reset_would_start_one():
    env = FromStates("quadruped_escape", EnvConfig())
    env.reset(0)
    assert env.physics._contexts is None


@pytest.mark.parametrize("entries", [*itertools.product((1, -1), (1, -1), (False, True))])
def test_a_clip_is_turned_and_mirrored_as_a_player_shows_it(entries, tmp_path):
    path, frame = tmp_path / "clip.mp4", np.zeros((64, 64, 3), np.uint8)
    frame[:16, 16:32] = 255  # its centre is 8 left of the middle, and 24 above
    with av.open(str(path), "w") as video:
        stream = video.add_stream("mpeg4", 30, width=64, height=64)
        for picture in [av.VideoFrame.from_ndarray(frame, "rgb24")] * 3 + [None]:
            video.mux(stream.encode(picture))
    matrix = np.diag(entries[:2])[:: -1 if entries[2] else 1]
    (a, b), (c, d) = matrix << 16
    stored = bytearray(path.read_bytes())
    place = stored.index(b"tkhd") + 44
    stored[place : place + 36] = struct.pack(">9i", a, b, 0, c, d, 0, 0, 0, 1 << 30)
    path.write_bytes(stored)
    shown = next(decode([path], 4, "L", 3))[0]
    x, y = (np.array([-8, -24]) @ matrix + 32) // 16  # ISO 14496-12 multiplies a row of (x, y)
    assert np.unravel_index(shown.argmax(), shown.shape) == (y, x)


def test_a_control_suite_policy_wraps_only_what_fits(tmp_path):
    config = preset("debug", {"task": "cartpole_balance", "env.image_size": 8})
    agent, folder = make_agent(config, spec := image_spec(8, 1)), RunFolder(tmp_path)
    write_config(folder.config, config, "cpu", {}, spec)
    state = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), state_shapes(agent))
    carry = jax.device_get(agent.init_carry(config.envs))
    checkpoints.save(folder, checkpoints.Checkpoint(state, carry, Progress([])), keep=0)
    policy = ifactor_jax.load_policy(tmp_path)
    make = functools.partial(gymnasium.make, "ifactor_jax.gym:ifactor/DMC-v0", task=config.task)
    with make(image_size=8) as env:
        assert policy.wrap(env) is env
    for settings, cause in (({"image_size": 8, "repeat": 2}, "repeat is 2"), ({}, "64, 64")):
        with make(**settings) as env, pytest.raises(InputError, match=cause):
            policy.wrap(env)
    with pytest.raises(InputError, match=r"has vector \[3\].*the run image"):
        policy.wrap(gymnasium.make("Pendulum-v1"))
