"""Show what each block of a run's world model holds, on one page in RUN/analysis/."""

from pathlib import Path

from ifactor_jax.cli import (
    Argv,
    Parser,
    add_setting,
    add_task_flag,
    given_settings,
    run_command,
    share_the_gpu,
)
from ifactor_jax.config import AnalysisConfig, override, walk
from ifactor_jax.errors import InputError
from ifactor_jax.storage import RunFolder


def main(argv: Argv = None) -> None:
    parser = Parser("analyze", __doc__)
    parser.add_stored_run()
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
    share_the_gpu()  # the run may still be training on it
    folder = RunFolder(flags.logdir)
    config = folder.required_config()
    analysis = override(AnalysisConfig.of(config), given_settings(flags, AnalysisConfig()))
    if flags.data and config.suite != "offline":
        raise InputError(f"--data is for runs of experiments.offline, not {config.suite}.")
    if "episodes" in flags and config.suite == "offline":
        raise InputError("This run learned from a dataset, so it cannot play --episodes.")
    if not folder.has_checkpoint():
        raise folder.no_checkpoint()
    # Workers import this file too, and have no use for JAX.
    from ifactor_jax.analysis.run import write_analysis
    from ifactor_jax.analysis.saved_run import load_run
    from ifactor_jax.devices.compilation_cache import enable_compilation_cache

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
    run_command(main)
