"""However a table orders, numbers and names its rows, it gives the clean table's episodes."""

import datetime

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ifactor_jax import InputError, load_dataset

ROW = np.arange(36)
EPISODE, STEP = np.divmod(ROW, 12)
ACTION = np.random.default_rng(0).integers(-64, 64, 36) / 64
X = (np.cumsum(ACTION.reshape(3, 12), 1).ravel() - ACTION) + 100 * EPISODE
JITTER = np.random.default_rng(1).uniform(-0.01, 0.01, 36).round(4)
LAST = STEP == 11
ROWS = {
    "in order": np.arange(36),
    "newest first": np.arange(36)[::-1],
    "in turns": np.argsort(STEP, kind="stable"),
    "shuffled": np.random.default_rng(2).permutation(36),
    "one row twice": np.insert(np.arange(36), 5, 5),
}


def dates(form):
    """An hour between rows, and two days between episodes. They cross the end of a month."""
    start = datetime.datetime(2026, 1, 30, 20)
    moments = [start + datetime.timedelta(hours=int(x)) for x in STEP + 48 * EPISODE]
    return np.array([x.strftime(form) for x in moments] if form else moments)


def table(folder, columns, rows=slice(None), name="a.csv"):
    columns = {key: x[rows] for key, x in ({"x": X, "action": ACTION} | columns).items()}
    if name.endswith(".parquet"):
        pq.write_table(pa.table(columns), folder / name)
    elif name.endswith(".npz"):
        np.savez(folder / name, observation=columns.pop("x"), **columns)
    else:
        lines = [columns, *zip(*columns.values(), strict=True)]
        (folder / name).write_text("\n".join(",".join(map(str, line)) for line in lines))
    return folder / name


def sensors(path):
    """Each episode's only sensor."""
    return [x.tolist() for e in load_dataset(path) for (x,) in [e.observation.values()]]


@pytest.mark.parametrize("rows", ROWS.values(), ids=ROWS)
@pytest.mark.parametrize(
    "columns",
    [
        {"episode": EPISODE, "step": STEP},
        {"run_id": 7 * EPISODE, "Time (s)": STEP / 10 + JITTER, "": np.arange(36)},
        {"envId": np.array(["arm9", "arm10", "arm11"])[EPISODE], "sim_time": STEP / 50},
        {"timestamp": 1.7e9 + STEP + 500 * EPISODE},
        {"Zeit": dates("%d.%m.%Y %H:%M")},
        {"Date": dates("%m/%d/%Y"), "Time": dates("%I:%M:%S %p")},
        {"day": dates("%a %d %b %Y %H:%M")},
        {"at": dates("%Y-%m-%dT%H:%M:%S.%fZ")},
    ],
    ids=",".join,
)
def test_rows_in_any_order_are_sorted_by_their_ids_and_clocks(columns, rows, tmp_path):
    if "" in columns:  # pandas' index numbers the rows as they are written
        columns = columns | {"": np.argsort(rows[:36]) if len(rows) == 36 else columns[""]}
    assert sensors(table(tmp_path, columns, rows)) == X.reshape(3, 12).tolist()


@pytest.mark.parametrize(
    "columns",
    [
        {"t": STEP / 10 + JITTER},
        {"step": STEP, "time": np.arange(36.0)},
        {"Unnamed: 0": STEP},
        {"flight_id": EPISODE, "id": np.arange(36)},
        {"is_first": STEP == 0},
        {"done": np.where(LAST, "1", "")},
        {"done": np.where(LAST, "Yes", "no")},
        {"done": np.full(36, ""), "episode": EPISODE},
    ],
    ids=",".join,
)
def test_whatever_shows_a_reset_ends_the_episode(columns, tmp_path):
    assert [x[:12] for x in sensors(table(tmp_path, columns))] == X.reshape(3, 12).tolist()


def test_parquet_has_dates_and_flags_with_nulls(tmp_path):
    path = table(tmp_path, {"when": dates("")}, ROWS["newest first"], "a.parquet")
    assert sensors(path) == X.reshape(3, 12).tolist()
    for true in (True, 1):
        path = table(tmp_path, {"terminated": np.where(LAST, true, None)}, name="a.parquet")
        assert [np.flatnonzero(x.is_terminal).tolist() for x in load_dataset(path)] == [[12]] * 3


