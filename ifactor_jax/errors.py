"""The failures that commands report as a message instead of a traceback."""

import difflib
import importlib
import signal
from collections.abc import Iterable
from types import ModuleType


class InputError(ValueError):
    """A setting, file or installation that the user must correct."""

    exit_status = 2


class ContractError(InputError):
    """A user's environment gave what its interface does not allow."""


class RunError(RuntimeError):
    """A run that started and cannot go on."""

    exit_status = 1


class EnvFailure(RunError):
    """An environment or its worker failed. What the run has learned is sound, and can be saved."""


class Interrupted(Exception):
    """A signal stopped a run, which has been saved."""

    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.exit_status = 128 + number


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to `name`, or "" if none is near."""
    nearest = difflib.get_close_matches(name.lower(), list(known), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def missing_extra(feature: str, package: str, extra: str) -> InputError:
    """The error for a `feature` whose optional `package` is not installed."""
    return InputError(
        f"{feature} needs {package}. In the project's folder, put IFACTOR_EXTRAS={extra} before "
        f'./run, or run: pip install ".[{extra}]"'
    )


def optional(module: str, feature: str, extra: str) -> ModuleType:
    """A library that `feature` needs, and that `extra` installs."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise missing_extra(feature, module.partition(".")[0], extra) from None
