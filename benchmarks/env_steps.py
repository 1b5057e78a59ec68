"""Env steps per second by number of workers, beside a plain dm_control loop.

With --counts or --env.backend=mjx they are by number of environments.
"""

import collections
import contextlib
import dataclasses
import functools
import os
from collections.abc import Sequence

import numpy as np

from ifactor_jax.cli import Argv, Parser, run_command
from ifactor_jax.config import Config, EnvConfig, override, split_list
from ifactor_jax.envs.host import usable_cores
from ifactor_jax.envs.host.dmc import locate
from ifactor_jax.envs.host.rendering import import_suite, simplify_rendering

from . import report
from .random_play import STEPS, random_play, task_source
from .report import OURS
from .timing import Apart, Contender, Row, Work, alternate


def main(argv: Argv = None) -> None:
    parser = Parser("env_steps", __doc__)
    parser.add_argument(
        "--counts", metavar="N,N,...", help="time these numbers of environments, and nothing else"
    )
    flags = report.parse(parser, argv)
    config = report.chosen_config(flags, task="cheetah_run")
    env, title = config.env, f"{config.scene}, repeat {config.env.repeat}"
    if flags.counts is None and env.backend == "dm_control":
        rows, title = measure(config, flags.repeats), f"{title}, {config.envs} environments"
    else:
        counts = split_list(flags.counts or "") or [str(config.envs)]
        rows = by_count([override(config, {"envs": x}) for x in counts], flags.repeats)
    report.publish(flags, f"{title}, {env.image_size} px", rows, "env_steps")


def by_count(configs: Sequence[Config], repeats: int) -> list[Row]:
    """One after another, since so many environments may fill the memory."""
    rows = []
    for config in configs:
        with contextlib.ExitStack() as stack:
            contender = _playing(config, stack)
            alternate({OURS: contender}, repeats)
            name = f"{OURS}_{config.env.backend}_envs_{config.envs}"
            rows.append({"name": name, "precision": None} | contender.row("env_steps"))
    return report.compared(rows, "env_steps")


def measure(config: Config, repeats: int) -> list[Row]:
    """The first row is what training with these settings uses."""
    most = min(config.envs, config.env.workers or usable_cores())
    counts = sorted({most, *(2**n for n in range(most.bit_length()))}, reverse=True)
    contenders: dict[str, Contender | Apart] = {}
    about: dict[str, Row] = collections.defaultdict(dict)
    with contextlib.ExitStack() as stack:
        for fast in (config.env.fast_render, not config.env.fast_render):
            rendering = "fast" if fast else "stock"
            for workers in counts:
                changed = override(config, {"env.fast_render": fast, "env.workers": workers})
                name = f"{OURS}_{rendering}_workers_{workers}" if contenders else OURS
                contenders[name] = _playing(changed, stack)
                about[name] = {"rendering": rendering, "workers": workers}
            name = f"dm_control_{rendering}"
            work = functools.partial(plain_loop, config.task, changed.env)
            contenders[name] = stack.enter_context(Apart(name, work))
        if config.env.distractor != "none":
            env = dataclasses.replace(config.env, distractor="none", videos="", dynamic=False)
            name = f"{OURS}_no_distractor"
            contenders[name] = _playing(dataclasses.replace(config, env=env), stack)
            about[name] = {"workers": most}
        alternate(contenders, repeats)
        shared = {"device": f"cpu ({usable_cores()} cores)", "precision": None}
        rows: list[Row] = [
            {"name": name} | shared | about[name] | x.row("env_steps")
            for name, x in contenders.items()
        ]
    return report.compared(rows, "env_steps")


def _playing(config: Config, stack: contextlib.ExitStack) -> Contender:
    return Contender(functools.partial(random_play, task_source(config), config, stack))


def plain_loop(task: str, config: EnvConfig) -> Work:
    """One environment as dm_control's tutorial uses it, with a frame for each action."""
    os.environ.setdefault("LP_NUM_THREADS", str(usable_cores()))  # Mesa's own default
    suite = import_suite()
    domain, name, camera = locate(task, config, suite)
    env, generator = suite.load(domain, name), np.random.default_rng(0)
    if config.fast_render:
        simplify_rendering(env.physics.model, config.image_size)
    env.reset()

    def run() -> float:
        for _ in range(STEPS):
            action = generator.uniform(-1, 1, env.action_spec().shape)
            for _ in range(config.repeat):
                env.step(action)
            env.physics.render(config.image_size, config.image_size, camera)
        return STEPS * config.repeat

    return Work(run, lambda: {"rendering": "fast" if config.fast_render else "stock"})


if __name__ == "__main__":
    run_command(main)
