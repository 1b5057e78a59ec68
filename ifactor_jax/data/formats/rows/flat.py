"""Episodes from flat columns, in which ids, clocks, flags and next observations mark the time."""

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from ....errors import InputError
from ....records import Array
from ...arrays import taken
from ...gaps import fill_gaps
from ..base import BOTH, FLAGS, Keys, StoredEpisodes, ending
from . import clocks, endings, reversal, row_order
from .clocks import Clock
from .roles import FLAG_ROLES, role_of, successors


class Flat:
    """Columns [N, ...] of one file.

    Attributes:
        roles: of each column, by its name, and where that leaves doubt by its values.
    """

    def __init__(
        self, path: Path | str, columns: Mapping[str, Array], is_one_episode: bool = False
    ) -> None:
        """If it `is_one_episode`, ids and flags do not cut it."""
        self._path, self._columns, self._is_one_episode = path, columns, is_one_episode
        self._count = next(iter(columns.values())).shape[0]
        self._later = {x: y for x, y in successors(columns).items() if self._may_follow(x, y)}
        self.roles = {name: self._role(name) for name in columns}
        self._clocks = self._sure_clocks()
        self.roles |= {name: self._role_of_id(name) for name in self.those("run", "id")}
        has_clock = any(not clocks.is_coarse(np.diff(x.readings)) for x in self._clocks)
        ids = [self._cells(x) for x in self.those("episode", "run")]
        self._group = row_order.groups_of(ids, self._count, has_clock)
        self._clocks += self._doubtful_clocks("maybe_time")
        timers = self._doubtful_clocks("timer")
        self._clocks = self._clocks or timers or self._doubtful_clocks("row")

    def those(self, *roles: str) -> tuple[str, ...]:
        """The names of the columns with those roles."""
        return tuple(name for name, role in self.roles.items() if role in roles)

    @property
    def may_hide_time_limits(self) -> bool:
        """Whether `done` is all that it says about endings."""
        return not self.those("terminal", "time_limit")

    def episodes(self, keys: Keys, may_be_aligned: bool = False) -> Iterator[StoredEpisodes]:
        """Each with `is_terminal`, and with a row's action and reward following its observation."""
        later = {x: self._columns[self._later[x]] for x in keys.observation if x in self._later}
        later = {name: x for name, x in later.items() if _are_alike(x, self._columns[name])}
        try:
            flags = {role: self._flag(role) for role in FLAG_ROLES}
            timed = self._clocks or self._implied_clocks(flags, later)
            order = row_order.in_time(self._group, timed, self._numbers)
        except ValueError as error:
            if isinstance(error, InputError):
                raise
            raise InputError(f"{self._path}: {error}") from None
        ends, is_reset, notes = self._ends(order, flags, later, keys)
        terminal = flags["terminal"]
        terminal = terminal if self.those("terminal") else flags["done"] & ~flags["time_limit"]
        marks = (*self.those("episode", "run", *FLAG_ROLES), *(x.name for x in self._clocks))
        marks += tuple(self._later[name] for name in later)
        pieces = row_order.cut(order, ends)
        for number, rows in enumerate(pieces):
            arrays: dict[str, Array] = dict(taken(self._columns, rows))
            arrays |= {name: np.zeros(len(rows), bool) for name in FLAGS if name in arrays}
            arrays["is_terminal"] = ending(len(rows), terminal[rows[-1]])
            yield StoredEpisodes(
                f"{self._path}, episode {number}" if len(pieces) > 1 else self._path,
                arrays,
                keys,
                BOTH,
                final={} if is_reset[rows[-1]] else taken(later, rows[-1:]),
                may_be_aligned=may_be_aligned and not later,
                marks=marks,
                notes=notes,
            )

    def _ends(
        self,
        order: row_order.Order,
        flags: Mapping[str, np.ndarray],
        later: Mapping[str, Array],
        keys: Keys,
    ) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
        """After which of the ordered rows an episode ends; which of the file's rows have a reset
        for their next observation; and the notes.
        """
        rows, before = order.rows, order.rows[:-1]
        ends, is_reset = np.diff(self._group[rows]) != 0, np.zeros(self._count, bool)
        if not self._is_one_episode:
            ends |= np.any([x[before] for role, x in flags.items() if role != "first"], 0)
        ids = [name for name in self.those("run") if len(np.unique(self._cells(name))) > 1]
        notes = [f"{name} tells the episodes apart" for name in ids]
        notes += ["episodes take turns"] * bool(not order.note and (np.diff(rows) < 0).any())
        are_counted = not self._is_one_episode and any(x.counts for x in self._clocks)
        signs = {x.name: x.jumps(rows, self._group, are_counted) for x in self._clocks}
        signs |= dict.fromkeys(self.those("first"), flags["first"][rows[1:]])
        for name, column in later.items():
            pair = taken({"now": self._columns[name], "later": column}, rows)
            differs, leaps = endings.resets(**pair)
            is_seldom_next = 2 * differs.sum() > len(differs)
            if self._clocks and len(later) < len(keys.observation) and is_seldom_next:
                continue  # it is what comes some time later, such as the next waypoint
            signs[self._later[name]] = differs
            is_reset[before] |= leaps
        for name, sign in signs.items():
            if count := np.sum(sign & ~ends):
                notes.append(f"{name} shows {count:,} resets or gaps, which end episodes")
            ends |= sign
        notes += ["some next observations are resets"] * bool((is_reset[before] & ends).any())
        return ends, is_reset, tuple(filter(None, [order.note, *notes]))

    def _role(self, name: str) -> str:
        role, column = role_of(name), self._columns[name]
        if name in self._later.values() and role != "reward" and role not in FLAG_ROLES:
            return "next"
        if role in FLAG_ROLES:
            return "sensor" if endings.is_measured(self._cells(name)) else role
        if role in ("action", "reward", "next", "other"):
            return role
        if np.prod(column.shape[1:]) > 1 or (self._is_one_episode and role not in ("time", "step")):
            return "sensor"
        if column.dtype.kind not in "biuf" and role not in ("episode", "run", "id"):
            return "date" if column.dtype.kind in "mM" or clocks.is_date(column[:1][0]) else "other"
        return role

    def _role_of_id(self, name: str) -> str:
        """A "run" tells episodes apart. An "id" by its name may instead be that of a waypoint."""
        cells, is_named = self._cells(name), self.roles[name] == "run"
        is_number = cells.dtype.kind in "iuf"
        if is_number and ((cells % 1 > 0).any() or (cells < -1).any()):
            return "sensor"  # such as a motor's current id
        if len(np.unique(cells)) > len(cells) / 2:
            return "row" if is_number else "other"
        tells = row_order.tells_episodes(cells)
        if row_order.takes_turns(cells) or (is_named and tells):
            return "run"
        if not is_named and (not tells or self.those("episode", "time_limit", "last", "first")):
            return "other"
        times = [x.readings for x in (*self._clocks, *map(self._clock, self.those("maybe_time")))]
        if row_order.runs_through(cells, times, self._numbers()):
            return "sensor" if is_named else "other"
        return "run"

    def _may_follow(self, name: str, later: str) -> bool:
        pair = self._columns[name], self._columns[later]
        if "next" in later.lower() or "+" in later:
            return True
        return _are_alike(*pair) and endings.may_follow(*map(np.asarray, pair))

    def _sure_clocks(self) -> list[Clock]:
        dated = clocks.of_dates({name: self._cells(name) for name in self.those("date")})
        return [*map(self._clock, self.those("time", "step")), *dated]

    def _doubtful_clocks(self, role: str) -> list[Clock]:
        """The other columns of that role become sensors, unless they number rows."""
        found = list(map(self._clock, self.those(role)))
        found = [x for x in found if clocks.keeps_time(x, self._group, not self._clocks)]
        if role == "timer" and self._clocks:
            found = [x for x in found if any(clocks.agree(x, y, self._group) for y in self._clocks)]
        if role != "row":
            self.roles |= dict.fromkeys(self.those(role), "sensor")
            self.roles |= {x.name: "time" for x in found}
        return found

    def _implied_clocks(
        self, flags: Mapping[str, np.ndarray], later: Mapping[str, Array]
    ) -> list[Clock]:
        """One that runs backwards, if the endings, next observations or episodes' numbers do."""
        first = np.diff(self._group, prepend=-1) != 0
        ends = np.any([x for role, x in flags.items() if role != "first"], 0)
        signs = {"the flag of an ending": reversal.ends_lead(ends, first)}
        for name, column in later.items():
            signs[self._later[name]] = reversal.next_rows_precede(self._columns[name], column)
        for name in self.those("episode"):
            signs[name] = reversal.descend(self._cells(name)) and reversal.actions_fit_backwards(
                self._numbers("sensor"), self._numbers("action"), first
            )
        backwards = -np.arange(self._count, dtype=float)
        return [Clock(name, backwards, True) for name, sign in signs.items() if sign]

    def _clock(self, name: str) -> Clock:
        return Clock(name, self._cells(name).astype(float), self.roles[name] == "step")

    def _cells(self, name: str) -> np.ndarray:
        cells = np.ravel(self._columns[name])
        return cells.astype(str) if cells.dtype.kind in "OS" else cells

    def _flag(self, role: str) -> np.ndarray:
        own = (endings.flag(name, self._columns[name]) for name in self.those(role))
        return functools.reduce(np.logical_or, own, np.zeros(self._count, bool))

    def _numbers(self, role: str = "sensor") -> np.ndarray:
        """[N, D], without images, and without broken columns, which the user may leave out."""
        columns = (self._columns[name] for name in self.those(role))
        own = [np.zeros(self._count)]
        for column in (x for x in columns if len(x.shape) < 3 and x.dtype.kind in "biuf"):
            with contextlib.suppress(InputError):
                own.append(np.asarray(column))
        fill_gaps(numbers := np.column_stack(own), np.arange(self._count) == 0)
        return np.nan_to_num(numbers)


def _are_alike(*columns: Array) -> bool:
    return len({x.shape for x in columns}) == 1 and all(x.dtype.kind in "biuf" for x in columns)


def flat_episodes(path: Path, arrays: Mapping[str, Array], keys: Keys) -> Sequence[StoredEpisodes]:
    """Those of named arrays, of which the ones that have a row for each action are columns."""
    count = arrays[keys.action[0]].shape[0]
    for name, array in arrays.items():
        is_needed = name in keys.observation or role_of(name) in ("reward", "next", *FLAG_ROLES)
        if (is_needed and array.shape[:1] != (count,)) or not count:
            raise InputError(f"{path}: {name} has shape {array.shape}, for {count} actions.")
    flat = Flat(path, {name: x for name, x in arrays.items() if x.shape[:1] == (count,)})
    whole = {name: arrays[name] for name in arrays.keys() & {"block_sizes"}}
    episodes = [x._replace(arrays={**x.arrays, **whole}) for x in flat.episodes(keys)]
    return endings.without_time_limit(episodes) if flat.may_hide_time_limits else episodes
