"""List or train the runs behind a figure. Finished runs are skipped, and broken ones resumed.

Any further flag, such as --videos=DIR or --steps=N, goes to every training that has it.
"""

import argparse
import importlib
import re
import shlex
import sys
from pathlib import Path

from ifactor_jax.benchmarks.durations import Training, in_words, seconds_left

from ifactor_jax.cli import (
    Argv,
    Parser,
    given_seeds,
    given_settings,
    parse_training,
    plan_runs,
    run_command,
)
from ifactor_jax.common.console import warn
from ifactor_jax.comparison.grids import GRIDS, Chain, Job
from ifactor_jax.config import PRESET_NAMES, Config, walk
from ifactor_jax.errors import InputError, RunError
from ifactor_jax.launch.configure import given_in
from ifactor_jax.storage import RunFolder

from . import report, sac

_OF_THE_GRID = ("task", "agent", "seed", "env.distractor")


def main(argv: Argv = None) -> None:
    parser = Parser("grid", __doc__)
    parser.usage = "grid FIGURE [flags]"
    about = "; ".join(f"{name}: {grid.__doc__}" for name, grid in GRIDS.items())
    parser.add_argument("figure", choices=GRIDS, metavar="FIGURE", help=about)
    parser.add_argument("--list", action="store_true", help="only print the commands left to run")
    parser.add_argument("--shard", default="0/1", metavar="I/N", help="part I of N, from 0 [0/1]")
    parser.add_argument("--preset", choices=PRESET_NAMES, help="[paper; for suite, small]")
    parser.add_argument("--root", type=Path, metavar="DIR", help="of the runs [runs/grid/PRESET]")
    parser.add_argument("--seeds", metavar="N,N,...", help="in place of the figure's own")
    parser.add_argument("--config", metavar="FILE", help="a TOML file of settings for the runs")
    parser.parse_known_args(argv)  # so that --help lists only the flags above
    parser.add_settings_but_preset()
    flags = parser.parse(argv)
    is_suite = flags.figure == "suite"
    flags.preset = flags.preset or ("small" if is_suite else "paper")
    flags.root = flags.root or Path("runs", "grid", flags.preset)
    flags.settings = _settings(flags)
    chains, (index, count) = GRIDS[flags.figure](given_seeds(flags)), _shard(flags.shard)
    mine = chains[index::count]
    left = [chain for whole in mine if (chain := _unfinished(whole, flags))]
    if flags.list:
        for job, arguments in (pair for chain in left for pair in chain):
            print(shlex.join(["python", "-m", f"{__package__}.{job.command}", *arguments]))
        return
    print(f"{sum(map(len, left))} of {sum(map(len, mine))} jobs are left.")
    _tell_duration([_training(chain[0], flags) for chain in mine])
    if failed := [folder for chain in left if (folder := _run(chain))]:
        raise RunError(f"These failed, and the same command resumes them: {', '.join(failed)}")
    if count == 1:
        folders = {str(flags.root / job.folder) for chain in chains for job in chain}
        out = f"--out={flags.root / f'report-{flags.figure}'}"
        report.main([out, *["--published="] * is_suite, "--", *folders])
    else:
        print("Once every shard has ended, the same command without --shard draws the figure.")


def _settings(flags: argparse.Namespace) -> dict[str, str]:
    given = given_settings(flags)
    if taken := [name for name in given if name in _OF_THE_GRID]:
        hint = " Give --seeds for others." if "seed" in taken else ""
        raise InputError(f"The grid chooses {', '.join(taken)} itself.{hint}")
    file = {"config": flags.config} if flags.config else {}
    lacks = flags.figure == "ablation" and not (
        file and "mi.lambdas" in given_in(Path(flags.config))
    )
    weights = {"mi.lambdas": "0.1,0.1"} if lacks else {}  # the paper's
    return file | weights | {name: getattr(flags, name) for name in given}


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or int(match[1]) >= int(match[2]):
        raise InputError(f"--shard is I/N with I from 0 to N - 1, such as 0/8, not {text!r}.")
    return int(match[1]), int(match[2])


def _unfinished(chain: Chain, flags: argparse.Namespace) -> list[tuple[Job, list[str]]]:
    """The jobs to run, with their arguments. After one that is to run, all later ones are."""
    left: list[tuple[Job, list[str]]] = []
    for job in chain:
        arguments = _arguments(job, chain[0], flags)
        if left or not _finished(job, arguments, RunFolder(flags.root / job.folder)):
            left.append((job, arguments))
    return left


def _arguments(job: Job, first: Job, flags: argparse.Namespace) -> list[str]:
    arguments = [f"--logdir={flags.root / first.folder}"]
    if job.command == "analyze":
        return arguments
    unused = {item.name for item in walk(Config()) if not item.applies_to(job.command)}
    settings = {name: value for name, value in flags.settings.items() if name not in unused}
    if job.command == "sac":  # the others describe the frozen run, which SAC reads itself
        settings = {
            k: x for k, x in settings.items() if k.startswith(("steps", "eval.", "output."))
        }
        arguments.append(f"--out={flags.root / job.folder}")
    elif "--distractor=none" in job.flags:
        settings.pop("env.videos", None)
    given = [f"--{name}={value}" for name, value in settings.items()]
    return [*arguments, f"--preset={flags.preset}", *given, *job.flags]


def _config(job: Job, arguments: list[str]) -> Config:
    return plan_runs(parse_training(Parser("", None), arguments, job.command), job.command)[0]


def _training(first: Job, flags: argparse.Namespace) -> Training:
    config = _config(first, _arguments(first, first, flags))
    return Training(config, RunFolder(flags.root / first.folder))


def _tell_duration(trainings: list[Training]) -> None:
    try:
        if seconds := seconds_left(trainings):
            print(f"Their agents' training will take about {in_words(seconds)}.", flush=True)
    except (InputError, RunError) as error:  # the other agents may still run
        warn(f"It is not known how long they will take: {error}")


def _finished(job: Job, arguments: list[str], folder: RunFolder) -> bool:
    if job.command == "analyze":
        return (folder.analysis / "index.html").exists()
    if job.command == "sac":
        config, *_ = sac.plan(arguments)
    else:
        config = _config(job, arguments)
    folder.check_resumable(config)
    stored = folder.stored_config() if job.command != "sac" else None
    if stored and (stored.env.videos, stored.eval.footage) != (
        config.env.videos,
        config.eval.footage,
    ):
        raise InputError(
            f"{folder.path} has other --videos or --footage. Give the same, or another --root."
        )
    return (folder.stored_result() or {}).get("env_steps", 0) >= config.steps


def _run(chain: list[tuple[Job, list[str]]]) -> str | None:
    """Returns the folder of the job that failed, if one did. A signal ends the whole grid."""
    for job, arguments in chain:
        print(f"\n== {job.command} {job.folder}", flush=True)
        try:
            importlib.import_module(f"{__package__}.{job.command}").main(arguments)
        except (InputError, RunError) as error:
            print(f"error: {error}", file=sys.stderr)
            return str(job.folder)
    return None


if __name__ == "__main__":
    run_command(main)
