"""Documented, checked fields for frozen dataclasses, and access to them by dotted name."""

import ast
import contextlib
import dataclasses
import json
import math
import operator
import os
import re
import reprlib
import typing
from collections.abc import Collection, Iterator, Mapping
from typing import Any, TypeVar

from ..common.nesting import check_depth
from ..errors import InputError, suggest

T = TypeVar("T")
Settings = Mapping[str, Any]  # by dotted name

MAX_SIZE = 2**20  # of a layer, a batch or any other axis of an array
SIZE: Mapping[str, Any] = {"ge": 1, "le": MAX_SIZE, "architecture": True}  # the rule of a layer's
_MAX_ENTRIES = 256  # of a list
_MAX_TABLE = 2**20  # characters of keyword arguments
_BRIEF = reprlib.Repr()
_BRIEF.maxstring = 80


@dataclasses.dataclass(frozen=True)
class Rule:
    """The facts about a setting, or about a whole section. Limits apply to each entry of a list."""

    help: str
    ge: float | None = None
    gt: float | None = None
    le: float | None = None
    lt: float | None = None
    choices: Collection[str] = ()
    entries: int | None = None  # the length of a list; None for any but zero
    only: str | None = None  # the suites that use it, separated by spaces; None for all
    unless: str = ""  # the suites that do not use it
    architecture: bool = False  # it decides what the weights mean, so a warm start must match it
    may_change: bool = False  # a resumed run may give it another value
    constant: bool = False  # part of the recipe: it has no flag, and only a file can change it
    short: bool = False  # it also has a flag without its section's name
    table: bool = False  # it holds keyword arguments, as JSON text
    path: bool = False  # it names a file or a folder


def setting(default: T, help: str, **rule: Any) -> T:
    """A dataclass field that carries its `Rule`."""
    return dataclasses.field(default=default, metadata={"rule": Rule(help, **rule)})


def constant(default: T, help: str, **rule: Any) -> T:
    """A `setting` without a flag. A run stores it, and so keeps its own."""
    return setting(default, help, constant=True, **rule)


class Setting(typing.NamedTuple):
    """One setting of a config, with its value."""

    name: str  # dotted
    value: Any
    kind: Any  # its annotation
    rule: Rule
    sections: tuple[Rule, ...] = ()  # the rules of the sections that hold it

    def applies_to(self, suite: str) -> bool:
        """Whether that suite has a flag for it."""
        return not self.rule.constant and all(
            suite not in rule.unless.split() and (rule.only is None or suite in rule.only.split())
            for rule in (self.rule, *self.sections)
        )


def walk(config: Any, prefix: str = "", sections: tuple[Rule, ...] = ()) -> Iterator[Setting]:
    """Every setting of a nested dataclass."""
    for field in dataclasses.fields(config):
        value, rule = getattr(config, field.name), field.metadata["rule"]
        if dataclasses.is_dataclass(value):
            yield from walk(value, f"{prefix}{field.name}.", (*sections, rule))
        else:
            yield Setting(prefix + field.name, value, field.type, rule, sections)


def values_of(config: Any) -> dict[str, Any]:
    """Every setting's value, by dotted name."""
    return {item.name: item.value for item in walk(config)}


def check(config: Any) -> None:
    """Refuses a config with a value outside its setting's limits."""
    parse_all(config, values_of(config))


def differences(old: Any, new: Any) -> list[tuple[Setting, Setting]]:
    """The settings whose values differ between two configs, as (old, new) pairs."""
    return [(a, b) for a, b in zip(walk(old), walk(new), strict=True) if a.value != b.value]


