"""Check and time everything on this machine's accelerator, within a time limit."""

import contextlib
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

from ifactor_jax.cli import Argv, Parser, run_command
from ifactor_jax.config import PRESET_NAMES
from ifactor_jax.errors import InputError, RunError

from .report import figures, installed, print_table
from .timing import Row

# This process never starts JAX: each step has the devices to itself.
_FIND_DEVICES = "import jax; print(jax.default_backend(), jax.local_device_count())"
_TRAINING = "experiments.dmc"
_COUNTS = (1, 4, 16, 64, 256, 1024)  # of environments
_NEEDS = {"dm_control": "dm_control", "mjx": "mujoco.mjx"}


def main(argv: Argv = None) -> None:
    parser = Parser("device_check", __doc__)
    parser.add_argument("--preset", choices=PRESET_NAMES, default="large", help="[large]")
    parser.add_argument("--minutes", type=float, default=90, help="the time limit [90]")
    parser.add_argument(
        "--out", type=Path, default=Path("runs/device_check"), help="for JSON [runs/device_check]"
    )
    parser.add_argument("--allow-cpu", action="store_true", help="go on without an accelerator")
    flags = parser.parse(argv)
    if not 0 < flags.minutes < math.inf:
        raise InputError(f"--minutes must be a number above 0, not {flags.minutes}.")
    deadline, lines = time.monotonic() + 60 * flags.minutes, []
    platform, devices = _find_devices()
    if platform == "cpu" and not flags.allow_cpu:
        raise InputError("JAX finds no accelerator. Check the driver, or add --allow-cpu.")
    try:
        flags.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot use {flags.out} for --out: {error}") from error
    cache = tempfile.TemporaryDirectory()  # the steps share programs, and the first compiles anew
    os.environ["JAX_COMPILATION_CACHE_DIR"] = cache.name
    for name, (needs, module, *arguments) in _steps(platform, devices).items():
        started = time.monotonic()
        if module == _TRAINING:
            arguments += [f"--logdir={Path(cache.name, name)}"]
        elif module != "benchmarks.agreement":
            arguments += ["--repeats=3", f"--json={flags.out / name}.json"]
        if needs and not installed(needs):
            outcome = f"skipped: no {needs}"
        else:
            print(f"\n== {name}", flush=True)
            command = ["-m", f"ifactor_jax.{module}", f"--preset={flags.preset}", *arguments]
            outcome = run_until([sys.executable, *command], deadline)
        if (result := Path(cache.name, name, "result.json")).exists():
            shutil.copy(result, flags.out / f"{name}.json")
        seconds = f"{time.monotonic() - started:.0f}"
        figure = headline(flags.out / f"{name}.json") if outcome == "done" else ""
        lines.append({"step": name, "outcome": outcome, "seconds": seconds, "result": figure})
    cache.cleanup()
    print()
    print_table(lines)
    if bad := [line["step"] for line in lines if line["outcome"] in ("failed", "out of time")]:
        raise RunError(f"These steps failed or need more --minutes: {', '.join(bad)}.")


def run_until(command: Sequence[str], deadline: float) -> str:
    if time.monotonic() >= deadline:
        return "out of time"
    with subprocess.Popen(command) as process:
        try:
            return "failed" if process.wait(deadline - time.monotonic()) else "done"
        except subprocess.TimeoutExpired:
            for child in psutil.Process(process.pid).children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    child.kill()
            process.kill()
            return "out of time"


def headline(path: Path) -> str:
    """The main figures of a step's JSON, if it has one."""
    found = json.loads(path.read_bytes()) if path.exists() else []
    if isinstance(found, dict):
        return "{env_steps:,} env steps in {seconds:.0f} s, return {eval_return:.0f}".format(
            **found
        )
    return "\n".join(f"{row['name']}: {_speed(row, found[0])}" for row in found)


def _speed(row: Row, ours: Row) -> str:
    if "updates_per_second" not in row:
        return f"{figures(row['env_steps_per_second'])} env steps/s"
    rate, our_rate = row["updates_per_second"], ours["updates_per_second"]
    ratio = "" if row is ours else f", {our_rate / rate:.1f} times as long"
    return f"{figures(1000 / rate)} ms an update{ratio}"


def _find_devices() -> tuple[str, int]:
    found = subprocess.run([sys.executable, "-c", _FIND_DEVICES], capture_output=True, text=True)
    if found.returncode:
        raise RunError(f"JAX does not start:\n{found.stderr}")
    platform, count = found.stdout.split()[-2:]
    return platform, int(count)


def _steps(platform: str, count: int) -> dict[str, list[str]]:
    """The most telling first: the package that each needs, its module and its flags."""
    timed = ["", "benchmarks.train_step", "--no-parts"]
    small = ["--preset=small", "--task=cheetah_run"]
    steps = {
        "agreement": ["", "benchmarks.agreement"],
        "train_step": ["", "benchmarks.train_step"],
        "small_run": ["dm_control", _TRAINING, *small],
        "small_run_mjx": [_NEEDS["mjx"], _TRAINING, *small, "--env.backend=mjx", "--envs=64"],
        "baselines": ["torch", *timed[1:], "--baselines"],
        "end_to_end": ["dm_control", "benchmarks.end_to_end"],
        "seeds": [*timed, "--vmap=3"],
        "host_replay": [*timed, "--train.replay=host"],
    }
    for backend, needs in _NEEDS.items():
        flags = [*small, f"--env.backend={backend}"]
        listed = "--counts=" + ",".join(map(str, _COUNTS))
        steps[f"env_steps_{backend}"] = [needs, "benchmarks.env_steps", *flags, listed]
        for envs in _COUNTS[1::2]:
            name = f"end_to_end_{backend}_{envs}"
            steps[name] = [needs, "benchmarks.end_to_end", *flags, f"--envs={envs}"]
    if platform == "tpu":
        del steps["baselines"]
    if count > 1:
        steps["all_devices"] = [*timed, "--train.devices=0", f"--envs={count}"]
    return steps


if __name__ == "__main__":
    run_command(main)
