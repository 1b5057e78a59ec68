"""Clocks and counters: their readings, the order that they give rows, and where they jump."""

import datetime
import functools
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import dateutil.parser
import numpy as np

_DAYS = (r"\d{1,4}[-/.]\w{1,3}[-/.]\d\d", r"\d\.? [A-Z][a-z]+,? \d{4}", r"[a-z] \d\d?,? \d{4}")
_DATE = re.compile("|".join([*_DAYS, r"\d:\d\d"]))
_TIME = re.compile(r"(?<=\d):(\d\d)(?::(\d\d(?:[.,]\d+)?))?")  # what follows the hour
_CALENDAR = ("minute", "hour", "day", "time_of_day")
_MEASURED = re.compile(r"(Ts|[TK])([\W_].*)?")  # as a temperature is named
_STEPPED = re.compile(r"[tk]([\W_].*)?|.*steps|ticks|counter")  # as a clock or a sensor is
_DAY = 86400  # seconds
_EPOCH = datetime.datetime(1970, 1, 1)


class Clock(NamedTuple):
    """A column that tells the time. Its methods take rows in some order, and each row's group."""

    name: str
    readings: np.ndarray  # [N] float64, with NaN for none
    counts: bool  # it numbers the steps

    def ticks(self, order: np.ndarray, group: np.ndarray) -> np.ndarray:
        """[len(order) - 1]: its change to the next row, or NaN if that is of another group."""
        return np.where(np.diff(group[order]), np.nan, np.diff(self.readings[order]))

    def jumps(self, order: np.ndarray, group: np.ndarray, are_counted: bool) -> np.ndarray:
        """Where it restarts, or rows are missing. Its usual jitter is no jump.

        Where steps `are_counted`, a clock that jitters is on the wall, and its stalls lose no step.
        """
        ticks = self.ticks(order, group)
        runs_forward = has_direction(ticks) and np.sum(ticks > 0) > np.sum(ticks < 0)
        if not runs_forward or (self.counts and is_coarse(ticks)):
            return np.zeros(len(ticks), bool)
        short, usual = np.quantile(ticks[ticks > 0], [0.1, 0.5], method="lower")
        limit = 1.5 * short if self.counts else usual + max(usual / 2, 5 * (usual - short))
        if short <= usual / 2:  # it has no rate
            return (ticks < -limit) | (ticks > 20 * limit)
        if self.counts:
            return (ticks < 0) | (ticks > limit)
        if are_counted and short < 0.98 * usual:
            limit *= 20
        elif np.sum(ticks > limit) > max(3, 0.15 * len(ticks)):  # as with weekends
            limit *= 3
        elif usual == 1 and np.nanmin(self.readings) > 3600:  # a wall clock in whole seconds
            limit = 2
        around = np.pad(np.where(ticks >= 0, ticks, usual), 1, "reflect")
        beside = np.minimum(around[:-2], around[2:])
        is_late = ticks - np.maximum(usual - beside, 0) <= limit  # and the next row catches up
        is_slower = ticks < 1.5 * beside  # its rate has changed
        return (ticks < 0) | ((ticks > limit) & ~is_late & ~is_slower)


def has_direction(ticks: np.ndarray) -> bool:
    """Whether it runs one way, but for restarts."""
    fewer, more = sorted([np.sum(ticks < 0), np.sum(ticks > 0)])
    return bool(more and 2 * fewer <= more)


def is_coarse(ticks: np.ndarray) -> bool:
    """Whether many rows share a reading."""
    return bool(np.sum(ticks == 0) > 0.4 * np.isfinite(ticks).sum())


