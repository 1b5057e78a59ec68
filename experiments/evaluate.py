"""Play a run's saved policy. Returns, a video and predictions go to RUN/evaluation/.

With --distractor=NAME it plays under that distractor, and writes to RUN/evaluation-NAME/.
With --env.backend=NAME it does the same on that simulator.
"""

import argparse
import statistics
from typing import Any

from ifactor_jax import registry
from ifactor_jax.cli import (
    Argv,
    Parser,
    add_setting,
    add_task_flag,
    given_settings,
    run_command,
    share_the_gpu,
)
from ifactor_jax.config import Config, override, walk
from ifactor_jax.config.environments import DCS_DISTRACTORS, VIDEO_DISTRACTORS
from ifactor_jax.errors import InputError
from ifactor_jax.storage import RunFolder

_SETTINGS = ("env.backend", "env.distractor", "env.dynamic", "env.videos", "eval.footage")


def main(argv: Argv = None) -> None:
    parser = Parser("evaluate", __doc__)
    parser.add_stored_run()
    for flag, setting, meaning in (
        ("--episodes", "eval.episodes", "episodes to play"),
        ("--seed", "eval.seed", "seed of those episodes"),
        ("--cartpole.eval_range", "cartpole.eval_range", "metres within which its carts start"),
    ):
        parser.add_argument(
            flag,
            dest=setting,
            default=argparse.SUPPRESS,
            metavar="N",
            help=f"{meaning} [as in the run]",
        )
    for item in walk(Config()):
        if item.name in _SETTINGS:
            add_setting(parser, item._replace(value=""))
    parser.add_argument(
        "--checkpoint", type=int, metavar="N", help="one that was kept [the newest]"
    )
    add_task_flag(parser)
    flags = parser.parse(argv)
    share_the_gpu()  # the run may still be training on it
    folder = RunFolder(flags.logdir)
    stored, given, out = folder.required_config(), given_settings(flags), folder.evaluation
    if distractor := given.get("env.distractor"):
        given = _under(distractor, stored) | given
    config = override(stored, given)
    for part in config.parts:  # before an environment starts
        registry.require(*part)
    if distractor or "env.dynamic" in given:
        out = out.with_name(f"{out.name}-{config.env.distractor}{'-dynamic' * config.env.dynamic}")
    if backend := given.get("env.backend"):
        if stored.suite != "dmc":
            raise InputError(f"--env.backend is for the Control Suite, not for {stored.suite}.")
        out = out.with_name(f"{out.name}-{backend}")
    # Workers import this file too, and have no use for JAX.
    from ifactor_jax.cli.evaluation import evaluate_run
    from ifactor_jax.envs.sources import environment

    source = environment(config, task=flags.named_task)
    result = evaluate_run(source, config, folder, out, flags.checkpoint)
    print("Returns:", " ".join(f"{value:.0f}" for value in result["eval_returns"]))
    length = statistics.mean(result["eval_lengths"])
    print(f"Mean return {result['eval_return']:.1f}, mean length {length:.1f} env steps.")
    print(f"The results are in {out}")


def _under(distractor: str, stored: Config) -> dict[str, Any]:
    """The settings that must change with the distractor. The scene keeps its colours if it can."""
    if stored.suite != "dmc":
        raise InputError(f"--distractor is for the Control Suite, and this run is {stored.suite}.")
    env = stored.env
    if env.observation == "state" and distractor != env.distractor:
        raise InputError("A run from states plays only with the sensors that it learned from.")
    return {
        "env.recolour": env.recolour or distractor in VIDEO_DISTRACTORS,
        "env.dynamic": env.dynamic and distractor in DCS_DISTRACTORS,
        "env.videos": "" if distractor == "none" else env.videos,
    }


if __name__ == "__main__":
    run_command(main)
