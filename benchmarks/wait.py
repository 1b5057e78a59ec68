"""Seconds from `experiments.dmc` to its first updates, cold and warm, and to good returns.

The first run has an empty cache, and goes on until its training episodes reach the last of
--returns. The second has that cache, and ends after its first round of updates. Both are read
from the log, so a return counts only once the episodes of all environments have ended.
"""

import argparse
import contextlib
import dataclasses
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from ifactor_jax.cli import Argv, Parser, run_command
from ifactor_jax.common.files import write_json
from ifactor_jax.config import Config
from ifactor_jax.errors import InputError, RunError
from ifactor_jax.storage import RunFolder

from . import report
from .timing import Row

Goals = dict[str, Callable[[Row], bool]]  # whether a line of the log shows each

_POLL_SECONDS = 0.1


def main(argv: Argv = None) -> None:
    parser = Parser("wait", __doc__)
    parser.add_argument("--returns", default="200,400", metavar="R,...", help="[%(default)s]")
    flags = report.parse(parser, argv, timed=False)
    config = report.chosen_config(flags, task="cheetah_run", **{"output.log_every": 1000})
    first: Goals = {"first updates": lambda line: line["updates"] > 0}
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as scratch:
        for start, goals in (("cold", first | _returns(flags)), ("warm", first)):
            with _training(config, Path(scratch), start) as (process, folder):
                rows += [{"start": start} | row for row in watch(process, folder, goals)]
    print(f"\n{config.preset}, {config.scene}, seed {config.seed}\n")
    report.print_table(list(map(_cells, rows)))
    if flags.json:
        write_json(flags.json, rows)


def watch(process: subprocess.Popen, folder: RunFolder, goals: Goals) -> list[Row]:
    """When each goal first showed in the log of a run that has just started. None if never."""
    started, reached = time.monotonic(), dict[str, Row]()
    while len(reached) < len(goals):
        status, lines = process.poll(), folder.logged()
        for name in goals.keys() - reached.keys():
            if line := next(filter(goals[name], lines), None):
                seconds = time.monotonic() - started
                reached[name] = {"seconds": seconds, "env_steps": line["env_steps"]}
        if status:
            raise RunError(f"The run failed with status {status}. Its error is above.")
        if status == 0:
            break
        time.sleep(_POLL_SECONDS)
    return [{"until": x} | reached.get(x, {"seconds": None, "env_steps": None}) for x in goals]


def _returns(flags: argparse.Namespace) -> Goals:
    try:
        levels = [float(x) for x in flags.returns.split(",") if x]
    except ValueError:
        raise InputError(f"--returns takes numbers, not {flags.returns!r}.") from None

    def reaches(level: float) -> Callable[[Row], bool]:
        return lambda line: "train/return" in line and line["train/return"] >= level

    return {f"a return of {level:g}": reaches(level) for level in levels}


@contextlib.contextmanager
def _training(
    config: Config, scratch: Path, name: str
) -> Iterator[tuple[subprocess.Popen, RunFolder]]:
    """The command, which is killed on leaving. Its workers then end by themselves."""
    write_json(settings := scratch / "config.json", dataclasses.asdict(config))
    command = [sys.executable, "-m", "ifactor_jax", "dmc", f"--config={settings}"]
    environment = {k: x for k, x in os.environ.items() if k != "JAX_COMPILATION_CACHE_DIR"}
    environment["XDG_CACHE_HOME"] = str(scratch / "cache")
    with subprocess.Popen([*command, f"--logdir={scratch / name}"], env=environment) as process:
        try:
            yield process, RunFolder(scratch / name)
        finally:
            process.kill()


def _cells(row: Row) -> dict[str, str]:
    is_reached = row["seconds"] is not None
    return {
        "start": row["start"],
        "until": row["until"],
        "seconds": report.figures(row["seconds"]) if is_reached else "not reached",
        "env steps": f"{row['env_steps']:,}" if is_reached else "",
    }


if __name__ == "__main__":
    run_command(main)
