"""What one run of a compiled GPU program launches, read from its optimised HLO."""

import collections
import re
from typing import NamedTuple

from ifactor_jax.method import STEPS

_COMPUTATION = re.compile(r"^(ENTRY )?%(\S+) \(.*\{\n((?:  .*\n)*)", re.MULTILINE)
_OPERATION = re.compile(r" = .*?[\]})] ([a-z][\w-]*)\(")
_TRIPS = re.compile(r'"known_trip_count":\{"n":"(\d+)"')
_NAME = re.compile(r"^ +(?:ROOT )?%(\S+) = ")
_SCOPE = re.compile(r'op_name="([^"]*)"')

# These only name or regroup arrays, or wait for an operation that has been counted.
_FREE = re.compile(
    r"parameter|constant|tuple|get-tuple-element|bitcast|opt-barrier|after-all|add-dependency|"
    r".*-done|async-update"
)
_HOST_OPERATIONS = ("infeed", "outfeed", "send", "recv")
_HOST_MARKS = re.compile(r'custom_call_target="[^"]*(callback|Host)|S\(5\)')  # memory space 5

# The named scopes of the train step. Where one lies in another, the inner one counts.
_PARTS = ("sample", *STEPS)


class Operation(NamedTuple):
    """One line of HLO."""

    kind: str  # such as "fusion" or "while"
    scope: str  # the names of JAX's transformations and scopes around it


class Launch(NamedTuple):
    """A kernel, a library call or a copy, or a decision for which the host reads a flag back."""

    kind: str  # "kernel", "host_transfer" or "decision"
    scope: str


def part_of(scope: str) -> str:
    """The part of the train step that a scope lies in."""
    parts = [name for name in re.split(r"[/()]", scope) if name in _PARTS] or ["other"]
    return parts[-1]


def operations(hlo: str) -> dict[str, Operation]:
    """By the names under which a profile records them."""
    return {
        _first(_NAME, line): Operation(_first(_OPERATION, line), _first(_SCOPE, line))
        for line in hlo.splitlines()
    }


def launches(hlo: str) -> collections.Counter[Launch]:
    """How often each is made. The costliest branch counts, and a loop of unknown length once."""
    found = _COMPUTATION.findall(hlo)
    bodies = {name: body.splitlines() for _, name, body in found}

    def count(name: str) -> collections.Counter[Launch]:
        total: collections.Counter[Launch] = collections.Counter()
        for line in bodies[name]:
            total.update(of_line(line))
        return total

    def of_line(line: str) -> dict[Launch, int]:
        operation, scope = _first(_OPERATION, line), _first(_SCOPE, line)
        decision = collections.Counter([Launch("decision", scope)])
        if _FREE.fullmatch(operation):
            return {}
        if operation == "while":
            body = count(*_called("body", line))
            if trips := _first(_TRIPS, line):
                return {launch: int(trips) * times for launch, times in body.items()}
            return body + count(*_called("condition", line)) + decision
        if operation == "conditional":
            branches = _called("branch_computations|true_computation|false_computation", line)
            return max(map(count, branches), key=collections.Counter.total) + decision
        if operation == "call":
            return count(*_called("to_apply", line))
        to_host = operation in _HOST_OPERATIONS or _HOST_MARKS.search(line)
        return {Launch("host_transfer" if to_host else "kernel", scope): 1}

    return count(next(name for is_entry, name, _ in found if is_entry))


def _first(pattern: re.Pattern[str], line: str) -> str:
    return match[1] if (match := pattern.search(line)) else ""


def _called(attribute: str, line: str) -> list[str]:
    values = re.findall(rf"\b(?:{attribute})=(\{{[^}}]*\}}|%[\w.-]+)", line)
    return re.findall(r"%([\w.-]+)", " ".join(values))
