"""The installed command: `ifactor dmc ...` is `python -m experiments.dmc ...`."""

import importlib
import sys

from .cli import Argv, Parser, run_command, run_training
from .errors import InputError, suggest
from .registry import names

_COMMANDS = {
    "dmc": ("experiments", "train on a Control Suite task"),
    "cartpole": ("experiments", "train on the modified cartpole"),
    "robodesk": ("experiments", "train on RoboDesk, with its TV and other distractors"),
    "gym": ("experiments", "train on any Gymnasium environment"),
    "offline": ("experiments", "learn a world model from an offline dataset"),
    "synthetic": ("experiments", "run the identifiability study"),
    "groups": ("experiments", "disentangle by discovering the group of the actions"),
    "analyze": ("experiments", "show what each block of a run holds"),
    "evaluate": ("experiments", "play a saved policy"),
    "export": ("experiments", "write a policy as a file that JAX alone can load"),
    "sac": ("experiments", "train SAC on a run's frozen blocks"),
    "report": ("experiments", "compare runs over seeds"),
    "grid": ("experiments", "list or train the runs behind a figure of the paper"),
    "train_step": ("benchmarks", "measure updates per second"),
    "env_steps": ("benchmarks", "measure env steps per second"),
    "end_to_end": ("benchmarks", "measure real training, by phase"),
    "wait": ("benchmarks", "time a run's first updates, and its first good returns"),
    "interfaces": ("benchmarks", "time each call, dataset format and command"),
    "long_run": ("benchmarks", "measure memory and saving over a long run"),
    "soak": ("benchmarks", "kill and resume a run many times, and compare its weights"),
    "streaming": ("benchmarks", "measure time and memory against a dataset's size"),
    "screen": ("benchmarks", "score how frames are separated, with no learning"),
    "footage": ("benchmarks", "make varied colour clips for --videos"),
    "backends": ("benchmarks", "compare MJX's rewards and frames with dm_control's"),
    "compile": ("benchmarks", "count an update's kernels on a GPU that is not here"),
    "offline_kit": ("benchmarks", "download the wheels for a machine without a network"),
    "device_check": ("benchmarks", "check and time everything on an accelerator"),
}
_USAGE = "usage: ifactor COMMAND [flags]\n\n" + "\n".join(
    f"  {name:<14}{summary}" for name, (_, summary) in _COMMANDS.items()
)


def _dispatch(argv: Argv) -> None:
    name, *flags = argv or ["--help"]
    if name in ("-h", "--help"):
        print(_USAGE)
    elif name in _COMMANDS:
        importlib.import_module(f"ifactor_jax.{_COMMANDS[name][0]}.{name}").main(flags)
    elif name in names("env") or any(x.startswith("--import") for x in flags):  # a registered env
        run_training(Parser(name, None), flags, name)
    else:
        raise InputError(f"Unknown command {name!r}.{suggest(name, _COMMANDS)}\n{_USAGE}")


def main() -> None:
    run_command(_dispatch, sys.argv[1:])


if __name__ == "__main__":
    main()
