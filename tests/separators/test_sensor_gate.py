import jax
import numpy as np
import pytest
from release.stored_runs import recorded
from toys import tiny_config

from ifactor_jax.agents import make_agent
from ifactor_jax.analysis.sensors import evidence_of, named, sensor_row
from ifactor_jax.analysis.states import Model
from ifactor_jax.common.optimisation import STATISTICS
from ifactor_jax.data.parts import Part
from ifactor_jax.records import ArraySpec, EnvSpec
from ifactor_jax.separators.sensor_gate import _weights
from ifactor_jax.separators.sorting import NO, Sorting
from ifactor_jax.storage import checkpoint_folder, orbax_items

SPEC = EnvSpec({"vector": ArraySpec((4,), "float32")}, action_size=1)
UNSORTED = {STATISTICS: {"sensors": Sorting.unknown(4)}}


def evidence(spec, steps=None):
    world = make_agent(tiny_config(), spec).world
    params = world.separators[-1].review(UNSORTED, steps) if steps else UNSORTED
    return world.separators[-1].evidence(params)


@pytest.fixture(scope="module")
def steps():
    """A light that the action dims, a cue for the reward, a noise, and a dead sensor."""
    steps, noise = SPEC.zeros(3000), np.random.default_rng(0).standard_normal((4, 3000))
    steps.action[:, 0], steps.reward[:] = noise[0], noise[0] + noise[1] + noise[3]
    steps.observation["vector"][:, :3] = np.transpose([noise[0] + noise[3], noise[1], noise[2]])
    return steps


def test_the_table_says_what_is_known_of_each_sensor_and_what_is_not(steps):
    _, caveat, table = evidence(SPEC, steps)
    parts = [Part("light", ()), Part("camera", (8, 8, 3), 1), Part("rest", (3,))]
    rows = list(map(sensor_row, named(table, parts)))
    headings = ("Name", "Block", "Controllable", "Reward-relevant", "Tells the reward")
    assert [[row[x] for x in headings] for row in rows] == [
        ["light", "1", "yes", "yes", "yes"],
        ["rest[0]", "2", "no", "yes", "yes"],
        ["rest[1]", "4", "no", "no", "no"],
        ["rest[2]", "1", "undetermined", "undetermined", "no"],
    ]
    assert rows[3]["Change predicted"] == "it never changed"
    assert not caveat
    assert "not yet sorted" in evidence(SPEC).caveat


def test_beside_an_image_no_sensor_is_set_aside(steps):
    spec = EnvSpec({"image": ArraySpec((8, 8, 3), "uint8"), **SPEC.observation}, 1)
    assert [sensor.block for sensor in evidence(spec, steps).sensors] == [1, 2, 2, 1]


def test_no_crowd_outweighs_the_sensors_that_matter():
    unknown, place = Sorting.unknown(60), np.arange(60)
    assert (_weights(unknown) == 1).all()
    found = unknown._replace(is_tied=place < 4, relevant=NO * (place >= 20))
    np.testing.assert_allclose(jax.jit(_weights)(found), [1] * 4 + [8 / 16] * 16 + [32 / 40] * 40)


def test_a_stored_gate_keeps_its_verdicts():
    path = recorded("0_2") / "sensor_gate/checkpoints/1"
    then = orbax_items.read_arrays(path, "arrays")
    now = checkpoint_folder.read_arrays(path, "arrays")
    found = Sorting(*(now[f"state/world/params/statistics/sensors/{x}"] for x in Sorting._fields))
    assert (found.blocks == then["state/world/params/statistics/sensor_gate/blocks"]).all()
    assert (_weights(found) == 1).all()


def test_a_vector_that_is_too_long_is_not_sorted():
    agent = make_agent(tiny_config(**{"model.max_sensors": 3}), SPEC)
    _, caveat, table = evidence_of(Model(agent.world, {}))
    assert (table, agent.reviewed) == ([], ())
    assert "4 entries are more than" in caveat
