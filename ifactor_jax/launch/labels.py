"""The name of a task that was given as a function or an object. Reports group runs by it."""

import collections
import dataclasses
import functools
import inspect
import re
import types
import zlib
from typing import Any

_MAX_VALUES = 10_000  # a closure may hold itself, or a whole simulator


def label_of(make_env: Any) -> str:
    """Its name. Where that does not say which environment it is, a checksum of what it holds."""
    named = make_env.func if isinstance(make_env, functools.partial) else make_env
    name = getattr(named, "__name__", type(named).__name__).strip("<>")
    if not (queue := collections.deque(_contents(make_env))):
        return name
    words: list[str] = []
    while queue and len(words) < _MAX_VALUES:
        contents = _contents(value := queue.popleft())
        words.append(_word(value, is_leaf=not contents))
        queue.extend(contents)
    return f"{name}-{zlib.crc32(ascii(words).encode()):08x}"


def _contents(value: Any) -> list[Any]:
    """What makes it the one it is, beyond its name."""
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, types.FunctionType) and "<" in value.__qualname__:
        captured = inspect.getclosurevars(value)
        defaults = (value.__defaults__, value.__kwdefaults__)
        return [value.__code__, defaults, captured.nonlocals, captured.globals]
    if isinstance(value, types.CodeType):
        return [value.co_names, value.co_consts]
    if isinstance(value, types.MethodType):
        return [value.__self__]
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, dict):
        return sorted(value.items(), key=lambda item: str(item[0]))
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, type | types.FunctionType | types.ModuleType):
        return []
    if dataclasses.is_dataclass(value):
        return [getattr(value, x.name, None) for x in dataclasses.fields(value)]
    return _contents(getattr(value, "__dict__", {}))


def _word(value: Any, is_leaf: bool) -> str:
    """The same text in every process, so it holds no address."""
    if hasattr(value, "__name__") or not is_leaf:
        return str(getattr(value, "__name__", type(value).__name__))
    return re.sub(r" at 0x\w+", "", repr(value))
