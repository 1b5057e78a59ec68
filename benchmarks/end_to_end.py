"""Env steps per second of real training, by phase, and the time that a million would take."""

import contextlib
import functools
import io
import itertools
import math
import tempfile
import time
from typing import TYPE_CHECKING, cast

from ifactor_jax.cli import Argv, Parser, keep_freed_memory, run_command
from ifactor_jax.config import Config, override
from ifactor_jax.storage import RunFolder

from . import report
from .random_play import random_play, task_source
from .report import OURS, figures
from .timing import Contender, Row, Work, alternate

if TYPE_CHECKING:  # workers import this file too, and have no use for JAX
    from ifactor_jax.envs.sources import Environment
    from ifactor_jax.training.drivers.online import OnlineDriver
    from ifactor_jax.training.loop import Loop

_NEVER = 10**9
_MILLION = 10**6


def main(argv: Argv = None) -> None:
    flags = report.parse(Parser("end_to_end", __doc__), argv)
    keep_freed_memory()
    config = report.chosen_config(flags, task="cheetah_run")
    rows = measure(task_source(config), config, flags.repeats)
    report.publish(
        flags,
        f"{config.preset}, {config.scene}, {config.envs} environments, {rows[0]['device']}",
        rows,
        "env_steps",
    )
    ours = rows[0]
    report.print_table(
        [
            {"phase": phase, "seconds per 1,000 env steps": figures(1000 * seconds)}
            for phase, seconds in ours["phase_seconds_per_step"].items()
        ]
    )
    print(
        f"Training takes {ours['time_over_sum']:.2f} times the sum of updates alone and stepping "
        f"alone, and {ours['time_over_slower']:.2f} times the slower.\nWith evaluations and "
        f"checkpoints, a million env steps would take {figures(ours['hours_per_million'])} hours."
    )


def measure(source: "Environment", config: Config, repeats: int) -> list[Row]:
    """Every row is in env steps: updates alone count as the steps that would earn them."""
    from .updates import our_updates, peak_memory

    short = _shortened(config)
    per_update = _steps_per_update(short)
    with contextlib.ExitStack() as stack:  # two sets of environments may not fit in memory
        stepping = Contender(functools.partial(random_play, source, config, stack))
        alternate({"stepping_alone": stepping}, repeats)
    with contextlib.ExitStack() as stack:
        loop = temporary_loop(source, short, stack)
        (run,), driver = loop.runs, cast("OnlineDriver", loop.driver)
        training = Contender(functools.partial(_training, loop))
        memory = {"peak_memory_bytes": peak_memory()}

        def updates_alone() -> Work:
            work = our_updates(
                short, run.folder.stored_spec(), driver.of(run).replay.buffer.capacity
            )
            return Work(lambda: per_update * work.run())

        contenders = {OURS: training, "updates_alone": Contender(updates_alone)}
        driver.timer.clear()
        before = run.updates
        alternate(contenders, repeats)
        phases = {k: x / (per_update * (run.updates - before)) for k, x in driver.timer.items()}
        phases |= _occasional_phases(loop, config)
    about = {"device": driver.placement.describe(), "preset": config.preset}
    about |= driver.placement.resolved()
    rows: list[Row] = [
        {"name": name} | about | x.row("env_steps")
        for name, x in (contenders | {"stepping_alone": stepping}).items()
    ]
    whole, *alone = (1 / row["env_steps_per_second"] for row in rows)
    learning, evaluating = whole + phases["save"], phases["evaluate"]
    at_once = driver.placement.evaluates_meanwhile
    per_step = max(learning, evaluating) if at_once else learning + evaluating
    rows[0] |= memory | {
        "phase_seconds_per_step": phases,
        "time_over_sum": whole / sum(alone),
        "time_over_slower": whole / max(alone),
        "hours_per_million": _MILLION * per_step / 3600,
    }
    return rows


def training_rate(config: Config) -> float:
    """The env steps a second of a new run's first rounds, without evaluations and reviews."""
    with contextlib.ExitStack() as stack:
        loop = temporary_loop(task_source(config), _shortened(config), stack)
        training = Contender(functools.partial(_training, loop))
        training.measure()
        return training.row("env_steps")["env_steps_per_second"]


def temporary_loop(source: "Environment", config: Config, stack: contextlib.ExitStack) -> "Loop":
    """A run's loop, which prints no summary, in a folder that `stack` deletes."""
    from ifactor_jax.launch.online import prepared_loop

    folder = RunFolder(stack.enter_context(tempfile.TemporaryDirectory()))
    with contextlib.redirect_stdout(io.StringIO()):
        return stack.enter_context(prepared_loop(source, config, {config.seed: folder}))


def _shortened(config: Config) -> Config:
    """A short prefill, and rounds of few scans at the same ratio of updates to env steps."""
    from ifactor_jax.devices.placement import place

    train, vector_step = config.train, config.envs * config.env.repeat
    scan = place(config).scan_length
    shrink = math.gcd(
        train.round_updates // scan, train.round_steps // vector_step or 1, train.round_steps
    )
    changes = {
        "steps": _NEVER,
        "eval.every": _NEVER,
        "output.save_every": _NEVER,
        "output.logger": "none",
        "train.prefill": vector_step * train.length,
        "train.replay_steps": max(min(train.replay_steps, 10_000), vector_step * train.length),
        "train.round_steps": train.round_steps // shrink,
        "train.round_updates": train.round_updates // shrink,
        "train.scan_length": scan,
    }
    return override(config, changes)


def _steps_per_update(config: Config) -> float:
    return config.train.round_steps / config.train.round_updates


def _training(loop: "Loop") -> Work:
    from .updates import with_objects

    (run,) = loop.runs
    config, per_update = run.config, _steps_per_update(run.config)
    # One step of many environments earns several rounds, and a timing must hold that step.
    least = max(config.train.round_updates, config.envs * config.env.repeat / per_update)

    def one_round() -> float:
        before = run.updates
        while run.updates < before + least:
            loop.iterate()
        return per_update * (run.updates - before)

    for _ in range(2):  # the prefill, and the programs that the first rounds compile
        one_round()
        run.state = with_objects(run.state)  # a review of so few frames finds none
    return Work(one_round)


def _occasional_phases(loop: "Loop", config: Config) -> dict[str, float]:
    """Seconds per env step that evaluations and saves take, each timed once.

    The save holds only the steps so far, and so may copy fewer than one in a real run.
    """
    (run,) = loop.runs
    evaluate = functools.partial(loop.driver.evaluate, run, run.policy_params())
    looks = itertools.count()
    evaluate(lambda: next(looks) > 0)  # its first step compiles the policy
    seconds = {}
    for phase, work, every in (
        ("save", functools.partial(loop.save, run), config.output.save_every),
        ("evaluate", functools.partial(evaluate, lambda: False), config.eval.every),
    ):
        started = time.perf_counter()
        work()
        seconds[phase] = (time.perf_counter() - started) / every
        loop.writer.wait()
    return seconds


if __name__ == "__main__":
    run_command(main)
