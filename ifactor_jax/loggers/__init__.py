"""Experiment trackers, which get every row of metrics.jsonl. One file for each."""

from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Protocol

from ..common.imports import optional

Row = Mapping[str, float]
Callback = Callable[[Row], object]


class Logger(Protocol):
    """Made from a run's `Config` and its folder's path. A resumed run continues its record."""

    def __call__(self, row: Row) -> None: ...

    def close(self) -> None: ...


def client(name: str) -> ModuleType:
    """The tracker's own library, which is the extra of the same name."""
    return optional(name, f"--logger={name}", name)
