"""Actions cross every interface in the user's units, and large offsets lose nothing."""

import dataclasses
import json
import shutil

import chex
import gymnasium
import jax
import numpy as np
import pytest
from gymnasium import spaces
from release.device_task import Drift
from release.stored_runs import recorded

import ifactor_jax
from ifactor_jax import ArraySpec, EnvSpec, InputError
from ifactor_jax.agents import state_shapes
from ifactor_jax.common.action_units import ActionUnits
from ifactor_jax.config import EnvConfig, override
from ifactor_jax.data.for_replay import load_for_replay
from ifactor_jax.data.loading import load_episodes
from ifactor_jax.data.units import Units
from ifactor_jax.envs.host import Reset, VectorEnv
from ifactor_jax.envs.host.dmc import FromStates
from ifactor_jax.envs.host.from_gym import FromGym
from ifactor_jax.envs.host.spaces import Actions, Packing
from ifactor_jax.launch import warm_start
from ifactor_jax.launch.forms import Forms
from ifactor_jax.policy import export_policy
from ifactor_jax.storage import RunFolder, replay_files

WIDE = spaces.Box(-np.inf, np.inf, (3,), np.float64)
FAR = np.array([1e9, 101_325.0, 0])


class Tank(gymnasium.Env):
    """It shows the valve's setting, in thousandths, on top of large numbers."""

    observation_space, action_space = WIDE, spaces.Box(40, 60, (1,))

    def reset(self, *, seed=None, options=None):
        return FAR, {}

    def step(self, action):
        return FAR + float(action[0]) / 1000, 0.0, False, False, {}


TANK = Packing.of(WIDE, Tank.action_space, 8).spec


def stored(tmp_path, name="sensor_gate", spec=None, **changes):
    """A copy of a run of release 0.2.0, as if its environment or its config had been another."""
    folder = RunFolder(shutil.copytree(recorded("0_2") / name, tmp_path / name))
    config = json.loads(folder.config.read_text()) | changes
    if spec:
        config["environment"] = dataclasses.asdict(spec) if isinstance(spec, EnvSpec) else spec
    folder.config.write_text(json.dumps(config))
    return folder


def test_limits_by_hand_in_both_directions():
    units = ActionUnits((40.0, -1.0, 3.0), (60.0, 7.0, 3.0))
    assert units.to_own(np.float32([[-1, 0.5, 1], [9, -9, 0]])).tolist() == [
        [40, 5, 3],
        [60, -1, 3],
    ]
    assert units.to_agent(np.array([45, 7, 3])).tolist() == [-0.5, 1, 0]


def test_float32_does_not_round_an_action_out_of_its_limits():
    low, high = ActionUnits((40.01,), (59.9,)).to_own(np.float32([[-1], [1]])).ravel().tolist()
    assert 40.01 <= low < 40.01001 and 59.89999 < high <= 59.9


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(np.float32([0, -4]), np.float32([1e-5, 4])),
        spaces.Discrete(3, start=-5),
        spaces.MultiDiscrete([2, 3], start=[5, -1]),
        spaces.MultiBinary(2),
    ],
)
def test_an_old_runs_words_give_the_actions_that_its_environment_got(space, tmp_path):
    spec = Packing.of(WIDE, space, 8).spec
    new = ("action_low", "action_high", "choices", "vector_offset")
    old = {name: x for name, x in dataclasses.asdict(spec).items() if name not in new}
    migrated = stored(tmp_path, spec=old).stored_spec()
    assert migrated.fits(spec)
    for action in np.eye(spec.action_size, dtype="f4"):
        own = ActionUnits.of(migrated).to_own(action)
        np.testing.assert_allclose(own, Actions(space).unpack(action), rtol=1e-6)


def test_an_old_quadruped_has_the_limits_of_its_simulator(tmp_path):
    spec = FromStates("quadruped_walk", EnvConfig()).spec
    old = {"observation": {}, "action_size": 12}
    migrated = stored(tmp_path, "mjx", old, task="quadruped_walk").stored_spec()
    assert migrated.action_high[:3] == (1, 1.1, 0.8)
    assert (migrated.action_low, migrated.action_high) == (spec.action_low, spec.action_high)


def test_an_old_device_run_takes_the_limits_of_its_environment(tmp_path):
    class Valve(Drift):
        spec = dataclasses.replace(Drift.spec, action_low=40, action_high=60)

    folder = stored(tmp_path)
    forms = Forms.of_run(folder).with_limits(folder, Valve())
    assert forms.actions == ActionUnits((40,), (60,))
    assert not forms.spec.fits(dataclasses.replace(forms.spec, action_high=61))


def test_a_policy_its_wrapper_and_its_file_have_the_environments_units(tmp_path):
    plain = ifactor_jax.load_policy(recorded("0_2") / "sensor_gate", make_env=Drift())
    folder = stored(tmp_path, spec=dataclasses.replace(TANK, vector_offset=FAR.tolist()))
    policy = ifactor_jax.load_policy(folder.path)
    env = policy.wrap(Tank())
    assert (env.observation_space, env.action_space) == (WIDE, Tank.action_space)
    env.reset()
    seen = env.step([45])[0]
    np.testing.assert_allclose(seen - FAR, 0.045, atol=1e-6)
    expected = 50 + 10 * jax.jit(plain.act)(plain.initial(), np.full(3, 0.045))[1]
    with pytest.raises(InputError, match="enable_x64"):
        jax.eval_shape(policy.act, policy.initial(), seen)
    act = export_policy(policy)
    with jax.enable_x64():
        action = act.call(np.zeros(act.in_avals[0].shape, "f4"), seen)[1]
    np.testing.assert_allclose(action, expected, atol=1e-4)


