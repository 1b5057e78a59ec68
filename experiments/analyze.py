"""Show what each block of a run's world model holds, on one page in RUN/analysis/."""

import sys
from collections.abc import Sequence
from pathlib import Path

from ifactor_jax.errors import InputError
from ifactor_jax.runtime.command_line import (
    Parser,
    add_setting,
    add_task_flag,
    given_settings,
    run_command,
)
from ifactor_jax.runtime.run_folder import RunFolder
from ifactor_jax.settings.fields import override, walk
from ifactor_jax.settings.studies import AnalysisConfig


def main(argv: Sequence[str] | None = None) -> None:
    parser = Parser("analyze", __doc__)
    parser.add_argument("--logdir", required=True, metavar="RUN", help="the run folder")
    parser.add_argument(
        "--data",
        type=Path,
        metavar="PATH",
        help="where the episodes of experiments.offline are now, if they have moved",
    )
    add_task_flag(parser)
    for item in walk(AnalysisConfig()):
        add_setting(parser, item)
    flags = parser.parse(argv)
    folder = RunFolder(flags.logdir)
    config = folder.required_config()
    analysis = override(AnalysisConfig.of(config), given_settings(flags, AnalysisConfig()))
    if flags.data and config.suite != "offline":
        raise InputError(f"--data is for runs of experiments.offline, not {config.suite}.")
    if "episodes" in flags and config.suite == "offline":
        raise InputError("This run learned from recordings, so it cannot play --episodes.")
    if not folder.has_checkpoint():
        raise folder.no_checkpoint()
    # Workers import this file too, and have no use for JAX.
    from ifactor_jax.runtime.inspection import write_analysis
    from ifactor_jax.runtime.placement import enable_compilation_cache
    from ifactor_jax.runtime.saved_run import load_run

    enable_compilation_cache()
    run = load_run(
        folder.path,
        episodes=analysis.episodes,
        seed=analysis.seed,
        data=flags.data,
        make_env=flags.named_task,
    )
    write_analysis(run, analysis, folder)


if __name__ == "__main__":
    sys.exit(run_command(main))
