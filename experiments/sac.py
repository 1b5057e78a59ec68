"""Train SAC on frozen blocks of a finished run's world model, or on a task's true states."""

import argparse
from pathlib import Path
from typing import Any

from ifactor_jax.cli import (
    Argv,
    Parser,
    file_and_flags,
    given_settings,
    run_command,
    train_and_tell,
)
from ifactor_jax.config import Config, walk
from ifactor_jax.errors import InputError
from ifactor_jax.launch.configure import configure, in_default_folders
from ifactor_jax.storage import RunFolder


def main(argv: Argv = None) -> None:
    config, folder, task = plan(argv)
    from ifactor_jax.envs.sources import environment  # it imports JAX, which --help does not need

    train_and_tell(environment(config, task=task), config, {config.seed: folder})


def plan(argv: Argv) -> tuple[Config, RunFolder, str | None]:
    """The settings, SAC's own run folder, and a frozen Gymnasium run's task if it was named."""
    parser = Parser("sac", __doc__)
    parser.add_stored_run("the run whose model is frozen", required=False)
    parser.add_argument(
        "--out",
        metavar="DIR",
        help="SAC's own run folder; the same command resumes it [RUN/sac_blocks_1_2-seedN]",
    )
    parser.add_settings("sac")
    flags = parser.parse(argv)
    is_gym = flags.logdir and RunFolder(flags.logdir).required_config().suite == "gym"
    task = vars(flags).pop("task", None) if is_gym else None
    if bool(flags.logdir) == ("task" in flags):
        raise InputError("Give --logdir=RUN for its blocks, or else --task=NAME for true states.")
    if "sac.blocks" in flags and not flags.logdir:
        raise InputError("--blocks needs the --logdir of a run that has them.")
    given = (_frozen_settings(flags) if flags.logdir else {}) | file_and_flags(flags)
    if flags.out:
        return configure(given, "sac", [folder := RunFolder(flags.out)]), folder, task

    def usual_folder(config: Config) -> list[RunFolder]:
        parent = Path(flags.logdir or Path("runs", config.task))
        return [RunFolder(parent / f"{config.method}-seed{config.seed}")]

    config, (folder,) = in_default_folders(given, "sac", usual_folder)
    return config, folder, task


def _frozen_settings(flags: argparse.Namespace) -> dict[str, Any]:
    """The frozen run's preset, and the settings that describe it and its environment."""
    folder = RunFolder(flags.logdir)
    frozen = folder.required_config()
    if frozen.suite in ("offline", "sac") or folder.stored_spec().discrete:
        raise InputError(
            f"SAC needs a run with an environment and continuous actions: {folder.path}"
        )
    if (result := folder.stored_result()) is None:
        raise InputError(f"{folder.path} has not finished training, so its model cannot be frozen.")
    blocks = given_settings(flags).get("sac.blocks", (1, 2) if frozen.agent == "ifactor" else (1,))
    if max(blocks) > frozen.blocks or len(set(blocks)) < len(blocks):
        raise InputError(f"--blocks needs different blocks from 1 to {frozen.blocks}: {blocks}")
    if "env.repeat" in flags:
        raise InputError(f"The frozen model knows only its own env.repeat, {frozen.env.repeat}.")
    return {item.name: item.value for item in walk(frozen.env, "env.")} | {
        "preset": frozen.preset,
        "task": frozen.task,
        "env.backend": "dm_control",  # the frozen model runs in the workers
        "sac.run": str(folder.path),
        "sac.blocks": blocks,
        "sac.updates": result["updates"],
    }


if __name__ == "__main__":
    run_command(main)
