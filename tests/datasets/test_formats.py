"""Every format gives the known system's steps in our time convention."""

import functools

import chex
import h5py
import jax
import numpy as np
import pytest
from gymnasium import spaces
from ifactor_jax.benchmarks import format_writers as writers

from experiments import offline
from ifactor_jax import InputError, load_dataset
from ifactor_jax.config import preset
from ifactor_jax.data import episodes as episodes_module
from ifactor_jax.data.for_replay import load_for_replay
from ifactor_jax.data.formats.base import Keys
from ifactor_jax.data.loading import load_episodes
from ifactor_jax.data.replay_buffer import Sampler
from ifactor_jax.envs.host.spaces import Packing
from ifactor_jax.groups.data.user_data import load_transitions
from ifactor_jax.launch.offline_data import load_data
from ifactor_jax.storage import RunFolder
from ifactor_jax.training.drivers.dataset import sources

# Each writer, whether its format keeps an episode's last observation, and whether its ending.
FORMATS = {
    "minari": (writers.minari, True, True),
    "d4rl": (writers.d4rl, True, True),
    "old_d4rl": (functools.partial(writers.d4rl, has_next=False), False, True),
    "robomimic": (writers.robomimic, True, False),
    "dreamer_v3": (writers.dreamer_v3, True, True),
    "vd4rl": (writers.vd4rl, True, True),
    "vd4rl_84": (writers.vd4rl_84, True, True),
    "drq_v2": (writers.drq_v2, True, True),
    "lerobot_v2": (writers.lerobot_v2, False, False),
    "lerobot_v3": (writers.lerobot_v3, False, False),
    "parquet": (writers.parquet, False, False),
    "csv": (writers.csv, False, False),
}


@pytest.mark.parametrize(("write", "has_last", "has_ending"), FORMATS.values(), ids=FORMATS)
def test_each_action_and_reward_is_beside_what_it_led_to(write, has_last, has_ending, tmp_path):
    path = write(tmp_path)
    for episode, played in zip(load_dataset(path), writers.play(), strict=True):
        np.testing.assert_array_equal(episode.action, writers.later(played.taken))
        np.testing.assert_array_equal(episode.reward, writers.later(played.rewards))
        assert (
            episode.is_terminal.sum() == episode.is_terminal[-1] == (played.terminal & has_ending)
        )
        assert episode.is_unseen.sum() == episode.is_unseen[-1] == (not has_last)
        if numbers := [x for x in episode.observation.values() if x.ndim < 3]:
            states = [*played.states[:-1], played.states[-1 if has_last else -2]]
            np.testing.assert_array_equal(np.column_stack(numbers), states)
    dataset = load_episodes(path, 8)
    assert np.bincount(dataset.episodes()).tolist() == [x + 1 for x in writers.LENGTHS]
    if "image" in (seen := dataset.steps.observation):
        shown = 16 * (dataset.ages() - dataset.is_unseen) + 8
        np.testing.assert_allclose(seen["image"][:, 0, 0, 0], shown, atol=2)
    if "vector" in seen:
        rows = np.flatnonzero(~dataset.steps.is_first & ~dataset.is_unseen)
        change = seen["vector"][rows] - seen["vector"][rows - 1]
        np.testing.assert_array_equal(change, dataset.steps.action[rows])


def test_cameras_are_stacked_beside_the_vector_and_keys_choose(tmp_path):
    path = writers.robomimic(tmp_path)
    seen = load_episodes(path, 8).steps.observation
    assert (seen["image"][1, 0, 0].tolist(), seen["vector"].shape[1]) == ([24] * 3 + [231] * 3, 2)
    assert list(load_dataset(path, "wrist, state")[0].observation) == ["wrist", "state"]
    with pytest.raises(InputError, match=r"demo_8: it has no writs\. Did you mean wrist"):
        load_dataset(path, ["writs"])


def test_a_nan_in_a_moved_array_is_named_by_its_row_in_the_file(tmp_path):
    with h5py.File(path := writers.robomimic(tmp_path), "r+") as file:
        file["data/demo_9/actions"][3, 1] = np.nan
    with pytest.raises(InputError, match=r"demo_9: actions\[3, 1\] is NaN"):
        load_dataset(path)


