"""What the commands share: a flag for every setting, and errors as exit statuses."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from ..errors import InputError, RunError, suggest
from ..settings.fields import parse_all, show, walk
from ..settings.presets import preset
from ..settings.schema import PRESET_NAMES, Config
from .config_files import read_settings
from .run_folder import RunFolder
from .signals import Interrupted


class Parser(argparse.ArgumentParser):
    """Reports bad flags as `InputError`, without the long usage text."""

    def __init__(self, command: str, description: str | None) -> None:
        super().__init__(command, "%(prog)s [flags]", description, allow_abbrev=False)

    def parse(self, argv: Sequence[str] | None) -> argparse.Namespace:
        flags, unknown = self.parse_known_args(argv)
        if unknown:
            name = unknown[0].partition("=")[0]
            self.error(f"Unknown argument {name}.{suggest(name, self._option_string_actions)}")
        return flags

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}\nSee --help for the flags.")

    def add_settings(self, leave_out: Sequence[str] = ("preset",)) -> None:
        group = self.add_argument_group("settings (defaults are those of --preset=small)")
        for item in walk(Config()):
            if item.name not in leave_out:
                default = f" [{show(item.value)}]" if item.value != "" else ""
                group.add_argument(
                    f"--{item.name}",
                    default=argparse.SUPPRESS,
                    metavar="|".join(item.rule.choices) or "X",
                    help=item.rule.help + default,
                )


def given_settings(flags: argparse.Namespace) -> dict[str, Any]:
    """The settings that were typed, other than the preset."""
    names = {item.name for item in walk(Config())} - {"preset"}
    return parse_all(Config(), {name: v for name, v in vars(flags).items() if name in names})


def parse_training(parser: Parser, argv: Sequence[str] | None) -> tuple[Config, RunFolder]:
    """Flags override the config file, which overrides the run in --logdir or else the preset."""
    parser.add_argument(
        "--preset",
        choices=("auto", *PRESET_NAMES),
        default="auto",
        help="auto: the stored one on a resume, large on an accelerator, else small",
    )
    parser.add_argument(
        "--logdir",
        metavar="DIR",
        help="the run folder; the same command resumes it [runs/TASK/PRESET-seedN]",
    )
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="settings from TOML, or a run's config.json"
    )
    parser.add_settings()
    flags = parser.parse(argv)
    given = (read_settings(flags.config) if flags.config else {}) | given_settings(flags)
    if flags.preset != "auto":
        given["preset"] = flags.preset
    if flags.logdir:
        folder = RunFolder(flags.logdir)
    else:
        name = given.get("preset") or default_preset()
        folder = RunFolder(
            Path("runs", given.get("task", ""), f"{name}-seed{given.get('seed', 0)}")
        )
    # Only a folder that the user names lends its settings: a trial in the default one must not
    # change what a later, plainer command means.
    stored = folder.stored_settings() if flags.logdir else {}
    name = given.get("preset") or stored.get("preset") or default_preset()
    config = preset(name, (stored if stored.get("preset") == name else {}) | given)
    if not config.task:
        raise InputError("Name a task, such as --task=cheetah_run.")
    return config, folder


def run_command(
    main: Callable[[Sequence[str] | None], None], argv: Sequence[str] | None = None
) -> int:
    """Runs a command and returns its exit status."""
    try:
        main(argv)
    except (InputError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except Interrupted as signal:
        print(f"Stopped by {signal} and saved. The same command resumes.", file=sys.stderr)
        return signal.exit_status
    except KeyboardInterrupt:
        print("Stopped without saving. Earlier checkpoints are intact.", file=sys.stderr)
        return 130
    return 0


def default_preset() -> str:
    from .placement import on_cpu  # JAX is slow to import, and --help has no need of it

    return "small" if on_cpu() else "large"