@pytest.mark.parametrize("name", ["next_x", "x_next", "next.x", "nextX", "x(t+1)", "x'"])
def test_a_next_column_shows_the_resets_and_the_last_observation(name, tmp_path):
    whole = np.c_[X.reshape(3, 12), (X + ACTION)[LAST]]
    assert sensors(table(tmp_path, {name: X + ACTION})) == whole.tolist()


@pytest.mark.parametrize(
    "columns", [{"next_x": X + ACTION}, {"run": EPISODE, "done": LAST}, {"episode": EPISODE}]
)
def test_newest_first_shows_without_a_clock(columns, tmp_path):
    found = sensors(table(tmp_path, columns, ROWS["newest first"]))
    assert [x[:12] for x in found] == X.reshape(3, 12).tolist()


def test_descending_numbers_alone_reverse_nothing(tmp_path):
    assert sensors(table(tmp_path, {"episode": -EPISODE})) == X.reshape(3, 12).tolist()


def test_a_next_column_that_was_made_by_shifting_teaches_no_reset(tmp_path):
    shifted = np.array([*X[1:], ""])
    path = table(tmp_path, {"next_x": shifted, "episode": EPISODE})
    assert sensors(path) == X.reshape(3, 12).tolist()


def test_transitions_in_arrays_are_cut_by_their_next_observations(tmp_path):
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        file["observations"], file["actions"] = np.float32(X / 3), ACTION
        file["next_observations"], file["terminals"] = (X + ACTION) / 3, np.zeros(36)
    saved = table(tmp_path, {"next_observation": X + ACTION}, name="a.npz")
    for episodes in map(load_dataset, (tmp_path / "a.hdf5", saved)):
        assert [x.action[1:, 0].tolist() for x in episodes] == ACTION.reshape(3, 12).tolist()


@pytest.mark.parametrize("columns", [{"episode": EPISODE}, {"done": LAST}, {"time": STEP}])
def test_our_own_layout_is_cut_by_other_marks_and_keeps_its_convention(columns, tmp_path):
    episodes = load_dataset(table(tmp_path, columns, name="a.npz"))
    assert [x.action[1:, 0].tolist() for x in episodes] == ACTION.reshape(3, 12)[:, 1:].tolist()


def test_sensors_that_are_named_like_clocks_or_ids_stay_sensors(tmp_path):
    names = ("T", "id", "cycle_time", "distance_to_next_gate")
    columns = dict.fromkeys(names, X) | {
        "time_left": 36 - np.arange(36),
        "hour": np.arange(36) % 24,
    }
    (episode,) = load_dataset(table(tmp_path, columns))
    assert list(episode.observation) == ["x", *columns]
    assert episode.observation["x"].tolist() == X.tolist()


