"""Play a run's saved policy. Returns, a video and predictions go to RUN/evaluation/."""

import argparse
import statistics
import sys
from collections.abc import Sequence

from ifactor_jax.runtime.command_line import (
    Parser,
    add_setting,
    add_task_flag,
    given_settings,
    run_command,
)
from ifactor_jax.runtime.run_folder import RunFolder
from ifactor_jax.settings.fields import override, walk
from ifactor_jax.settings.schema import Config


def main(argv: Sequence[str] | None = None) -> None:
    parser = Parser("evaluate", __doc__)
    parser.add_argument("--logdir", required=True, metavar="RUN", help="the run folder")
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
        if item.name in ("env.videos", "eval.footage"):
            add_setting(parser, item._replace(value=""))
    parser.add_argument(
        "--checkpoint", type=int, metavar="N", help="one that was kept [the newest]"
    )
    add_task_flag(parser)
    flags = parser.parse(argv)
    folder = RunFolder(flags.logdir)
    config = override(folder.required_config(), given_settings(flags))
    # Workers import this file too, and have no use for JAX.
    from ifactor_jax.runtime.frozen import source_of
    from ifactor_jax.runtime.playback import evaluate_run

    result = evaluate_run(source_of(config, flags.named_task), config, folder, flags.checkpoint)
    print("Returns:", " ".join(f"{value:.0f}" for value in result["eval_returns"]))
    length = statistics.mean(result["eval_lengths"])
    print(f"Mean {result['eval_return']:.1f}, over {length:.1f} env steps.")
    print(f"The results are in {folder.evaluation}")


if __name__ == "__main__":
    sys.exit(run_command(main))