def flatten(config: Any, values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested tables as one table with dotted names, down to the settings of `config`."""
    known, flat = values_of(config), dict[str, Any]()
    for key, value in values.items():
        name = f"{prefix}{key}"
        nested = isinstance(value, Mapping) and any(x.startswith(f"{name}.") for x in known)
        flat |= flatten(config, value, f"{name}.") if nested else {name: value}
    return flat


def override(config: T, values: Mapping[str, Any]) -> T:
    """`config` with the settings named in `values`, which may be text as typed in a flag."""
    return _replace(config, parse_all(config, values), "")


def parse_all(config: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    """`values` as the types of the settings they name, each within its limits."""
    known = {item.name: item for item in walk(config)}
    for name in values:
        if name not in known:
            raise InputError(f"There is no setting {name!r}.{suggest(name, known)}")
    return {name: parse(known[name], value) for name, value in values.items()}


def parse(item: Setting, value: Any) -> Any:
    """`value` as the type of that setting, if it is within its limits."""
    if item.rule.table:
        return _parse_table(item.name, value)
    if item.rule.path and isinstance(value, os.PathLike):
        return os.fspath(value)
    if typing.get_origin(item.kind) is not tuple:
        return _parse_one(item, item.kind, value)
    entries = split_list(value) if isinstance(value, str) else value
    count, kind = item.rule.entries, typing.get_args(item.kind)[0]
    if kind is str and isinstance(entries, list | tuple) and list(entries) in ([], ["none"]):
        return ()
    if not isinstance(entries, list | tuple) or not entries or count not in (None, len(entries)):
        wanted = "names" if kind is str else f"{count or 'one or more'} numbers"
        raise InputError(f"{item.name} needs a list of {wanted}: {value!r}")
    if len(entries) > _MAX_ENTRIES:
        raise InputError(
            f"{item.name} has {len(entries):,} entries, and the limit is {_MAX_ENTRIES}."
        )
    return tuple(_parse_one(item, kind, entry) for entry in entries)


def split_list(text: str) -> list[str]:
    """The entries of a list as it is typed in a flag."""
    return text.strip("[]() ").replace(",", " ").split()


def show(value: Any) -> str:
    """A value as it is typed in a flag."""
    if isinstance(value, tuple):
        return ",".join(map(show, value)) or "none"
    if isinstance(value, float):
        return f"{value:g}"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _parse_table(name: str, value: Any) -> str:
    """From a mapping, JSON, or `a=1,b=text`. Equal tables give equal text."""
    if isinstance(value, str) and len(value) > _MAX_TABLE:
        raise InputError(f"{name} is over {_MAX_TABLE:,} characters long. Pass a file's name.")
    try:
        table = value
        if isinstance(value, str) and value.lstrip().startswith("{"):
            table = _literal(value)
        elif isinstance(value, str):
            entries = re.split(r"(?:,\s*|\s+)(?=\w+\s*=)", value.strip().removesuffix(","))
            pairs = [x.split("=", 1) for x in entries if x.strip()]
            table = {key.strip(): _literal(text) for key, text in pairs}
        check_depth(table)
        return json.dumps({**table}, sort_keys=True) if table else ""
    except (RecursionError, MemoryError):
        raise InputError(f"{name} is nested too deeply.") from None
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a=1,b=text or a JSON object, not {value!r}.") from None


def _literal(text: str) -> Any:
    """A value in JSON's or Python's notation, or else the text itself."""
    if text.strip().lower() in ("true", "false"):
        return text.strip().lower() == "true"
    for read in (json.loads, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError):
            return read(text.strip())
    return text.strip()


def _parse_one(item: Setting, kind: type, value: Any) -> Any:
    rule = item.rule

    def refuse(need: str) -> InputError:
        return InputError(f"{item.name} must be {need}, not {_BRIEF.repr(value)}.")

    if kind is str:
        if not isinstance(value, str) or (rule.choices and value not in rule.choices):
            raise refuse("one of " + ", ".join(rule.choices) if rule.choices else "text")
        return value
    if kind is bool:
        if str(value).lower() not in ("true", "false"):
            raise refuse("true or false")
        return str(value).lower() == "true"
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number) or (kind is int and not number.is_integer()):
        raise refuse("a whole number" if kind is int else "a finite number")
    for limit, holds, words in (
        (rule.ge, operator.ge, "at least"),
        (rule.gt, operator.gt, "above"),
        (rule.le, operator.le, "at most"),
        (rule.lt, operator.lt, "below"),
    ):
        if limit is not None and not holds(number, limit):
            raise refuse(f"{words} {limit}")
    return value if type(value) is kind else kind(number)


def _replace(config: Any, values: Mapping[str, Any], prefix: str) -> Any:
    changes = {}
    for field in dataclasses.fields(config):
        value, name = getattr(config, field.name), prefix + field.name
        if dataclasses.is_dataclass(value):
            changes[field.name] = _replace(value, values, name + ".")
        elif name in values:
            changes[field.name] = values[name]
    return dataclasses.replace(config, **changes)