@pytest.mark.parametrize(
    ("name", "values", "is_seen"),
    [
        ("x'", np.cos(ROW), True),
        ("dist_to_next", ACTION, True),
        ("phase_time", STEP / 10, True),
        ("dwell_time", 12 - STEP, True),
        ("motor_steps", ROW**2, True),
        ("T", 80 - ROW / 10, True),
        ("Id", np.int64(64 * ACTION), True),
        ("Terminal (V)", 12 + ACTION, True),
        ("run", EPISODE % 2, True),
        ("waypoint_id", EPISODE, False),
        ("next_x", ACTION, False),
        ("gps_time", 500 + ROW / 10, False),
        ("stamp.secs", ROW // 10, False),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_no_odd_column_cuts_a_log_that_runs_on(name, values, is_seen, tmp_path):
    columns = {"x": np.sin(ROW).round(3), "y": ROW % 2, "time": ROW / 10, name: values}
    (episode,) = load_dataset(table(tmp_path, columns))
    assert list(episode.observation) == ["x", "y"] + [name] * is_seen
    assert episode.observation["x"].tolist() == columns["x"].tolist()


def test_a_temperature_that_falls_reverses_nothing(tmp_path):
    (episode,) = load_dataset(table(tmp_path, {"Ts": 80 * 0.9**ROW, "t": 60 * 0.9**ROW}))
    assert list(episode.observation) == ["x", "Ts", "t"]
    assert episode.observation["x"].tolist() == X.tolist()


def test_an_id_cuts_where_the_sensors_jump_though_time_runs_on(tmp_path):
    path = table(tmp_path, {"time": ROW, "flight_id": EPISODE})
    assert sensors(path) == X.reshape(3, 12).tolist()


@pytest.mark.parametrize(
    "time",
    [
        ROW // 5,
        np.cumsum(np.random.default_rng(0).uniform(0.5, 1.5, 36)),
        np.cumsum(10 ** np.random.default_rng(0).uniform(-3, -1, 36)),
        ROW / 10 + 0.07 * (ROW == 20),
        1.7e9 + np.floor(1.06 * ROW),
        np.array([f"{(23 + x // 20) % 24:02}:{3 * x % 60:02}:00" for x in ROW]),
    ],
    ids=["coarse", "jitter", "adaptive", "one stamp late", "whole seconds", "past midnight"],
)
def test_a_coarse_or_uneven_clock_cuts_nothing(time, tmp_path):
    assert sensors(table(tmp_path, {"time": time})) == [X.tolist()]


def test_a_change_of_rate_cuts_once(tmp_path):
    path = table(tmp_path, {"time": np.r_[np.arange(24) / 10, 3 + np.arange(12)]})
    assert [len(x) for x in sensors(path)] == [24, 12]


def test_a_resting_system_keeps_the_rows_that_a_rounded_clock_cannot_tell_apart(tmp_path):
    columns = {"x": X * (ROW > 17), "time": np.floor(0.7 * ROW), "broken": np.where(LAST, "", "1")}
    (episode,) = load_dataset(table(tmp_path, columns), "x")
    assert episode.observation["x"].tolist() == columns["x"].tolist()


def test_a_stall_of_the_wall_clock_is_a_gap_only_where_no_step_is_counted(tmp_path):
    time = np.arange(36) / 10 + JITTER + 0.3 * (np.arange(36) >= 20)
    assert [len(x) for x in sensors(table(tmp_path, {"time": time}))] == [20, 16]
    assert sensors(table(tmp_path, {"time": time, "step": np.arange(36)})) == [X.tolist()]


@pytest.mark.parametrize(
    ("columns", "rows", "cause"),
    [
        ({"step": STEP}, "shuffled", "step goes back and forth"),
        ({"step": STEP}, "in turns", "3 streams of rows take turns"),
        ({"done": np.where(LAST, "crash", "")}, "in order", "true, false or blank, not 'crash'"),
    ],
)
def test_an_order_that_cannot_be_told_is_refused(columns, rows, cause, tmp_path):
    with pytest.raises(InputError, match=rf"a\.csv: .*{cause}"):
        load_dataset(table(tmp_path, columns, ROWS[rows]))


@pytest.mark.parametrize(
    ("columns", "rows", "terminal"),
    [
        ({"done": LAST}, np.s_[:], [0, 0, 0]),
        ({"done": LAST}, np.s_[4:], [1, 0, 0]),
        ({"done": LAST, "truncated": LAST & (EPISODE == 1)}, np.s_[:], [1, 0, 1]),
    ],
)
def test_done_is_terminal_unless_it_is_a_time_limit(columns, rows, terminal, tmp_path):
    assert [x.is_terminal[-1] for x in load_dataset(table(tmp_path, columns, rows))] == terminal


def test_columns_are_matched_by_name_and_numbered_ones_put_in_order(tmp_path):
    (tmp_path / "a.csv").write_text("y,x,act10,act2\n1.5,2.5,3.5,4.5\n0,0,0,0")
    (tmp_path / "b.csv").write_text("act2,x,act10,y\n4.5,2.5,3.5,1.5\n0,0,0,0")
    for episode in load_dataset(tmp_path):
        assert [(k, x[0]) for k, x in episode.observation.items()] == [("y", 1.5), ("x", 2.5)]
        assert episode.action[1].tolist() == [4.5, 3.5]
