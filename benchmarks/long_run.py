"""Memory, disk and the cost of a save, over a run of ten times its replay's capacity."""

import contextlib
import time
from pathlib import Path

import psutil

from ifactor_jax.cli import Argv, Parser, keep_freed_memory, run_command
from ifactor_jax.common.files import write_json
from ifactor_jax.config import Config, override
from ifactor_jax.envs.host import MakeEnv

from . import report
from .end_to_end import temporary_loop
from .random_play import task_source
from .timing import Row

_LAPS, _SAVES_A_LAP = 10, 4
_NEVER = 10**9


def main(argv: Argv = None) -> None:
    flags = report.parse(Parser("long_run", __doc__), argv, timed=False)
    keep_freed_memory()
    config = report.chosen_config(flags, task="cheetah_run", **{"train.replay_steps": 10_000})
    rows = measure(task_source(config), config)
    shown = [row for row in rows if row["laps"] < 1 or row["laps"] % 1 == 0]
    report.print_table([{k: f"{x:,.5g}" for k, x in row.items()} for row in shown])
    if flags.json:
        write_json(flags.json, rows)


def measure(make_env: MakeEnv, config: Config, laps: int = _LAPS) -> list[Row]:
    """A row for each save. A lap is `train.replay_steps` env steps."""
    config = override(config, dict.fromkeys(("steps", "eval.every", "output.save_every"), _NEVER))
    process, rows = psutil.Process(), []
    with contextlib.ExitStack() as stack:
        loop = temporary_loop(make_env, config, stack)
        (run,) = loop.runs
        for save in range(1, laps * _SAVES_A_LAP + 1):
            while run.progress.env_steps < config.train.replay_steps * save / _SAVES_A_LAP:
                loop.iterate()
            before, started = _sizes(run.folder.path), time.perf_counter()
            loop.save(run)
            loop.writer.wait()
            seconds, after = time.perf_counter() - started, _sizes(run.folder.path)
            rows.append(
                {
                    "laps": save / _SAVES_A_LAP,
                    "trainer_mb": round(process.memory_info().rss / 1e6),
                    "workers_mb": round(sum(x.memory_info().rss for x in process.children()) / 1e6),
                    "folder_mb": round(sum(after.values()) / 1e6, 1),
                    "saved_mb": round(sum(after[x] for x in after.keys() - before.keys()) / 1e6, 2),
                    "save_seconds": round(seconds, 2),
                }
            )
    return rows


def _sizes(folder: Path) -> dict[Path, int]:
    return {path: path.stat().st_size for path in folder.rglob("*") if path.is_file()}


if __name__ == "__main__":
    run_command(main)
