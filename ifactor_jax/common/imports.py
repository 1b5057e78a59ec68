"""Importing what may not be there: an optional library."""

import importlib
from types import ModuleType

from ..errors import missing_extra


def optional(module: str, feature: str, extra: str) -> ModuleType:
    """A library that `feature` needs, and that `extra` installs."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise missing_extra(feature, module.partition(".")[0], extra) from None
