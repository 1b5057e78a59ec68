"""Train IFactor on a DeepMind Control Suite task, from pixels."""

import functools
import sys
from collections.abc import Sequence

from ifactor_jax.envs.dmc import DMC
from ifactor_jax.runtime.command_line import Parser, run_command
from ifactor_jax.runtime.training_command import run_training


def main(argv: Sequence[str] | None = None) -> None:
    parser = Parser("dmc", __doc__)
    run_training(parser, argv, lambda config: functools.partial(DMC, config.task, config.env))


if __name__ == "__main__":
    sys.exit(run_command(main))
