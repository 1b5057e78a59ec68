"""Train an agent on a DeepMind Control Suite task, from pixels or states, with any distractor."""

from ifactor_jax.cli import Argv, Parser, run_command, run_training


def main(argv: Argv = None) -> None:
    run_training(Parser("dmc", __doc__), argv, "dmc")


if __name__ == "__main__":
    run_command(main)
