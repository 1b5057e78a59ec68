"""The failures that commands report as a message instead of a traceback, and warnings."""

import difflib
import sys
from collections.abc import Iterable


class InputError(ValueError):
    """A setting, file or installation that the user must correct."""

    exit_status = 2


class RunError(RuntimeError):
    """A run that started and cannot go on."""

    exit_status = 1


class EnvFailure(RunError):
    """An environment or its worker failed. What the run has learned is sound, and can be saved."""


def warn(message: str) -> None:
    print(f"Warning: {message}", file=sys.stderr, flush=True)


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to `name`, or "" if none is near."""
    nearest = difflib.get_close_matches(name.lower(), list(known), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def missing_extra(feature: str, package: str, extra: str) -> InputError:
    return InputError(
        f"{feature} needs {package}. In the project's folder, put IFACTOR_EXTRAS={extra} before "
        f'./run, or run: pip install ".[{extra}]"'
    )
