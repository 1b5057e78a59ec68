"""Nothing that a dataset holds is lost, shifted or blanked on its way to a model."""

import dataclasses
import io
import json

import h5py
import jax
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from gymnasium import spaces
from ifactor_jax.benchmarks import format_writers as writers
from PIL import Image

from experiments import offline
from ifactor_jax import InputError, load_dataset
from ifactor_jax.common.action_units import ActionUnits
from ifactor_jax.config import preset
from ifactor_jax.data.for_replay import load_for_replay
from ifactor_jax.data.loading import load_episodes
from ifactor_jax.envs.host.spaces import Packing
from ifactor_jax.groups.data.user_data import load_transitions
from ifactor_jax.launch.forms import Forms
from ifactor_jax.launch.offline_data import load_data, read_episodes
from ifactor_jax.storage import RunFolder

RAMP = np.linspace(0, 1, 8) * np.ones((2, 8, 1))  # two frames, dark on the left


def test_a_maze_keeps_every_reward_of_a_cluster_of_terminals(tmp_path):
    at_goal = np.array([0, 0, 1, 1, 0, 0])
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        file["observations"], file["actions"] = np.arange(6.0), np.arange(6.0) + 10
        file["rewards"], file["terminals"] = at_goal, at_goal
    steps = load_episodes(tmp_path / "a.hdf5").steps
    assert steps.observation["vector"].ravel().tolist() == [0, 1, 2, 2, 3, 3, 4, 5, 5]
    assert steps.action.ravel().tolist() == [0, 10, 11, 12, 0, 13, 0, 14, 15]
    assert steps.reward.tolist() == steps.is_terminal.tolist() == [0, 0, 0, 1, 0, 1, 0, 0, 0]


def test_a_last_row_with_no_action_is_the_last_observation(tmp_path):
    columns = {"x": [1.0, 2.0], "action": [0.5, None], "reward": [3.0, None]}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    (episode,) = load_dataset(tmp_path / "a.parquet")
    assert (episode.reward.tolist(), episode.is_unseen.any()) == ([0, 3], False)


def test_an_observed_action_does_not_replace_the_action(tmp_path):
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        file["data/demo_0/actions"], file["data/demo_0/obs/actions"] = [1.0, 2, 3], [0.0, 1, 2]
    (episode,) = load_dataset(tmp_path / "a.hdf5")
    assert episode.action.ravel().tolist() == episode.observation["obs/actions"].tolist()


@pytest.mark.parametrize(
    ("near", "far", "kind"), [(0.5, 3, "f4"), (0.9, 1, "f8"), (300, 7300, "u2")]
)
def test_depth_fills_the_grey_levels_on_one_scale_for_all_episodes(near, far, kind, tmp_path):
    for name, ramp in (("a", RAMP * 0), ("b", RAMP)):
        depth = (near + (far - near) * ramp).round(4).astype(kind)
        np.savez(tmp_path / name, observation=depth, action=np.zeros(2))
    dataset = load_episodes(tmp_path, 8)
    assert dataset.observation[::2, 0, [0, 1, 7], 0].tolist() == [[0, 0, 0], [0, 36, 255]]
    np.savez(tmp_path / "c", observation=depth[..., :2].repeat(4, -1), action=np.zeros(2))
    assert load_episodes(tmp_path / "c.npz", 8, parts=dataset.parts).observation.max() == 36


@pytest.mark.parametrize(
    ("colour", "depth"), [(0.2 + 0 * RAMP, 1 + 7 * RAMP), np.uint8([51 + 0 * RAMP, 255 * RAMP])]
)
def test_a_fourth_channel_of_depth_is_a_camera_in_training_and_in_use(colour, depth, tmp_path):
    frames = np.stack([colour] * 3 + [depth], -1)
    np.savez(tmp_path / "a.npz", observation=frames, action=np.zeros(2))
    dataset = load_episodes(tmp_path, 8)
    assert dataset.observation[0, 0, 1].tolist() == [51] * 3 + [36] * 3
    pack = jax.jit(Forms(dataset.spec, dataset.parts, ActionUnits()).pack)
    np.testing.assert_array_equal(pack(frames)["image"], dataset.observation)


def test_depth_may_have_holes_and_a_mark_for_far(tmp_path):
    depth = 1 + 7 * RAMP
    depth[0, 0, 1:4] = np.nan, np.inf, 1e4
    np.savez(tmp_path / "a.npz", **{"observation.depth": depth}, action=np.zeros(2))
    assert load_episodes(tmp_path, 8).observation[0, 0, 1:5, 0].tolist() == [0, 255, 255, 146]


def test_depth_pictures_keep_their_16_bits_in_parquet_and_in_the_groups_study(tmp_path):
    Image.fromarray(np.uint16(7000 * RAMP[0])).save(picture := io.BytesIO(), "png")
    columns = {"depth": [{"bytes": picture.getvalue()}] * 2, "action": [0, 1]}
    pq.write_table(pa.table(columns), path := tmp_path / "a.parquet")
    assert load_dataset(path)[0].observation["depth"].max() == 7000
    assert load_transitions(path, 1).transitions.table.max() == 7000


def test_dreamers_actions_are_clipped_and_span_any_environments_limits(tmp_path):
    arrays = {"state": np.zeros((3, 2)), "reward": np.zeros(3), "is_first": np.arange(3) == 0}
    np.savez(tmp_path / "T-A-0-3.npz", **arrays, action=np.float32([[1.5], [-0.5], [0]]))
    assert load_dataset(tmp_path)[0].action.ravel().tolist() == [0, 1, -0.5]
    packing = Packing.of(spaces.Box(-9, 9, (2,)), spaces.Box(0, 8, (1,)), 8)
    assert load_for_replay(tmp_path, packing, 1).action.ravel().tolist() == [0, 1, -0.5]


