"""Other agents' published returns, to draw beside ours."""

import csv
import math
from pathlib import Path

from ..errors import InputError

# Means over seeds, from pixels and without distractors. docs/comparing.md names their sources.
SHIPPED = Path(__file__).with_name("published_returns.csv")

Published = dict[str, dict[str, dict[int, float]]]  # by task, then agent, then env steps

_COLUMNS = ("task", "agent", "env_steps", "mean_return")


def read_published(path: Path) -> Published:
    """From a CSV file with the columns task, agent, env_steps and mean_return."""
    published: Published = {}
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = csv.DictReader(file, restval="", skipinitialspace=True)
            if not set(_COLUMNS) <= set(rows.fieldnames or ()):
                raise InputError(f"The first line of {path} must be {','.join(_COLUMNS)}.")
            for row in rows:
                task, agent, steps, score = (row[name].strip() for name in _COLUMNS)
                if any((task, agent, steps, score)):
                    point = _point(steps, score, f"{path}, line {rows.line_num}", None in row)
                    published.setdefault(task, {}).setdefault(agent, {}).update([point])
    except (OSError, UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"Cannot read {path} as UTF-8 CSV: {error}") from error
    return published


def _point(steps: str, score: str, place: str, too_long: bool) -> tuple[int, float]:
    try:
        if too_long or not float(steps).is_integer() or not math.isfinite(float(score)):
            raise ValueError
    except ValueError:
        raise InputError(f"{place} needs four cells, of which the last two are numbers.") from None
    return int(float(steps)), float(score)
