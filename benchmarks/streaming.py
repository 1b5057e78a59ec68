"""The time and memory that a dataset on disk takes, at one size and at ten times that."""

import functools
import itertools
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil

from ifactor_jax.cli import Argv, Parser, run_command
from ifactor_jax.common.files import write_json
from ifactor_jax.config import preset
from ifactor_jax.errors import InputError

from .report import figures, print_table
from .timing import Apart, Row, Work

_LENGTH, _SCANS, _UPDATES = 250, 20, 20
_EPISODE_GIB = _LENGTH * 64 * 64 * 3 / 2**30


def main(argv: Argv = None) -> None:
    parser = Parser("streaming", __doc__)
    parser.add_argument("--episodes", type=int, default=100, help="of the smaller one [100]")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows there")
    flags = parser.parse(argv)
    if flags.episodes < 4:
        raise InputError(f"--episodes must be at least 4, not {flags.episodes}.")
    rows = []
    for episodes in (flags.episodes, 10 * flags.episodes):
        with Apart(f"{episodes} episodes", functools.partial(_measured, episodes)) as apart:
            apart.measure()
            row = apart.row("runs")
        rows.append({name: x for name, x in row.items() if name in _COLUMNS})
    print_table([{title: figures(row[name]) for name, title in _COLUMNS.items()} for row in rows])
    if flags.json:
        write_json(flags.json, rows)


_COLUMNS = {
    "data_gib": "data, GiB",
    "load_seconds": "loading, s",
    "batch_milliseconds": "a batch, ms",
    "peak_gib": "peak memory, GiB",
}


def _measured(episodes: int) -> Work:
    """Memory leaves out the pages of files, which the system takes back when it needs them."""
    from ifactor_jax.launch.offline_data import load_data
    from ifactor_jax.storage import RunFolder
    from ifactor_jax.training.drivers.dataset import sources

    peak, process = [0], psutil.Process()

    def watch() -> None:
        while True:
            memory = process.memory_info()
            peak[0] = max(peak[0], memory.rss - getattr(memory, "shared", 0))
            time.sleep(0.02)

    threading.Thread(target=watch, daemon=True).start()
    with tempfile.TemporaryDirectory() as scratch:
        _write(Path(scratch), episodes)
        settings = {
            "suite": "offline",
            "offline.data": scratch,
            "offline.max_gib": 2 * _EPISODE_GIB,
        }
        config, started = preset("small", settings), time.perf_counter()
        data = load_data(config, RunFolder(Path(scratch, "run")))
    row: Row = {"data_gib": episodes * _EPISODE_GIB, "load_seconds": time.perf_counter() - started}
    scans = sources(data.training, config, 0, _UPDATES)
    next(scans)
    started = time.perf_counter()
    count = sum(_UPDATES for _ in itertools.islice(scans, _SCANS))
    row["batch_milliseconds"] = 1000 * (time.perf_counter() - started) / count
    row["peak_gib"] = peak[0] / 2**30
    return Work(lambda: 1, lambda: row)


def _write(folder: Path, episodes: int) -> None:
    generator = np.random.default_rng(0)
    for index in range(episodes):
        np.savez(
            folder / f"{index}.npz",
            observation=generator.integers(0, 256, (_LENGTH, 64, 64, 3), np.uint8),
            action=generator.uniform(-1, 1, (_LENGTH, 6)),
            reward=generator.random(_LENGTH),
        )


if __name__ == "__main__":
    run_command(main)