def keeps_time(clock: Clock, group: np.ndarray, is_alone: bool) -> bool:
    """Whether a column of doubtful name, such as t, behaves as no sensor does.

    It `is_alone` in a table that has no other clock.
    """

    def is_steady(ticks: np.ndarray) -> bool:
        usual = np.median(ticks)
        return bool(usual and np.mean(np.abs(ticks - usual) <= abs(usual) / 4) > 0.7)

    orders = (np.argsort(group, kind="stable"), np.lexsort((clock.readings, group)))
    ticks, in_order = (x[np.isfinite(x)] for x in (clock.ticks(x, group) for x in orders))
    if not len(ticks) or not len(in_order):
        return False
    if clock.name.lower() in _CALENDAR and ticks.min() < 0 < ticks.max():
        return False  # it goes round, and may tell of the weather or the demand
    is_even = is_steady(ticks) or bool(is_steady(in_order) and in_order.all())  # or shuffled
    rises, falls = np.sum(ticks > 0), np.sum(ticks < 0)
    if _MEASURED.fullmatch(clock.name):
        return is_even and is_alone
    if _STEPPED.fullmatch(clock.name):
        return is_even or bool(is_alone and rises > 0.95 * len(ticks))
    return is_even or bool(rises > 20 * falls or falls > 0.95 * len(ticks))


def agree(timer: Clock, clock: Clock, group: np.ndarray) -> bool:
    """Whether the `timer` turns back only where the clock does, as that of a phase does not."""
    order = np.argsort(group, kind="stable")
    own = timer.ticks(order, group)
    return not ((own < 0).any() and (own * clock.ticks(order, group) < 0).any())


def of_dates(columns: Mapping[str, np.ndarray]) -> list[Clock]:
    """A date and a time of day in two columns are one clock. The latter alone passes midnight."""
    dates = {name: seconds(cells) for name, cells in columns.items()}
    dates = {name: x for name, x in dates.items() if np.isfinite(x).mean() > 0.5}
    hours = [name for name, x in dates.items() if (x < 2 * _DAY).all()]
    days = [name for name, x in dates.items() if name not in hours and not (x % _DAY).any()]
    if hours and days:
        dates[hours[0]] += dates.pop(days[0])
    elif hours and has_direction(ticks := np.diff(dates[hours[0]], prepend=np.nan)):
        midnights = np.nan_to_num(-np.sign(ticks) * (np.abs(ticks) > 0.95 * _DAY))
        dates[hours[0]] += _DAY * np.cumsum(midnights)
    return [Clock(name, x, False) for name, x in dates.items()]


def is_date(cell: object) -> bool:
    """Whether a cell holds a date, a time of day, or both."""
    return bool(_DATE.search(str(cell)))


def seconds(cells: np.ndarray) -> np.ndarray:
    """Dates and times as float64. Of 01/02 as a day and a month, the steadier reading is taken."""
    if cells.dtype.kind in "mM":
        return (cells - np.zeros((), cells.dtype)) / np.timedelta64(1, "s")
    texts = [str(x).strip() for x in cells.tolist()]
    is_doubtful = re.match(r"\d\d?[-/.]\d", texts[0])
    readings = [_parsed(texts, day_first) for day_first in (False, True)[: 1 + bool(is_doubtful)]]
    return min(readings, key=lambda x: np.nansum(np.abs(np.diff(x))))


def _parsed(texts: Iterable[str], day_first: bool) -> np.ndarray:
    """The library is slow, so it sees each hour once."""
    hour_of = functools.cache(functools.partial(_hour, day_first=day_first))

    def read(text: str) -> float:
        if not (time := _TIME.search(text)):
            return hour_of(text)
        hour, zone = text[: time.start()], text[time.end() :]
        rest = 60 * int(time[1]) + float((time[2] or "0").replace(",", "."))
        is_duration = hour.isdecimal() and not zone  # which may pass 24 hours
        return rest + (3600 * int(hour) if is_duration else hour_of(f"{hour}:00{zone}"))

    return np.array(list(map(read, texts)))


def _hour(text: str, day_first: bool) -> float:
    def zone(name: str | None, offset: int | None) -> int:
        return offset or 0  # never this machine's

    try:
        moment = dateutil.parser.parse(text, default=_EPOCH, dayfirst=day_first, tzinfos=zone)
    except (ValueError, OverflowError):
        return np.nan
    return moment.timestamp()
