"""A result.json is written once. One that gives way to another moves to `earlier/N/` beside it."""

import itertools
import json
from pathlib import Path
from typing import Any

from ..common.files import read_mapping, write_json, writing
from ..errors import InputError


def keep_earlier(result: Path, *others: Path) -> None:
    """Moves a result, if there is one, and the files that belong to it."""
    if not result.exists():
        return
    places = (result.parent / "earlier" / str(number) for number in itertools.count(1))
    place = next(x for x in places if not x.exists())
    with writing(place):
        place.mkdir(parents=True)
        for path in (result, *others):
            path.rename(place / path.name)


def write_result(folder: Path, result: dict[str, Any]) -> None:
    """For a folder that holds one result and its figures. Write those afterwards."""
    if _holds(path := folder / "result.json", result):
        return
    with writing(folder):
        folder.mkdir(exist_ok=True)
        keep_earlier(path, *(x for x in folder.iterdir() if x.is_file() and x != path))
    write_json(path, result)


def _holds(path: Path, result: dict[str, Any]) -> bool:
    try:
        return json.dumps(read_mapping(path)) == json.dumps(result)
    except InputError:  # it is missing or damaged
        return False
