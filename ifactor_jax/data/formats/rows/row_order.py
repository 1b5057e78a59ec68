"""The order in time of a table's rows, from its ids and its clocks."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ....common.files import natural_order
from .clocks import Clock, has_direction, is_coarse


class Order(NamedTuple):
    """Each group's rows in turn, the oldest first."""

    rows: np.ndarray
    group: np.ndarray  # [N]: of each row of the file
    note: str = ""  # how the clock has changed the file's order, if it has


def groups_of(ids: Sequence[np.ndarray], count: int, has_clock: bool) -> np.ndarray:
    """[N]: a number for each combination of ids, in the order of their values.

    An id that comes back goes on with its episode if a clock can confirm it, or if rows alternate.
    """
    group = np.zeros(count, int)
    for column in ids:
        values, own = np.unique(column, return_inverse=True)
        if values.dtype.kind == "U":
            own = np.argsort(sorted(range(len(values)), key=lambda i: natural_order(values[i])))[
                own
            ]
        group = np.unique(group * len(values) + own, return_inverse=True)[1]
    changes = np.diff(group, prepend=group[0]) != 0
    return group if has_clock or changes.mean() > 0.4 else group * count + np.cumsum(changes)


def tells_episodes(column: np.ndarray) -> bool:
    """Whether an id of unknown meaning stays for a stretch and never returns, or takes turns."""
    return _stretches(column) == len(np.unique(column)) or takes_turns(column)


def takes_turns(column: np.ndarray) -> bool:
    """Whether its values go round, row by row."""
    kinds = len(np.unique(column))
    is_restless = _stretches(column) > len(column) / 2
    return bool(is_restless and np.mean(column[kinds:] == column[:-kinds]) > 0.9)


def runs_through(column: np.ndarray, times: Sequence[np.ndarray], sensors: np.ndarray) -> bool:
    """Whether time and the sensors [N, D] go on as ever where a column changes, as at a switch."""
    changes = column[1:] != column[:-1]
    is_one_way = any((x > 0).all() or (x < 0).all() for x in map(np.diff, times))
    if not is_one_way or changes.all() or not changes.any():
        return False
    steps = np.abs(np.diff(np.column_stack([*times, sensors]), axis=0))
    return not (steps[changes].mean(0) > 2 * np.quantile(steps[~changes], 0.9, 0)).any()


def _stretches(column: np.ndarray) -> int:
    return 1 + int(np.sum(column[1:] != column[:-1]))


def in_time(group: np.ndarray, clocks: Sequence[Clock], values: Callable[[], np.ndarray]) -> Order:
    """By the best of the clocks. The rows' `values` [N, D] are read only where readings repeat.

    Raises:
        ValueError: if the order cannot be told.
    """
    rows = np.argsort(group, kind="stable")

    def merit(clock: Clock) -> tuple[bool, ...]:
        ticks = clock.ticks(rows, group)
        return not is_coarse(ticks), has_direction(ticks), bool(np.nansum(np.abs(ticks)))

    if not clocks or not merit(clock := max(clocks, key=merit))[-1]:
        return Order(rows, group)
    ticks, note = clock.ticks(rows, group), ""
    if is_coarse(ticks):
        _check_one_stream(clock, ticks, values()[rows])
    if np.sum(ticks < 0) > max(int(np.sum(ticks > 0)), is_coarse(ticks)):
        rows = np.lexsort((-np.arange(len(group)), group))
        ticks, note = clock.ticks(rows, group), f"{clock.name} puts the newest row first"
    if (ticks < 0).any() and _is_one_timeline(clock, group, ticks):
        rows, note = np.lexsort((clock.readings, group)), f"the rows are sorted by {clock.name}"
    elif not has_direction(ticks) and not is_coarse(ticks):
        raise ValueError(
            f"{clock.name} goes back and forth, so the order of the rows is unknown. Number their "
            f"episodes in a column named episode, or rename {clock.name} if it is no clock."
        )
    elif not is_coarse(ticks) and len(ties := np.flatnonzero(ticks == 0)):
        numbers = values()
        if np.array_equal(numbers[rows[ties]], numbers[rows[ties + 1]]):  # else it is rounded
            rows = np.delete(rows, ties)
            note = note or f"rows that repeat, with their {clock.name}, count once"
    return Order(rows, group, note)


def cut(order: Order, ends: np.ndarray) -> list[np.ndarray]:
    """Each episode's rows, if one ends wherever `ends` [len(order.rows) - 1] is set."""
    edges = [0, *(1 + np.flatnonzero(ends)).tolist(), len(order.rows)]
    episodes = [order.rows[start:stop] for start, stop in itertools.pairwise(edges)]
    return episodes if order.note else sorted(episodes, key=lambda rows: rows[0])


def _is_one_timeline(clock: Clock, group: np.ndarray, ticks: np.ndarray) -> bool:
    """Whether sorting mends it. The readings of episodes that each restart it would mingle."""
    in_order = clock.ticks(np.lexsort((clock.readings, group)), group)
    in_order = in_order[np.isfinite(in_order)]
    if np.isnan(clock.readings).any() or not in_order.all():
        return False
    if not has_direction(ticks) and clock.readings.min() > np.ptp(clock.readings) + 1e6:
        return True  # dates, however uneven
    usual = np.median(in_order)
    may_alternate = np.sum(ticks < 0) < 3 and usual < 0.75 * ticks[ticks > 0].min()
    return bool(in_order.min() > usual / 2 and not may_alternate)


def _check_one_stream(clock: Clock, ticks: np.ndarray, values: np.ndarray) -> None:
    """Rows that share a reading are steps of one stream, or else one step of several."""
    turn = round(np.isfinite(ticks).sum() / np.count_nonzero(np.nan_to_num(ticks)))
    if not 1 < turn < len(values) / 4:
        return
    near, far = (np.abs(values[lag:] - values[:-lag]).mean(0) for lag in (1, turn))
    if np.sum(far < 0.7 * near) > np.sum(near > 0) / 2:
        raise ValueError(
            f"{turn} streams of rows take turns, with the same {clock.name}, and no column tells "
            "them apart. Number them in a column named episode or env."
        )
