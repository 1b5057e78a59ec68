"""Train IFactor on a DeepMind Control Suite task, from pixels."""

import functools
import sys
from collections.abc import Sequence

from ifactor_jax.envs.dmc import DMC
from ifactor_jax.runtime.command_line import Parser, parse_training, run_command


def main(argv: Sequence[str] | None = None) -> None:
    config, folder = parse_training(Parser("dmc", __doc__), argv)
    # Workers import this file too, and have no use for JAX.
    from ifactor_jax.runtime.training import train

    result = train(functools.partial(DMC, config.task, config.env), config, folder)
    print(f"Evaluation return {result['eval_return']:.1f} at {result['env_steps']:,} env steps.")


if __name__ == "__main__":
    sys.exit(run_command(main))
