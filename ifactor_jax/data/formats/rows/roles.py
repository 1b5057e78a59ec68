"""What the name of a column says about it."""

import re
from collections.abc import Collection, Iterable

_NUMBERED = r"_?(index|idx|id|ids|number|num|no|nr)"
_RUN = r"ep|eps|traj|run|trial|rollout|demo|session|experiment|env|environment|worker|robot|seed"
_SOURCE = r"batch|sequence|agent|device|machine|unit|vehicle|subject|stream|test|log|file"
_CLOCKED = r"sim|simulation|wall|episode|ep|env|run|global|total|elapsed"
_UNIT = r"(_(s|secs?|seconds|ms|us|ns|min|h|utc|local))?"
_ACTION = re.compile(r"(action|act)s?([\W_\d].*)?")
_PATTERNS = {  # of a name in lower case, without its unit, and with _ between its words
    "reward": r"(next_)?rewards?",
    "terminal": r"(next_|is_)?(terminals?|terminated|terminations?)",
    "time_limit": r"(next_|is_|time_limit_)?(truncated|truncations?|time_?outs?)",
    "done": r"(next_|is_)?dones?",
    "last": r"is_last|episode_ends?",
    "first": r"is_first|episode_starts?",
    "next": r"next_.*|(action|act)s?(_.*)?_next",
    "episode": r"(episode|trajectory)(_(index|id|number))?",
    "time": rf"(time|time_?stamp|date_?time|date){_UNIT}",
    "step": rf"(step|time_?steps?)({_NUMBERED})?|(frame|sample){_NUMBERED}",
    "run": rf"({_RUN}|episode|trajectory)({_NUMBERED})?|({_SOURCE}){_NUMBERED}",
    "row": rf"|index|idx|unnamed_\d+|index_level_\d+|row({_NUMBERED})?",
    "id": r"(.*_)?(id|uuid)",
    "other": r"task_index|discounts?|(episode|total|cumulative)_(reward|return)|returns?_to_go"
    r"|episode_length|(.*_)?(nsecs?|nanosec)",
    "sensor": r".*_(left|remaining|to|until)(_.*)?",  # a countdown is part of the state
    "maybe_time": rf"[tk]{_UNIT}|ts|frame|sample|ticks?|iter(ation)?|counter|secs?|seconds|ms"
    r"|millis|micros|minutes?|hours?|days?|epoch|(.*_)?seq|.*stamp(_.*)?"
    rf"|(({_CLOCKED})_)?(time|clock|elapsed|steps?){_UNIT}",
    "timer": r"(.*_)?(time|clock|elapsed|steps?)(_.*)?",  # may time a phase of the system
}
FLAG_ROLES = ("terminal", "time_limit", "done", "last", "first")


def role_of(name: str) -> str:
    """One of those above, or "action"."""
    plain = "_".join(_words(re.sub(r"[(\[].*", "", _with_next(name))))
    role = next((role for role, x in _PATTERNS.items() if re.fullmatch(x, plain)), "sensor")
    return "action" if role != "next" and _ACTION.fullmatch(name.lower()) else role


def is_clock(name: str) -> bool:
    """Whether its last part leaves no doubt of that."""
    return role_of(re.split(r"[./]", name)[-1]) in ("time", "step")


def successors(names: Collection[str]) -> dict[str, str]:
    """For each column that has one, the column of its next value, such as next_x or x(t+1)."""
    words = {name: _words(_with_next(name)) for name in names}
    stems = {k: tuple(x for x in own if x not in ("next", "t", "k")) for k, own in words.items()}
    later = {stems[name]: name for name in names if "next" in words[name] and stems[name]}
    return {x: later[stems[x]] for x in names if "next" not in words[x] and stems[x] in later}


def by_number(names: Iterable[str]) -> tuple[str, ...]:
    """Names that differ in one number alone are put in its order."""
    parts = {name: re.split(r"(\d+)", name) for name in names}
    if len({tuple(x[::2]) for x in parts.values()}) > 1:
        return tuple(parts)
    return tuple(sorted(parts, key=lambda name: list(map(int, parts[name][1::2]))))


def _with_next(name: str) -> str:
    return re.sub(r"[\W_]*(?<![a-z])[tk] ?(\+ ?|p)1[)\]]?|(?<=\w)'", "_next", name)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