def test_a_missing_or_short_video_is_named_with_the_way_around_it(tmp_path):
    path = writers.lerobot_v2(tmp_path)
    short, long = sorted(path.rglob("*.mp4"))[:2]
    long.write_bytes(short.read_bytes())
    with pytest.raises(InputError, match=r"episode_000001\.mp4 has 7 frames from 0 s on, not 12"):
        load_dataset(path)
    short.unlink()
    with pytest.raises(InputError, match=r"000\.mp4 is missing.*_keys=observation\.state$"):
        load_dataset(path)
    assert list(load_dataset(path, "state")[0].observation) == ["observation.state"]


def test_a_large_dataset_is_read_an_episode_at_a_time(tmp_path, monkeypatch):
    whole = load_dataset(path := writers.vd4rl(tmp_path))
    monkeypatch.setattr(episodes_module, "_MAX_AT_ONCE", 0)
    lazy = load_dataset(path)
    chex.assert_trees_all_equal(list(lazy[1:]), whole[1:])
    min(path.glob("*.npz")).unlink()
    with pytest.raises(InputError, match="Cannot read"):
        lazy[0]


SAVED = {
    "semicolons and decimal commas": lambda x: x.replace(",", ";").replace(".", ","),
    "NumPy's header, and comments": lambda x: "# " + x.replace("\n0.3", "\n# a note\n0.3"),
    "an error in a column that is not read": lambda x: x.replace("\n0.0,", "\n#N/A,"),
    "a row of totals": lambda x: x + "Total,,1,2,3,4,5\n",
    "tabs": lambda x: x.replace(",", "\t"),
    "a BOM and CRLF": lambda x: "\ufeff" + x.replace("\n", "\r\n"),
    "a title": lambda x: "Rig 2, run of 2026,,,,,,\n\n" + x,
    "blank rows": lambda x: x.replace("\n0.3", "\n\n,,,,,,\n0.3"),
    "units": lambda x: x.replace("reward\n", "reward\ns,-,m,m,V,V,-\n"),
    "quoted decimal commas": lambda x: "\n".join(
        ",".join(f'"{cell.replace(".", ",")}"' for cell in line.split(",")) for line in x.split()
    ),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_table_as_people_save_it_gives_the_same(save, tmp_path):
    clean = load_dataset(path := writers.csv(tmp_path))
    path.write_bytes(save(path.read_text()).encode())
    chex.assert_trees_all_equal(load_dataset(path), clean)


@pytest.mark.parametrize(
    ("text", "keys", "cause"),
    [
        ("x,action\n1.5,2\n3,\n2.5,1", {}, "line 3, column action: an empty cell is no number"),
        ("action x y\n1.5 2 3\n2.5   4 \n2.5 1 3", {}, "line 3, column y: an empty cell is no"),
        ("x,action\n1.5,2\n2.5,NaN\n2.5,1", {}, "line 3, column action: 'NaN' is no number"),
        ("x;action\n1,234;2\n2,345;1", {}, "line 2: the mark in 1,234 may"),
        ("x;action\n1,5;2\n2.5;1", {}, "line 3, column x: '2.5' is no number"),
        ("x,x,u\n1,2,3\n4,5,6", {"observation_keys": "x", "action_keys": "u"}, "x is ambiguous"),
        ("x,action,reward\n1,2,\n4,5,", {}, "reward must hold real numbers"),
        ("x,u\n1,2\n4,5", {}, "give --action_keys. It holds: x, u"),
        ("1,2,3\n4,5,6", {"action_keys": [1]}, "give --observation_keys"),
        ("1,2,3\n4,5,6", {"observation_keys": [1, 2], "action_keys": 1}, "1 is named twice"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_place(text, keys, cause, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_dataset(tmp_path / "a.csv", **keys)


def test_a_table_with_no_header_and_no_reward_in_either_convention(tmp_path):
    (path := tmp_path / "a.csv").write_text("0.0,0.5,10\n0.1,0.25,20\n0.2,0.75,30\n")
    (usual,), (aligned,) = (load_dataset(path, [2], [1], aligned=x) for x in (False, True))
    assert (usual.observation["2"].tolist(), usual.reward) == ([10, 20, 30], None)
    assert (usual.action.T.tolist(), aligned.action.T.tolist()) == (
        [[0, 0.5, 0.25]],
        [[0, 0.25, 0.75]],
    )


def test_check_shows_the_alignment_and_writes_nothing(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    offline.main([f"--data={writers.csv(tmp_path)}", "--check"])
    shown = capsys.readouterr().out
    assert "Episodes: 3, of 8 to 13 steps, 31 in all" in shown and "100% as read" in shown
    offline.main(["--data=a.csv", "--check", "--aligned", "--model.sensor_gate=false"])
    assert "100% a step later" in capsys.readouterr().out
    assert [x.name for x in tmp_path.iterdir()] == ["a.csv"]


@pytest.mark.parametrize("write", [writers.minari, writers.d4rl, writers.csv])
def test_recordings_take_any_format_in_the_environments_units(write, tmp_path):
    packing = Packing.of(spaces.Box(-np.inf, np.inf, (2,)), spaces.Box(-2, 2, (2,)), 8)
    steps, played = load_for_replay(write(tmp_path), packing, 1), writers.play()[0]
    np.testing.assert_array_equal(steps.observation["vector"][0, :7], played.states[:7])
    np.testing.assert_array_equal(steps.action[0, 1:7], played.taken[:6] / 2)


def test_the_groups_study_takes_episodes_with_discrete_actions(tmp_path):
    (tmp_path / "a.csv").write_text(
        "episode,x,action,reward\n0,0.5,7,0\n0,1.5,3,0\n0,0.5,3,1\n1,1.5,3,0\n1,0.5,7,1"
    )
    found = load_transitions(tmp_path / "a.csv", 1).transitions
    triples = zip(
        found.table[found.before, 0], found.action, found.table[found.after, 0], strict=True
    )
    assert list(triples) == [(0.5, 1, 1.5), (1.5, 0, 0.5), (1.5, 0, 0.5)]


def test_a_dataset_on_disk_gives_the_batches_of_one_in_memory(tmp_path):
    path = writers.vd4rl(tmp_path)
    settings = {"suite": "offline", "offline.data": path, "offline.observation_keys": "image,state"}
    settings |= {"offline.held_out": 0.3}
    held, streamed = (
        load_data(preset("debug", settings | {"offline.max_gib": x}), RunFolder(tmp_path / "run"))
        for x in (4, 2e5 / 2**30)
    )
    assert (held.training.streams, streamed.training.streams) == (False, True)
    assert held.record == streamed.record
    config = preset("debug", settings)
    buffer, scans = (
        next(sources(held.training, config, 6, 2)),
        sources(streamed.training, config, 6, 2),
    )
    next(scans)
    expected = Sampler.of(config).draw(buffer, np.uint32(0), 9)
    chex.assert_trees_all_close(jax.tree.map(lambda x: x[1], next(scans)), expected, atol=1e-5)
    with pytest.raises(InputError, match="limit is"):
        load_episodes(path, 64, 2e5 / 2**30, Keys())


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("time,action,x,y,z", lambda t, x: f"{t // 10},{t % 3 / 2},{x(t)},{x(t, 10)},{x(t, 10)}"),
        ("action,x,next_x", lambda t, x: f"{t % 3 / 2},{x(t, -7)},{x(t + 1, -7)}"),
    ],
    ids=["slow sensors", "next values"],
)
def test_blank_sensors_do_not_cut_a_log_up(header, row, tmp_path):
    def reading(t, every=1):
        is_blank = t % every if every > 0 else t % every == -3
        return "" if is_blank else 100 + np.sin(t / 20)

    (tmp_path / "log.csv").write_text("\n".join([header, *(row(t, reading) for t in range(200))]))
    dataset = load_episodes(tmp_path / "log.csv")
    assert dataset.steps.is_first.sum() == 1 and dataset.is_gap.any()
