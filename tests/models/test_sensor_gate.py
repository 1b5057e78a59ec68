import gymnasium
import jax
import numpy as np
import pytest
from toys import tiny_config

import ifactor_jax.gym  # noqa: F401
from ifactor_jax.agents import init_state, make_agent
from ifactor_jax.analysis.sensors import named, sensor_caveat, sensor_table
from ifactor_jax.analysis.states import Model
from ifactor_jax.common.optimisation import STATISTICS
from ifactor_jax.data.parts import Part
from ifactor_jax.records import ArraySpec, Batch, EnvSpec
from ifactor_jax.separators.sensor_graph import SensorGate, _needed, ancestors

SPEC = EnvSpec({"vector": ArraySpec((9,), "float32")}, action_size=3)
pytestmark = pytest.mark.slow
AGENT = make_agent(tiny_config(), SPEC)


def random_play(env, episodes=60, length=100):
    steps, generator = SPEC.zeros(length, episodes), np.random.default_rng(0)
    steps.action[1:] = generator.uniform(-1, 1, steps.action[1:].shape)
    steps.is_first[:] = (np.arange(length) == 0)[:, None]
    readings = steps.observation["vector"]
    for i in range(episodes):
        readings[0, i] = env.reset(seed=i)[0]
        for t in range(1, length):
            readings[t, i], steps.reward[t, i], *_ = env.step(steps.action[t, i])
    readings[:] = (readings - readings.mean((0, 1))) / readings.std((0, 1))
    return steps


@pytest.fixture(scope="module")
def sorted_world():
    env = gymnasium.make("ifactor/Sensors-v0", world=200, sensors=2)
    steps, generator = random_play(env), np.random.default_rng(0)
    gate, key = SensorGate.open(jax.random.key(0), 9, 3), jax.random.key(1)
    update = jax.jit(
        lambda gate, batch, i: gate.update(batch, jax.random.fold_in(key, i), i, False)
    )
    for number in range(1000):
        times = generator.integers(84, size=16) + np.arange(16)[:, None]
        episodes = np.broadcast_to(generator.integers(60, size=16), times.shape)
        drawn = jax.tree.map(lambda x, at=(times, episodes): x[at], steps)
        gate = update(gate, Batch(drawn, drawn.reward, times >= 0, episodes), number)
    params = init_state(AGENT, 0).agent.world.params | {STATISTICS: {"sensor_gate": gate}}
    return Model(AGENT.world, params), env.unwrapped.sensor_blocks, steps


def test_ancestors_by_hand():
    parents = np.eye(5, k=1, dtype=bool)  # 4 drives 3, which drives 2, and so on
    assert ancestors(parents, np.arange(5) == 0).all()
    assert ancestors(parents, np.arange(5) == 3).tolist() == [False, False, False, True, True]


@pytest.mark.parametrize(("has_endings", "kept"), [(False, [0]), (True, [0, 1, 2])])
def test_where_episodes_can_end_all_that_the_actions_reach_is_kept(has_endings, kept):
    gates = np.zeros((4 + 3, 4 + 1))  # the targets, by their inputs
    gates[4, 0] = 1  # sensor 0 tells the reward
    gates[1, 4] = gates[2, 1] = 1  # the action drives sensor 1, which drives 2; 3 is left alone
    assert np.flatnonzero(_needed(gates, has_endings)).tolist() == kept


def test_every_sensor_of_a_generated_world_gets_its_true_block(sorted_world):
    model, truth, _ = sorted_world
    table = sensor_table(model)
    assert [sensor.block for sensor in table] == truth.tolist()
    assert not sensor_caveat(model)
    assert [sensor.moved_by_action for sensor in table] == np.isin(truth, (1, 3)).tolist()
    assert {sensor.block for sensor in table if sensor.tells_reward} == {1, 2}


def test_the_policy_does_not_depend_on_the_sensors_of_blocks_3_and_4(sorted_world):
    (world, params), truth, steps = sorted_world
    steps = jax.tree.map(lambda x: x[:3, :1], steps)

    def features(readings):
        seen = steps._replace(observation={"vector": readings})
        return world.policy_features(world.observe(params, world.rssm.initial(1), seen, None))

    jacobian = jax.jit(jax.jacrev(features))(steps.observation["vector"])
    assert jacobian.reshape(-1, 9).any(0).tolist() == (truth <= 2).tolist()


def test_only_relevance_changes_once_the_gate_has_settled(sorted_world):
    (_, params), truth, steps = sorted_world
    steps = jax.tree.map(lambda x: x[:16, :16], steps)
    batch, update = Batch(steps, steps.reward, ~steps.is_last), jax.jit(SensorGate.update)
    gate = params[STATISTICS]["sensor_gate"]._replace(blocks=np.zeros(9, np.int32))
    early, late = (update(gate, batch, jax.random.key(0), n, False).blocks + 1 for n in (999, 1000))
    assert early.tolist() == truth.tolist()
    assert late.tolist() == np.where(truth <= 2, 1, 3).tolist()
    beside_image = update(gate, batch, jax.random.key(0), 999, True).blocks + 1
    assert beside_image.tolist() == np.where(truth % 2, 1, 2).tolist()
    repeated = gate._replace(copy_error=np.zeros(9, np.float32))
    assert (update(repeated, batch, jax.random.key(0), 999, False).blocks < 2).all()


def test_the_table_names_its_sensors_and_says_what_it_does_not_know():
    model = Model(AGENT.world, init_state(AGENT, 0).agent.world.params)
    assert "After 0 updates" in sensor_caveat(model)
    parts = [Part("valve", ()), Part("camera", (8, 8, 3), 1), Part("joints", (8,))]
    rows = [sensor.row() for sensor in named(sensor_table(model), parts)]
    assert [row["Name"] for row in rows[:3]] == ["valve", "joints[0]", "joints[1]"]
    assert rows[0]["Change predicted"] == "it never changed"


def test_a_vector_that_is_too_long_is_not_sorted():
    agent = make_agent(tiny_config(**{"model.max_sensors": 8}), SPEC)
    assert sensor_table(Model(agent.world, {})) == []
    assert "9 entries are more than" in sensor_caveat(Model(agent.world, {}))
