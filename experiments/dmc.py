"""Train an agent on a DeepMind Control Suite task, from pixels, with or without distractors."""

import sys
from collections.abc import Sequence

from ifactor_jax.runtime.command_line import Parser, run_command
from ifactor_jax.runtime.training_command import run_training


def main(argv: Sequence[str] | None = None) -> None:
    run_training(Parser("dmc", __doc__), argv, "dmc")


if __name__ == "__main__":
    sys.exit(run_command(main))
