"""Kill a run at random moments, resume it each time, and compare it with an unbroken one.

It does so on a host environment and on a device one. Only a CPU repeats a run exactly. The agent is
Dreamer, which starts soonest.
"""

import contextlib
import functools
import itertools
import multiprocessing
import os
import random
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ifactor_jax.cli import Argv, Parser, run_command, run_training
from ifactor_jax.errors import InputError, RunError
from ifactor_jax.storage import RunFolder

from .report import print_table

_FLAGS = (
    *("--preset=debug", "--agent=dreamer", "--train.replay_steps=2000", "--output.save_every=400"),
    *("--eval.every=1000", "--train.round_steps=100", "--train.precision=float32"),
)
_RUNS = {
    "host": ("gym", "--task=Pendulum-v1", "--env.workers=1"),
    "device": ("cartpole", "--env.image_size=16"),
}
_ENDLESS = 10**8  # env steps
_STARTING_SECONDS = 6.0  # in which a run reads its checkpoint, mends its folder and compiles
_SAVING_SECONDS = 1.5
_PRELOADED = ("ifactor_jax.launch.online", "ifactor_jax.method")


def main(argv: Argv = None) -> None:
    parser = Parser("soak", __doc__)
    parser.add_argument("--kills", type=int, default=100, help="over both environments [100]")
    parser.add_argument("--seed", type=int, default=0, help="of the moments [0]")
    flags = parser.parse(argv)
    if flags.kills < len(_RUNS):
        raise InputError(f"--kills must be at least {len(_RUNS)}, not {flags.kills}.")
    os.environ["JAX_PLATFORMS"] = "cpu"
    os.environ["PYTHONWARNINGS"] = "ignore:resource_tracker"  # it tidies up after each kill
    multiprocessing.set_forkserver_preload(list(_PRELOADED))
    moments, rows = random.Random(flags.seed), []
    for index, (name, command) in enumerate(_RUNS.items()):
        with tempfile.TemporaryDirectory() as scratch:
            kills = len(range(index, flags.kills, len(_RUNS)))
            rows.append({"environment": name} | soak(command, kills, moments, Path(scratch)))
    print_table([{name: str(x) for name, x in row.items()} for row in rows])
    if any(row["differences"] or row["checkpoints damaged"] for row in rows):
        raise RunError("A killed run differs from the unbroken one.")


def soak(
    command: Sequence[str], kills: int, moments: random.Random, scratch: Path
) -> dict[str, Any]:
    """A kill comes while the run starts, or soon after its first save has begun or has ended."""
    killed, unbroken = RunFolder(scratch / "killed"), RunFolder(scratch / "unbroken")
    inside_a_save = 0
    for _ in tqdm(range(kills), unit=" kills", mininterval=10):
        process, started = _start(command, killed, _ENDLESS), time.time()
        try:
            awaited = moments.choice([None, _has_begun_a_save, _has_saved])
            if awaited:
                _wait_for(functools.partial(awaited, killed, started), process)
            time.sleep(moments.uniform(0, _SAVING_SECONDS if awaited else _STARTING_SECONDS))
        finally:
            process.kill()
            process.join()
        inside_a_save += _has_begun_a_save(killed, started) and any(killed.checkpoints.glob("*.*"))
    steps = max((row["env_steps"] for row in killed.logged()), default=0) + 2000
    for folder in (killed, unbroken):
        process = _start(command, folder, int(steps))
        process.join()
        _require_sound(process)
    return {
        "kills": kills,
        "inside a save": inside_a_save,
        "updates": (killed.stored_result() or {})["updates"],
        "differences": _differences(killed, unbroken),
        "checkpoints damaged": len(list(killed.damaged.glob("*/checkpoints/*"))),
    }


def _start(command: Sequence[str], folder: RunFolder, steps: int) -> Any:
    suite, *flags = (*command, *_FLAGS, f"--steps={steps}", f"--logdir={folder.path}")
    process = multiprocessing.get_context("forkserver").Process(target=_train, args=(suite, flags))
    process.start()
    return process


def _train(suite: str, flags: list[str]) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    run_command(lambda argv: run_training(Parser(suite, None), argv, suite), flags)


def _has_saved(folder: RunFolder, since: float) -> bool:
    with contextlib.suppress(FileNotFoundError):  # the run may delete one meanwhile
        paths = (folder.checkpoints / str(number) for number in folder.checkpoint_numbers())
        return any(path.stat().st_mtime > since for path in paths)
    return False


def _has_begun_a_save(folder: RunFolder, since: float) -> bool:
    return folder.checkpoints.exists() and folder.checkpoints.stat().st_mtime > since


def _wait_for(condition: Callable[[], bool], process: Any) -> None:
    while not condition():
        _require_sound(process)
        time.sleep(0.01)


def _require_sound(process: Any) -> None:
    if process.exitcode:
        raise RunError(f"A run ended by itself, with status {process.exitcode}.")


def _differences(*folders: RunFolder) -> int:
    """The arrays of the last checkpoint, and the logged rows, that are not exactly equal."""
    from ifactor_jax.storage.checkpoint_folder import read_arrays

    ours, theirs = (
        read_arrays(x.checkpoints / str(x.checkpoint_numbers()[0]), "arrays") for x in folders
    )
    rows = [[row | {"seconds": 0} for row in folder.logged()] for folder in folders]
    arrays = sum(ours[name].tobytes() != x.tobytes() for name, x in theirs.items())
    return arrays + sum(a != b for a, b in itertools.zip_longest(*rows))


if __name__ == "__main__":
    run_command(main)
