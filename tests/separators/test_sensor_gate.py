import gymnasium
import jax
import numpy as np
import pytest
from toys import tiny_config

import ifactor_jax.gym  # noqa: F401
from ifactor_jax.agents import make_agent
from ifactor_jax.analysis.sensors import evidence_of, named, sensor_row
from ifactor_jax.analysis.states import Model
from ifactor_jax.common.optimisation import STATISTICS
from ifactor_jax.data.parts import Part
from ifactor_jax.records import ArraySpec, Batch, EnvSpec
from ifactor_jax.separators.sensor_graph import SensorGate, _needed, ancestors

SPEC = EnvSpec({"vector": ArraySpec((9,), "float32")}, action_size=3)
WORLD = make_agent(tiny_config(), SPEC).world
KEY = jax.random.key(1)

open_gate = jax.jit(lambda: SensorGate.open(jax.random.key(0), 9, 3))


@jax.jit
def update(gate, batch, number, beside_image):
    return gate.update(batch, jax.random.fold_in(KEY, number), number, beside_image)


def evidence(gate):
    return evidence_of(Model(WORLD, {STATISTICS: {"sensor_gate": jax.device_get(gate)}}))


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
    gate = open_gate()
    for number in range(1000):
        times = generator.integers(84, size=16) + np.arange(16)[:, None]
        episodes = np.broadcast_to(generator.integers(60, size=16), times.shape)
        drawn = jax.tree.map(lambda x, at=(times, episodes): x[at], steps)
        batch = Batch(drawn, drawn.reward, times >= 0, episodes)
        gate = update(gate, batch, number, False)
    return gate, env.unwrapped.sensor_blocks, batch


def test_ancestors_by_hand():
    parents = np.eye(5, k=1, dtype=bool)  # 4 drives 3, which drives 2, and so on
    assert ancestors(parents, np.arange(5) == 0).all()
    assert ancestors(parents, np.arange(5) == 3).tolist() == [False, False, False, True, True]


@pytest.mark.parametrize(("has_endings", "kept"), [(False, [0]), (True, [0, 1, 2])])
def test_where_episodes_can_end_all_that_the_actions_reach_is_kept(has_endings, kept):
    gates = np.zeros((4 + 3, 4 + 1))  # the targets, by their inputs
    gates[4, 0] = 1  # sensor 0 tells the reward
    gates[1, 4] = gates[2, 1] = 1  # the action drives sensor 1, which drives 2; 3 is left alone
    assert np.flatnonzero(jax.jit(_needed)(gates, has_endings)).tolist() == kept


def test_every_sensor_of_a_generated_world_gets_its_true_block(sorted_world):
    gate, truth, _ = sorted_world
    _, caveat, table = evidence(gate)
    assert [sensor.block for sensor in table] == truth.tolist()
    assert not caveat
    assert [sensor.moved_by_action for sensor in table] == np.isin(truth, (1, 3)).tolist()
    assert {sensor.block for sensor in table if sensor.tells_reward} == {1, 2}


def test_only_relevance_changes_once_the_gate_has_settled(sorted_world):
    gate, truth, batch = sorted_world
    gate = gate._replace(blocks=np.zeros(9, np.int32))
    early, late = (update(gate, batch, number, False).blocks + 1 for number in (999, 1000))
    assert early.tolist() == truth.tolist()
    assert late.tolist() == np.where(truth <= 2, 1, 3).tolist()
    beside_image = update(gate, batch, 999, True).blocks + 1
    assert beside_image.tolist() == np.where(truth % 2, 1, 2).tolist()
    repeated = gate._replace(copy_error=np.zeros(9, np.float32))
    assert (update(repeated, batch, 999, False).blocks < 2).all()


def test_the_table_names_its_sensors_and_says_what_it_does_not_know():
    _, caveat, table = evidence(open_gate())
    assert "After 0 updates" in caveat
    parts = [Part("valve", ()), Part("camera", (8, 8, 3), 1), Part("joints", (8,))]
    rows = list(map(sensor_row, named(table, parts)))
    assert [row["Name"] for row in rows[:3]] == ["valve", "joints[0]", "joints[1]"]
    assert rows[0]["Change predicted"] == "it never changed"


def test_a_vector_that_is_too_long_is_not_sorted():
    agent = make_agent(tiny_config(**{"model.max_sensors": 8}), SPEC)
    _, caveat, table = evidence_of(Model(agent.world, {}))
    assert table == []
    assert "9 entries are more than" in caveat
