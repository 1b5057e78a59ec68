import dataclasses

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from counting_agent import CountingAgent
from doors import Doors
from jax.sharding import Mesh
from run_checks import newest
from toys import Dot, counting_config

from ifactor_jax import registry
from ifactor_jax.agents import make_agent
from ifactor_jax.common.sharding import AXIS
from ifactor_jax.config import override
from ifactor_jax.devices.replays import Replay
from ifactor_jax.launch.online import train
from ifactor_jax.records import ArraySpec, EnvSpec, image_spec
from ifactor_jax.storage import RunFolder, checkpoints
from ifactor_jax.training import review
from ifactor_jax.training.review import overview

SIZES = []


@dataclasses.dataclass(frozen=True)
class Reviewing(CountingAgent):
    reviewed = ("image",)

    def review(self, state, steps):
        SIZES.append(np.count_nonzero(~steps.is_first))
        return state.replace(mean=state.mean + steps.reward.mean())


def test_reviews_come_as_the_replay_grows_and_a_stop_changes_none(tmp_path, no_workers):
    registry.register("agent", "reviewing", lambda config, spec, _: Reviewing(spec.action_size))
    settings = {
        "agent": "reviewing",
        "train.prefill": 800,
        "train.round_steps": 400,
        "train.replay_steps": 3000,
    }
    for name, steps in (("whole", 2100), ("cut", 1000), ("cut", 1500), ("cut", 2100)):
        config = override(counting_config(), settings | {"steps": steps})
        train(Dot, config, RunFolder(tmp_path / name))
    assert np.multiply(SIZES, config.env.repeat) == pytest.approx([800, 1000, 2000] * 2, abs=8)
    chex.assert_trees_all_equal(*(newest(RunFolder(tmp_path / x))[:2] for x in ("whole", "cut")))


@dataclasses.dataclass(frozen=True)
class Preparing(CountingAgent):
    """Its ballast counts the reviews, and the kept arrays that were right and wrong."""

    reviewed = ("image",)

    def init(self, key):
        return super().init(key).replace(ballast=jnp.zeros(3))

    def policy_params(self, state):
        return state.ballast[0]

    def review(self, state, steps):
        return state.replace(ballast=state.ballast + np.float32([1, 0, 0]))

    def prepare(self, params, observation):
        return observation["image"].sum(-2) + params

    def update(self, state, batch, key, updates):
        now = self.prepare(self.policy_params(state), batch.steps.observation)
        is_right = (batch.prepared == now).all()
        state = state.replace(ballast=state.ballast + jnp.stack([0, is_right, ~is_right]))
        return super().update(state, batch, key, updates)


@pytest.mark.parametrize(("env", "devices"), [(Dot, 2), (Doors(), 1)])
def test_what_a_replay_keeps_is_up_to_date_after_new_steps_reviews_and_a_stop(
    env, devices, tmp_path, no_workers
):
    registry.register("agent", "preparing", lambda _, x, __: Preparing(x.action_size, x.discrete))
    settings = {
        "agent": "preparing",
        "train.devices": devices,
        "train.prefill": 800,
        "train.round_steps": 100,
        "train.replay_steps": 700,
    }
    for steps in (1500, 2200):
        config = override(counting_config(), settings | {"steps": steps})
        result = train(env, config, RunFolder(tmp_path))
    state = checkpoints.load(RunFolder(tmp_path), make_agent(config, env.spec)).state
    assert state.agent.ballast.tolist() == [3, result["updates"], 0]


@pytest.mark.parametrize(
    ("streams", "held", "pieces", "length"),
    [
        (4, range(10, 310), 4, 300),
        (4, range(50_000), 32, 512),
        (64, range(50_000), 32, 512),
        (4096, range(20), 819, 20),
    ],
)
def test_an_overview_is_bounded_and_spans_the_replay(streams, held, pieces, length):
    def read(start, stop):
        steps = image_spec(1, 1).zeros(streams, stop - start)
        steps.reward[:] = np.arange(start, stop)
        return steps

    steps = overview(read, held, streams)
    assert np.flatnonzero(steps.is_first).tolist() == list(range(0, pieces * length, length))
    assert (np.diff(steps.reward)[~steps.is_first[1:]] == 1).all()
    assert (steps.reward[0], steps.reward[-1]) == (held[0], held[-1])


@pytest.mark.parametrize(("room", "length"), [(2048, 256), (10, 128)])
def test_large_steps_are_fewer_and_are_read_a_few_at_a_time(monkeypatch, room, length):
    spec, reads = image_spec(4, 1), []
    step_bytes = 4 * 4 * 3 + 4 + 4 + 3  # a frame, an action, a reward and three flags
    monkeypatch.setattr(review, "_BYTES", room * step_bytes)
    monkeypatch.setattr(review, "_READ_BYTES", 50 * 100 * step_bytes)

    def read(start, stop):
        reads.append(stop - start)
        steps = spec.zeros(100, stop - start)
        steps.reward[:] = np.arange(start, stop)
        return steps

    steps = overview(read, range(5000), 100)
    assert max(reads) == 50
    assert (np.diff(steps.reward.reshape(8, length)) == 1).all()
    assert (steps.reward[0], steps.reward[-1], steps.is_first.sum()) == (0, 4999, 8)


def test_a_review_reads_no_other_entries_from_the_replay():
    spec = EnvSpec({**image_spec(1, 1).observation, "vector": ArraySpec((1,), "float32")}, 1)
    replay = Replay(Mesh(jax.devices()[:1], (AXIS,)), spec, streams=1, capacity=2, start=0)
    steps = spec.zeros(1, 2)
    steps.observation["vector"][0, :, 0] = [3, 5]
    replay.append(steps)
    seen = replay.read(1, 2, keys=["vector"]).observation
    assert {key: x.item() for key, x in seen.items()} == {"vector": 5}
