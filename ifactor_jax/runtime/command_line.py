"""What the commands share: a flag for every setting, and errors as exit statuses."""

import argparse
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from ..errors import InputError, RunError, suggest
from ..settings import suites
from ..settings.fields import Setting, parse_all, show, walk
from ..settings.presets import preset
from ..settings.schema import PRESET_NAMES, Config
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

    def parse_study(
        self, argv: Sequence[str] | None, defaults: Any
    ) -> tuple[argparse.Namespace, dict[str, Any]]:
        """With a flag for each of a study's settings. Returns the flags, and the settings typed."""
        for item in walk(defaults):
            add_setting(self, item)
        flags = self.parse(argv)
        return flags, given_settings(flags, defaults)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}\nSee --help for the flags.")

    def add_settings(self, suite: str = "dmc") -> None:
        self.add_argument(
            "--preset",
            choices=("auto", *PRESET_NAMES),
            default="auto",
            help="auto: large on an accelerator, else small; a resumed run keeps its own",
        )
        group = self.add_argument_group("settings (defaults are those of --preset=small)")
        for item in walk(preset("small", {"suite": suite})):
            if item.name not in ("preset", "suite") and suites.uses(suite, item.name):
                add_setting(group, item)


def add_setting(parser: argparse._ActionsContainer, item: Setting) -> None:
    word = item.name.partition(".")[2]
    short = dict.fromkeys([f"--{word.replace('_', '-')}", f"--{word}"] if item.rule.short else [])
    bare: dict[str, Any] = {"nargs": "?", "const": "true"} if item.kind is bool else {}
    default = f" [{show(item.value)}]" if item.value != "" else ""
    parser.add_argument(
        *short,
        f"--{item.name}",
        dest=item.name,
        default=argparse.SUPPRESS,
        metavar="|".join(item.rule.choices) or "X",
        help=item.rule.help + default,
        **bare,
    )


def given_settings(flags: argparse.Namespace, schema: Any = None) -> dict[str, Any]:
    """The settings that were typed, other than the preset. They are training's, or `schema`'s."""
    schema = schema or Config()
    names = {item.name for item in walk(schema)} - {"preset"}
    return parse_all(schema, {name: v for name, v in vars(flags).items() if name in names})


def run_command(
    main: Callable[[Sequence[str] | None], None], argv: Sequence[str] | None = None
) -> int:
    """Runs a command and returns its exit status."""
    try:
        main(argv)
    except (InputError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_status
    except Interrupted as signal:
        print(f"Stopped by {signal} and saved. The same command resumes.", file=sys.stderr)
        return signal.exit_status
    except KeyboardInterrupt:
        print("Stopped without saving. Earlier checkpoints are intact.", file=sys.stderr)
        return 130
    return 0


def add_task_flag(parser: Parser) -> None:
    """For commands that open a run."""
    parser.add_argument(
        "--task",
        dest="named_task",
        metavar="MODULE:NAME",
        help="the run's Gymnasium environment, if it is code of your own",
    )
