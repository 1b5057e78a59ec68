"""The counting agent on the tiny task, as a command: toy_run.py FOLDER SETTINGS FAULT."""

import functools
import json
import resource
import sys

from toys import COUNTING_AGENT, Dot, Faulty, counting_config

from ifactor_jax import registry
from ifactor_jax.cli import run_command
from ifactor_jax.storage import RunFolder


def main(argv):
    import jax

    from ifactor_jax.launch.online import train

    jax.config.update(
        "jax_num_cpu_devices", 2
    )  # as in the tests, whose compiled programs it shares
    registry.register("agent", "counting", COUNTING_AGENT)
    folder, settings, fault = RunFolder(argv[0]), json.loads(argv[1]), argv[2]
    if fault == "full":  # the logs and a few steps fit, and the weights do not
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    stuck = functools.partial(Faulty, "stuck", folder.path)
    train(stuck if fault == "stuck" else Dot, counting_config(**settings), folder)


if __name__ == "__main__":
    run_command(main, sys.argv[1:])
