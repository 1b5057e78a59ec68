"""The task of a run whose environment was given as a function.

Reports average the runs of one task. A lambda's or a closure's name says nothing of its
environment, so its label also has a digest of its code and of the values that it reads.
"""

import functools
import inspect
import re
import zlib
from collections.abc import Mapping
from types import CodeType
from typing import Any


def label_of(make_env: Any) -> str:
    """It is the same in every process."""
    if isinstance(make_env, functools.partial):
        values = [*make_env.args, *sorted(make_env.keywords.items())]
        return f"{label_of(make_env.func)}-{_digest(values)}"
    name = getattr(make_env, "__name__", type(make_env).__name__)
    if not inspect.isfunction(make_env) or "<" not in make_env.__qualname__:
        return name
    code, outside = make_env.__code__, inspect.getclosurevars(make_env)
    values = [
        *(make_env.__defaults__ or ()),
        *outside.nonlocals.values(),
        *outside.globals.values(),
    ]
    read = [_read_by(code, value) for value in values]
    return f"{name.strip('<>')}-{_digest([code.co_code, code.co_names, code.co_consts, read])}"


def _read_by(code: CodeType, value: Any, depth: int = 3) -> Any:
    """Only what the code names of a table of settings, which may also hold the run's seed."""
    if hasattr(value, "__name__"):
        return value.__name__
    if isinstance(value, Mapping):
        return [x for key, x in value.items() if key in (*code.co_consts, *code.co_names)] or value
    named = [getattr(value, name) for name in code.co_names if depth and hasattr(value, name)]
    return [_read_by(code, x, depth - 1) for x in named] or value


def _digest(values: list[Any]) -> str:
    text = re.sub(r" at 0x[0-9a-f]+", "", repr(values))
    return f"{zlib.crc32(text.encode(errors='replace')):08x}"