@pytest.mark.parametrize("write", [writers.vd4rl, writers.vd4rl_84, writers.drq_v2])
def test_recordings_of_another_size_are_resized(write, tmp_path):
    packing = Packing.of(spaces.Box(0, 255, (8, 8, 3), np.uint8), spaces.Box(-1, 1, (2,)), 8)
    image = load_for_replay(write(tmp_path), packing, 1).observation["image"]
    assert image[0, :3, 0, 0, 0].tolist() == [8, 24, 40]


def test_recordings_give_a_dict_of_actions_by_name(tmp_path):
    (path := tmp_path / "a.csv").write_text("x,action_steer,action_gas,reward\n0.5,0.25,0.75,1")
    box = spaces.Box(-1, 1, (1,))
    steps = load_for_replay(path, Packing.of(box, spaces.Dict(gas=box, steer=box), 8), 1)
    assert (steps.action[0, 1].tolist(), steps.reward[0, 1]) == ([0.75, 0.25], 1)


def lerobot_with(path, change, **features):
    """The v3 sample, with its table changed and more features."""
    file = writers.lerobot_v3(path) / "data/chunk-000/file-000.parquet"
    table = pq.read_table(file).to_pydict()
    pq.write_table(pa.table(table | change(table)), file)
    info = json.loads((path / "meta/info.json").read_text())
    info["features"] |= {name: {"dtype": "float32"} for name in features}
    (path / "meta/info.json").write_text(json.dumps(info))
    return path


def test_lerobots_timestamps_choose_the_frames_and_show_a_gap(tmp_path):
    frames = np.r_[0, 1, 2, 4, 5, 6, 7, range(12), range(9)]
    episodes = load_dataset(lerobot_with(tmp_path, lambda _: {"timestamp": frames / 30}))
    assert [len(x.action) for x in episodes] == [4, 5, 13, 10]
    shown = episodes[1].observation["observation.images.front"][:3, 0, 0, 0]
    np.testing.assert_allclose(shown, [72, 88, 104], atol=2)


@pytest.mark.parametrize("after_the_step", [False, True])
def test_hil_serls_recordings_of_either_kind(after_the_step, tmp_path):
    def change(table):
        state = np.add(table["observation.state"], np.multiply(after_the_step, table["action"]))
        done = np.concatenate([x.ends for x in writers.play()])
        return {"observation.state": list(state), "next.done": done}

    features = dict.fromkeys(["next.reward", "next.done", "complementary_info.discrete_penalty"])
    for episode in load_dataset(lerobot_with(tmp_path, change, **features), "state"):
        state, seen = episode.observation["observation.state"], ~episode.is_unseen
        np.testing.assert_array_equal(np.diff(state[seen], axis=0), episode.action[seen][1:])
        assert episode.is_terminal[-1] and episode.reward[2] == state[2].sum()


def test_lerobots_missing_episodes_are_named(tmp_path):
    listing = writers.lerobot_v3(tmp_path) / "meta/episodes/chunk-000/file-000.parquet"
    pq.write_table(pq.read_table(listing).take([0, 2]), listing)
    with pytest.raises(InputError, match=r"has episode 1, which .*meta lacks"):
        load_dataset(tmp_path)
    info = json.loads((tmp_path / "meta/info.json").read_text())
    (tmp_path / "meta/info.json").write_text(json.dumps(info | {"total_episodes": 3}))
    with pytest.raises(InputError, match="lists 2 of 3 episodes, but not 1"):
        load_dataset(tmp_path)


@pytest.mark.parametrize("name", ["main_data.hdf5", "metadata.json"])
@pytest.mark.parametrize("size", [None, 0, 100])
def test_a_damaged_minari_file_is_named(name, size, tmp_path):
    file = writers.minari(tmp_path) / "data" / name
    file.unlink() if size is None else file.write_bytes(file.read_bytes()[:size])
    with pytest.raises(InputError, match=f"{name} is missing, truncated or damaged"):
        load_dataset(tmp_path)


def test_check_keeps_to_the_memory_limit(tmp_path):
    with pytest.raises(InputError, match="the limit is 1e-05"):
        offline.main([f"--data={writers.vd4rl(tmp_path)}", "--check", "--max_gib=1e-5"])


def test_a_run_reads_other_data_by_its_own_names_and_an_old_run_as_it_did(tmp_path):
    settings = {"suite": "offline", "offline.data": writers.csv(tmp_path), "offline.held_out": 0.3}
    config = preset("debug", settings)
    record = load_data(config, RunFolder(tmp_path / "run")).record
    (other := tmp_path / "b.csv").write_text("action_y,y,z,reward,x,action_x\n1.5,2.5,3,4,5.5,6.5")
    steps = read_episodes(config, other, record).steps
    assert steps.observation["vector"][0].tolist() == [5.5, 2.5]
    assert (steps.action[1].tolist(), steps.reward[1]) == ([6.5, 1.5], 4)
    old = dataclasses.replace(record, as_released=True, action_keys=())
    assert len(read_episodes(config, config.offline.data, old)) == sum(writers.LENGTHS)
    other.write_text("x,action_x,action_y\n1,2,3\n4,5,6")
    with pytest.raises(InputError, match="it has no y"):
        read_episodes(config, other, record)
