"""Env steps per second of real training, by phase, and the time that a million would take."""

import contextlib
import functools
import io
import math
import sys
import tempfile
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ifactor_jax.envs.base import MakeEnv
from ifactor_jax.envs.vector import VectorEnv
from ifactor_jax.runtime.allocator import keep_freed_memory
from ifactor_jax.runtime.command_line import Parser, run_command
from ifactor_jax.runtime.run_folder import RunFolder
from ifactor_jax.settings.fields import override
from ifactor_jax.settings.schema import Config

from . import report
from .env_steps import random_play, task_source
from .report import OURS, figures
from .timing import Contender, Row, Work, alternate

if TYPE_CHECKING:  # workers import this file too, and have no use for JAX
    from ifactor_jax.runtime.loop import Loop

_NEVER = 10**9
_MILLION = 10**6


def main(argv: Sequence[str] | None = None) -> None:
    flags = report.parse(Parser("end_to_end", __doc__), argv)
    keep_freed_memory()
    config = report.chosen_config(flags, task="cheetah_run")
    rows = measure(task_source(config), config, flags.repeats)
    report.publish(flags, f"{config.preset}, {config.task}, {rows[0]['device']}", rows, "env_steps")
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


def measure(make_env: MakeEnv, config: Config, repeats: int) -> list[Row]:
    """Every row is in env steps: updates alone count as the steps that would earn them."""
    from ifactor_jax.runtime.training import open_loop

    from .updates import our_updates, peak_memory

    short = _shortened(config)
    per_update = short.train.round_steps / short.train.round_updates
    with contextlib.ExitStack() as stack:
        folder = RunFolder(stack.enter_context(tempfile.TemporaryDirectory()))
        with contextlib.redirect_stdout(io.StringIO()):
            loop = stack.enter_context(open_loop(make_env, short, {short.seed: folder}))
        (run,) = loop.runs
        training = Contender(functools.partial(_training, loop, per_update))
        memory = {"peak_memory_bytes": peak_memory()}
        envs = stack.enter_context(VectorEnv(make_env, config.envs, config.env))

        def updates_alone() -> Work:
            work = our_updates(short, envs.spec, run.replay.ring.capacity)
            return Work(lambda: per_update * work.run())

        contenders = {
            OURS: training,
            "updates_alone": Contender(updates_alone),
            "stepping_alone": Contender(functools.partial(random_play, envs, {})),
        }
        loop.seconds.clear()
        before = run.updates
        alternate(contenders, repeats)
        phases = {k: x / (per_update * (run.updates - before)) for k, x in loop.seconds.items()}
        phases |= _occasional_phases(loop, config)
    about = {"device": loop.placement.describe(), "preset": config.preset}
    about |= loop.placement.resolved()
    rows: list[Row] = [
        {"name": name} | about | x.row("env_steps") for name, x in contenders.items()
    ]
    whole, *alone = (1 / row["env_steps_per_second"] for row in rows)
    rows[0] |= memory | {
        "phase_seconds_per_step": phases,
        "time_over_sum": whole / sum(alone),
        "time_over_slower": whole / max(alone),
        "hours_per_million": _MILLION * (whole + phases["evaluate"] + phases["save"]) / 3600,
    }
    return rows


def _shortened(config: Config) -> Config:
    """A short prefill, and rounds of few scans at the same ratio of updates to env steps."""
    from ifactor_jax.runtime.placement import place

    train, tick = config.train, config.envs * config.env.repeat
    scan = place(config).scan_length
    shrink = math.gcd(
        train.round_updates // scan, train.round_steps // tick or 1, train.round_steps
    )
    changes = {
        "steps": _NEVER,
        "eval.every": _NEVER,
        "output.save_every": _NEVER,
        "train.prefill": tick * train.length,
        "train.replay_steps": max(min(train.replay_steps, 10_000), tick * train.length),
        "train.round_steps": train.round_steps // shrink,
        "train.round_updates": train.round_updates // shrink,
        "train.scan_length": scan,
    }
    return override(config, changes)


def _training(loop: "Loop", per_update: float) -> Work:
    (run,) = loop.runs

    def one_round() -> float:
        before = run.updates
        while run.updates < before + run.config.train.round_updates:
            loop.turn()
        return per_update * (run.updates - before)

    for _ in range(2):  # the prefill, and the programs that the first rounds compile
        one_round()
    return Work(one_round)


def _occasional_phases(loop: "Loop", config: Config) -> dict[str, float]:
    """Seconds per env step that training waits for evaluations and saves, each timed once.

    The save holds only the steps so far, and so may copy fewer than one in a real run.
    """
    from ifactor_jax.learner.acting import act

    (run,) = loop.runs
    agent, envs = run.collector.agent, run.eval_envs
    assert envs is not None
    latent = agent.world.initial(envs.count)
    act(agent, run.weights(), latent, envs.latest, np.uint32(0), 0, False)  # compiles it
    seconds = {}
    for phase, work, every in (
        ("save", run.save, config.output.save_every),
        ("evaluate", functools.partial(run.evaluate, lambda: False), config.eval.every),
    ):
        started = time.perf_counter()
        work()
        seconds[phase] = (time.perf_counter() - started) / every
        loop.writer.wait()
    return seconds


if __name__ == "__main__":
    sys.exit(run_command(main))