def test_a_vector_is_centred_before_it_becomes_float32():
    with VectorEnv(lambda: FromGym(Tank(), EnvConfig()), 1, EnvConfig(in_process=True)) as envs:
        envs.centre_on(envs.try_out(with_step=False))
        envs.advance([Reset(0)])
        envs.advance([np.float32([0.5])])
    assert envs.spec.vector_offset == (1e9, 101_325, 0)
    np.testing.assert_allclose(envs.latest.observation["vector"], [[0.055] * 3], atol=1e-6)


def test_a_replay_is_read_in_its_environments_units(tmp_path):
    spec = dataclasses.replace(TANK, vector_offset=FAR.tolist())
    folder, steps = stored(tmp_path, spec=spec), spec.zeros(1, 3)
    steps.observation["vector"][0, 2], steps.action[0, 1:, 0] = 0.25, [-1, 0.5]
    shutil.rmtree(folder.replay)
    replay_files.write_chunk(folder.replay, [0, 3], steps)
    (episode,) = ifactor_jax.load_dataset(folder.replay)
    assert episode.observation["observation.vector"][2].tolist() == [1e9 + 0.25, 101_325.25, 0.25]
    assert episode.action.tolist() == [[0], [40], [55]]
    prefill = load_for_replay(folder.path, Packing.of(WIDE, Tank.action_space, 8), 1)
    assert prefill.action.tolist() == steps.action.tolist()
    assert spec.centred(prefill.observation)["vector"][0, 2].tolist() == [0.25] * 3


def test_a_replays_discrete_actions_are_its_environments_integers(tmp_path):
    spec = Packing.of(WIDE, spaces.Discrete(3, start=5), 8).spec
    folder, steps = stored(tmp_path, spec=spec), spec.zeros(1, 3)
    steps.action[0, 1:] = np.eye(3)[[2, 0]]
    shutil.rmtree(folder.replay)
    replay_files.write_chunk(folder.replay, [0, 3], steps)
    assert ifactor_jax.load_dataset(folder.path)[0].action.tolist() == [[0], [7], [5]]
    assert load_episodes(folder.path).action_values == (5, 7)


def test_a_dataset_is_centred_on_its_own_range_and_in_float64(tmp_path):
    observation = np.array([[1e9, 101_325.001, 5], [1e9 + 1, 101_325.003, 5]] * 2)
    action = np.array([[0, 0], [40, 0.2], [60, 0.2], [45, 0.2]])
    np.savez(tmp_path / "a.npz", observation=observation, action=action, reward=np.zeros(4))
    units = Units.of(dataset := load_episodes(tmp_path / "a.npz"))
    steps = units.apply(dataset).steps
    assert steps.action.tolist() == [[0, 0], [-1, 0], [1, 0], [-0.5, 0]]
    np.testing.assert_allclose(steps.observation["vector"][:2], [[-1, -1, 0], [1, 1, 0]], atol=1e-6)
    scales = (tuple(units.vector_mean), tuple(units.vector_std))
    forms = Forms(dataset.spec, dataset.parts, units.actions, *scales, 1, units.needs_float64)
    packed = forms.pack(observation)
    np.testing.assert_array_equal(packed["vector"], steps.observation["vector"])
    np.testing.assert_allclose(forms.unpack(packed)["observation"], observation, rtol=0, atol=1e-6)


def test_a_discrete_action_that_the_data_never_had_is_refused():
    forms = Forms(TANK, (), ActionUnits(choices=((1, 5),)))
    assert forms.pack_actions([0, 5, 1], begins=True).tolist() == [[0, 0], [0, 1], [1, 0]]
    with pytest.raises(InputError, match=r"never had the action 3\. Its actions are \(1, 5\)"):
        forms.pack_actions([5, 3])
    assert np.isnan(jax.jit(forms.pack_actions)(np.array([5, 3]))).tolist() == [[0, 0], [1, 1]]


def test_a_warm_start_with_other_limits_predicts_the_same_or_is_refused(tmp_path, monkeypatch):
    folder = stored(tmp_path, "offline")
    settings = {"train.init_from": str(folder.path), "model.standardise": True}
    config, model = (
        override(folder.required_config(), settings),
        ifactor_jax.load_world_model(folder.path),
    )
    spec = EnvSpec({"vector": ArraySpec((2,), "float32")}, 2, action_low=(0, -8), action_high=4)
    # Every weight that is compared comes from the stored run, so no new ones are drawn.
    monkeypatch.setattr(warm_start, "init_state", lambda agent, _: zeros_like(state_shapes(agent)))
    params = warm_start.warm_start(config, spec).agent.world.params
    world, action = model._networks, np.array([[1.0, -2.0]])
    step, start = jax.jit(world.imagine_step), world.rssm.initial(1)
    online = step({"rssm": params["rssm"]}, start, np.float32([[-0.5, 0]]), start.z)
    offline = step(
        {"rssm": model._params["rssm"]}, start, model._forms.pack_actions(action), start.z
    )
    np.testing.assert_allclose(online.h[0], offline.h[0], atol=1e-5)
    stored_config = json.loads(folder.config.read_text())
    stored_config["offline"]["learn_policy"] = True
    folder.config.write_text(json.dumps(stored_config))
    with pytest.raises(InputError, match=r"has \[0, 4\], \[-8, 4\]\. Its policy would act wrongly"):
        warm_start.warm_start(config, spec)
    record = json.loads(folder.data.read_text()) | {"as_released": False, "unit_actions": True}
    record["units"]["action_scale"] = [1, 1]  # as DreamerV3 stores them, whatever the limits
    folder.data.write_text(json.dumps(record))
    kept = warm_start.warm_start(config, spec).agent.world.params
    chex.assert_trees_all_equal(kept["rssm"], jax.device_get(model._params["rssm"]))


def zeros_like(shapes):
    return jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)
