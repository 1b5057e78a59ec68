"""A long table is read in compiled code if its two ends show its layout. No value may change."""

import numpy as np
import pyarrow as pa
import pytest

from ifactor_jax.data.formats import csv, parquet
from ifactor_jax.errors import InputError

ROWS, MIDDLE = 1000, 500


def lines(delimiter=","):
    header = ["when", "x", "action", "done", "sparse"]
    rows = [
        [f"2027-01-01 10:{i // 60:02d}:{i % 60:02d}", i / 8, i % 3, i == 7, ""] for i in range(ROWS)
    ]
    return [delimiter.join(map(str, row)) for row in [header, *rows]]


def read(tmp_path, table, end="\n"):
    (tmp_path / "a.csv").write_bytes((end.join(table) + end).encode())
    columns, _ = csv.read_columns(tmp_path / "a.csv", lambda name, is_cut: name != "action")
    return {name: np.asarray(x) for name, x in columns.items()}


def check(columns):
    assert np.array_equal(columns["x"], np.arange(ROWS) / 8)
    assert columns["action"].dtype == np.int64
    assert np.array_equal(columns["action"], np.arange(ROWS) % 3)
    assert np.flatnonzero(columns["done"]).tolist() == [7]
    assert columns["when"][61] == "2027-01-01 10:01:01"


@pytest.mark.parametrize("delimiter", [",", ", ", ";", "\t"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_regular_table_needs_no_python_for_each_cell(tmp_path, delimiter, end, monkeypatch):
    monkeypatch.delattr(csv, "_any_table")
    check(read(tmp_path, ["Our log", "", *lines(delimiter), f"Total{delimiter}5"], end))


@pytest.mark.parametrize("line", ["", "# a pause", "when,x,action,done,sparse", ",,,,"])
def test_a_line_in_the_middle_that_is_no_row_is_left_out(tmp_path, line):
    table = lines()
    check(read(tmp_path, [*table[:MIDDLE], line, *table[MIDDLE:]]))


def test_doubled_line_ends_and_decimal_commas_lose_no_row(tmp_path):
    check(read(tmp_path, lines(), "\r\r\n"))
    check(read(tmp_path, [x.replace(".", ",") for x in lines(";")]))


def test_a_sensor_that_is_blank_at_both_ends_is_kept(tmp_path):
    table = lines()
    table[MIDDLE] += "2.5"
    sparse = read(tmp_path, table)["sparse"]
    assert sparse[MIDDLE - 1] == 2.5 and np.isnan(sparse).sum() == ROWS - 1


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("noon,1.5,nan,False,", "line 501, column action: 'nan'"),
        ("noon,inf,1,False,", "line 501, column x: 'inf'"),
        ("noon,1.5,1,maybe,", "line 501, column done: 'maybe'"),
        ("noon,1.5,1,False,,9", "line 501, has 6 cells"),
    ],
)
def test_a_bad_cell_in_the_middle_is_named_by_its_line(tmp_path, row, message):
    table = lines()
    table[MIDDLE] = row
    with pytest.raises(InputError, match=message):
        read(tmp_path, table)


@pytest.mark.parametrize("kind", [pa.list_(pa.float32()), pa.list_(pa.float32(), 2)])
def test_parquets_lists_keep_their_rows_in_slices_and_chunks(kind):
    rows = np.arange(12, dtype="f4").reshape(6, 2)
    column = pa.chunked_array(
        [pa.array(rows[:4].tolist(), kind), pa.array(rows[4:].tolist(), kind)]
    )
    read = np.asarray(parquet.columns_of(pa.table({"x": column}).slice(1), "a")["x"])
    assert read.dtype == np.float32 and np.array_equal(read, rows[1:])
