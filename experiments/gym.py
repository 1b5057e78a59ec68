"""Train an agent on any Gymnasium environment."""

import sys
from collections.abc import Sequence

from ifactor_jax.runtime.command_line import Parser, run_command
from ifactor_jax.runtime.training_command import run_training


def main(argv: Sequence[str] | None = None) -> None:
    run_training(Parser("gym", __doc__), argv, "gym")


if __name__ == "__main__":
    sys.exit(run_command(main))
