"""Learn a world model from an offline dataset, analyze it, and export each block's latents."""

from pathlib import Path

from ifactor_jax.cli import (
    Argv,
    Parser,
    add_run_flags,
    add_setting,
    file_and_flags,
    given_settings,
    keep_freed_memory,
    run_command,
)
from ifactor_jax.common.files import check_writable
from ifactor_jax.config import AnalysisConfig, Config, override, walk
from ifactor_jax.errors import InputError
from ifactor_jax.launch.configure import configure, in_default_folders
from ifactor_jax.storage import RunFolder


def main(argv: Argv = None) -> None:
    parser = Parser("offline", __doc__)
    add_run_flags(parser, "runs/offline/DATA/PRESET-seedN")
    for item in walk(AnalysisConfig()):
        if item.name in ("frames", "probe_steps"):
            add_setting(parser, item)
    parser.add_argument("--check", action="store_true", help="say how the data are read, and stop")
    parser.add_settings("offline")
    flags = parser.parse(argv)
    given, named = file_and_flags(flags), [RunFolder(flags.logdir)] if flags.logdir else []
    config = configure(given, "offline", named)
    analysis = override(AnalysisConfig.of(config), given_settings(flags, AnalysisConfig()))
    if not config.offline.data:
        raise InputError("Name the episodes, such as --data=episodes.npz.")
    data = Path(config.offline.data)
    if flags.check:
        from ifactor_jax.data.check import describe
        from ifactor_jax.launch.offline_data import chosen_keys

        print(describe(data, chosen_keys(config), config.env.image_size, config.offline.max_gib))
        return
    run = data.parent if data.name == "replay" else data
    name = f"{run.parent.name}-{run.name}" if RunFolder(run).config.exists() else data.stem

    def usual_folder(config: Config) -> list[RunFolder]:
        return [RunFolder(Path("runs", "offline", name, config.run_name))]

    config, (folder,) = (
        (config, named) if named else in_default_folders(given, "offline", usual_folder)
    )
    folder.check_resumable(config)

    from ifactor_jax.analysis.run import export_latents, write_analysis
    from ifactor_jax.analysis.saved_run import with_data
    from ifactor_jax.launch.forecasts import fit_on_dataset
    from ifactor_jax.launch.offline import train_offline, with_usual_budget
    from ifactor_jax.launch.offline_data import load_data
    from ifactor_jax.loggers import check_logger

    check_logger(config)
    check_writable(folder.path)
    episodes = load_data(config, folder)
    if "offline.updates" not in given:
        config = with_usual_budget(config, episodes, folder)
    keep_freed_memory()
    with folder.claim():
        train_offline(config, episodes, folder)
        fit_on_dataset(config, episodes.record.spec(config), folder, episodes.training)
        saved = with_data(config, folder, episodes)
        export_latents(saved, episodes, folder)
        write_analysis(saved, analysis, folder)


if __name__ == "__main__":
    run_command(main)
