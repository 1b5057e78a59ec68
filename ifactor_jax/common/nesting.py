"""A limit on nested tables and lists, past which later code could not walk them."""

from collections.abc import Mapping
from typing import Any

MAX_DEPTH = 32


def check_depth(value: Any, left: int = MAX_DEPTH) -> None:
    """Raises `RecursionError` past the limit, as a parser does past its own."""
    if isinstance(value, Mapping | list | tuple):
        if not left:
            raise RecursionError
        for entry in value.values() if isinstance(value, Mapping) else value:
            check_depth(entry, left - 1)
