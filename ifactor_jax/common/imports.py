"""Importing what may not be there: an optional library, or a module that the user has named."""

import importlib
import sys
from pathlib import Path
from types import ModuleType

from ..errors import InputError, missing_extra


def optional(module: str, feature: str, extra: str) -> ModuleType:
    """A library that `feature` needs, and that `extra` installs."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise missing_extra(feature, module.partition(".")[0], extra) from None


def module_of(task: str) -> ModuleType:
    """The module of a task MODULE:NAME."""
    if (here := str(Path.cwd())) not in sys.path:  # the installed command does not look there
        sys.path.append(here)
    try:
        return importlib.import_module(task.rpartition(":")[0])
    except ImportError as error:
        raise InputError(f"Cannot make {task}: {error}") from error
