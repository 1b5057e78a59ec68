"""Choosing and checking stored arrays by their headers, and reading them in our time convention."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .. import registry
from ..errors import InputError, suggest
from .archive import Header
from .formats.base import FLAGS, Format, Keys, StoredEpisodes

_TRUTH = ("latent", "block_sizes")
_MAX_LISTED = 40  # names in a message


class Steps(NamedTuple):
    """Arrays [E, T, ...] as they are stored, but for their place in time."""

    observation: dict[str, np.ndarray]
    action: np.ndarray  # [E, T, A]
    reward: np.ndarray | None  # [E, T]
    flags: dict[str, np.ndarray]  # [E, T] bool; padding is last, and follows a last step
    truth: dict[str, np.ndarray]  # `latent` and `block_sizes`, if there are any


class EpisodeReader:
    """Reads one `StoredEpisodes`.

    Attributes:
        keys: what is read as what.
        moved: those of "action" and "reward" that it moves one step later.
        leading: the stored arrays' first axes, [E, T] or [T].
    """

    def __init__(self, stored: StoredEpisodes, kind: Format, given: Keys) -> None:
        self.stored, self.format, self.path = stored, kind, stored.path
        if given.aligned and not kind.may_be_aligned:
            raise self.refuse("its format has a time convention, so --aligned is for tables only.")
        self.keys, self.moved = (
            self._choose(given),
            () if given.aligned else kind.follows_observation,
        )
        rewards = [self.keys.reward] if self.keys.reward else []
        others = [name for name in (*FLAGS, *_TRUTH) if name in stored.headers]
        names = (*self.keys.observation, *self.keys.action, *rewards, *others)
        self.headers = {name: stored.headers[name] for name in names}
        self.ignored = stored.headers.keys() - self.headers.keys()
        self._measure = next(iter(rewards + [x for x in others if x in FLAGS]), "")
        self.leading = self._leading()
        self._check_headers()

    @property
    def nbytes(self) -> int:
        """The size of the arrays that it reads."""
        return sum(header.nbytes for header in self.headers.values())

    def trailing(self, name: str) -> tuple[int, ...]:
        """The shape of one step of an array."""
        return self.headers[name].shape[len(self.leading) :]

    def read(self) -> Steps:
        """Its arrays, with zeros in place of padding."""
        try:
            arrays = self.stored.read(self.headers)
        except OSError as error:
            raise self.refuse(f"cannot be read: {error}") from error
        for name, x in arrays.items():
            if x.shape != (stated := self.headers[name].shape):
                raise self.refuse(f"{name} has shape {x.shape}, but its header says {stated}.")
        sizes = {name: arrays.pop(name) for name in _TRUTH[1:] if name in arrays}
        leading = (1, *self.leading)[-2:]
        arrays = {
            name: np.require(x, requirements="W").reshape(*leading, *self.trailing(name))
            for name, x in arrays.items()
        }
        roles = {"action": self.keys.action, "reward": [self.keys.reward] * bool(self.keys.reward)}
        shifted = [name for role in self.moved for name in roles[role]]
        arrays |= {name: _one_step_later(arrays[name]) for name in shifted}
        flags = _clear_placeholders(arrays, self.keys)
        for name, array in arrays.items():
            self._check_finite(name, array.reshape(self.headers[name].shape), name in shifted)
        action = np.concatenate([arrays[x].reshape(*leading, -1) for x in self.keys.action], -1)
        return Steps(
            {name: arrays[name] for name in self.keys.observation},
            action,
            arrays[self.keys.reward].reshape(leading) if self.keys.reward else None,
            flags,
            {"latent": arrays["latent"]} | sizes if "latent" in arrays else {},
        )

    def refuse(self, cause: str) -> InputError:
        """The error that names these episodes."""
        return InputError(f"{self.path}: {cause}")

    def _choose(self, given: Keys) -> Keys:
        headers = self.stored.headers
        usual = self.stored.keys or _our_keys(headers)
        action = self._find(given.action) or usual.action
        reward = usual.reward if usual.reward in headers else ""
        reward = self._find([given.reward])[0] if given.reward else reward
        seen = tuple(name for name in usual.observation if name not in (*action, reward))
        seen = self._find(given.observation) or seen
        if unnamed := [x for x, y in (("observation", seen), ("action", action)) if not y]:
            flags = " and ".join(f"--{role}_keys" for role in unnamed)
            raise self.refuse(f"its columns' roles are unclear, so give {flags}. {self._held()}")
        if missing := [name for name in (*seen, *action) if name not in headers]:
            raise self.refuse(f"it has no {' and no '.join(missing)}. {self._held()}")
        if twice := [x for x in (*seen, *action) if (*seen, *action, reward).count(x) > 1]:
            raise self.refuse(f"{twice[0]} is named twice among the keys.")
        if lost := [name for name in seen if name in self.stored.missing]:
            rest = ",".join(name for name in seen if name not in lost)
            way_out = f" To go on without it, give --observation_keys={rest}" if rest else ""
            raise self.refuse(f"{lost[0]}: {self.stored.missing[lost[0]]}.{way_out}")
        return Keys(seen, action, reward)

    def _find(self, names: Sequence[str]) -> tuple[str, ...]:
        """Each is an array's name, the last parts of one, or a column's number from 0."""
        known, found = list(self.stored.headers), []
        for name in names:
            fitting = [x for x in known if x == name] or [
                x
                for x in known
                if x.lower().endswith((f".{name.lower()}", f"/{name.lower()}"))
                or x.lower().partition("#")[0] == name.lower()
            ]
            if not fitting and name.isdecimal() and int(name) < len(known):
                fitting = [known[int(name)]]
            if len(fitting) > 1:
                raise self.refuse(f"{name} is ambiguous. It may be {' or '.join(fitting)}.")
            if not fitting:
                raise self.refuse(f"it has no {name}.{suggest(name, known)} {self._held()}")
            found += fitting
        return tuple(found)

    def _held(self) -> str:
        names = list(self.stored.headers)
        listed = ", ".join(names[:_MAX_LISTED]) + ", ..." * (len(names) > _MAX_LISTED)
        return f"It holds: {listed or 'nothing'}."

    def _leading(self) -> tuple[int, ...]:
        """In our own layout the shape of the reward or of a flag tells, or else the action's."""
        action = self.headers[self.keys.action[0]].shape
        if self.stored.keys:
            return action[:1]
        if self._measure:
            shape = self.headers[self._measure].shape
            return shape[:-1] if len(shape) > 1 and shape[-1] == 1 else shape
        seen = self.headers[self.keys.observation[0]].shape
        return action[:2] if len(seen) > 2 and seen[:2] == action[:2] else action[:1]

    def _check_headers(self) -> None:
        for name, (_, dtype) in self.headers.items():
            if dtype.hasobject and not self.stored.keys:
                raise self.refuse(
                    f"{name} holds Python objects, which are never unpickled. Save plain arrays, "
                    "with one file for each episode if their lengths differ."
                )
            if dtype.kind not in "biuf":
                raise self.refuse(f"{name} must hold real numbers, not {dtype}.")
        measure = self._measure if self._measure and not self.stored.keys else self.keys.action[0]
        measured = self.headers[measure].shape
        if len(self.leading) not in (1, 2):
            raise self.refuse(f"{measure} must be [episodes, steps] or [steps], not {measured}.")
        for name, (shape, _) in self.headers.items():
            if name == "block_sizes":
                continue
            too_wide = name in (*FLAGS, self.keys.reward) and math.prod(self.trailing(name)) > 1
            if shape[: len(self.leading)] != self.leading or too_wide:
                raise self.refuse(
                    f"the lengths do not match: {name} has shape {shape}, and {measure} has "
                    f"{measured}. Every array needs an entry for every step, so give the first "
                    "observation a zero action and reward."
                )
            if min(shape) <= 0:
                raise self.refuse(f"{name} is empty: its shape is {shape}.")

    def _check_finite(self, name: str, array: np.ndarray, shifted: bool) -> None:
        limit = np.finfo(np.float32).max
        if array.dtype.kind == "f" and not -limit <= array.min() <= array.max() <= limit:
            where = np.array(np.unravel_index(np.argmin(np.abs(array) <= limit), array.shape))
            bad = array[tuple(where)]
            where[len(self.leading) - 1] -= shifted  # its row in the file
            value = "NaN" if np.isnan(bad) else f"{bad}, beyond float32"
            raise self.refuse(f"{name}[{', '.join(map(str, where))}] is {value}.")


def stored_episodes(path: Path) -> tuple[Format, Iterable[StoredEpisodes]]:
    """The last registered format that matches a file or a folder, and what it finds there."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    formats: Iterator[Format] = (
        registry.load("format", x)() for x in registry.names("format")[::-1]
    )
    chosen = next(one for one in formats if one.matches(path))
    return chosen, chosen.episodes(path)


def open_readers(path: Path, keys: Keys) -> list[EpisodeReader]:
    """Readers of all that is at `path`. Only headers have been read."""
    kind, found = stored_episodes(path)
    if not (readers := [EpisodeReader(stored, kind, keys) for stored in found]):
        raise InputError(f"{path} holds no episodes.")
    return readers


def episode_bounds(flags: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Flags [E, T] -> which steps [E T] are not padding, and which of those begin an episode."""
    ended, is_first = (flags["is_last"] | flags["is_terminal"]), flags["is_first"].copy()
    is_first[:, 0] = True
    follows_end = np.append(False, ended.ravel()[:-1])
    kept = ~(ended.ravel() & follows_end & ~is_first.ravel())
    return kept, (is_first.ravel() | follows_end)[kept]


def _our_keys(headers: Mapping[str, Header]) -> Keys:
    parts = tuple(sorted(name for name in headers if name.startswith("observation.")))
    seen = parts if parts and "observation" not in headers else ("observation",)
    return Keys(seen, ("action",), "reward")


def _clear_placeholders(arrays: dict[str, np.ndarray], keys: Keys) -> dict[str, np.ndarray]:
    """Zeroes padding, and a NaN in an episode's first action. Returns the flags [E, T].

    Padding follows an ending. It is marked as an ending too, or is blank to the end of its row.
    """
    leading = arrays[keys.action[0]].shape[:2]
    flags = {key: arrays.get(key, np.zeros(leading)).reshape(leading) != 0 for key in FLAGS}
    ended = flags["is_last"] | flags["is_terminal"]
    follows_end = np.pad(ended[:, :-1], [(0, 0), (1, 0)])
    padding = ended & follows_end & ~flags["is_first"]
    for row in np.flatnonzero(follows_end.any(1)):
        start = np.flatnonzero(follows_end[row])[-1]
        if not any(np.nan_to_num(arrays[key][row, start:]).any() for key in keys.observation):
            padding[row, start:] = True
    for array in arrays.values():
        array[padding] = 0
    starts = flags["is_first"] | follows_end | (np.arange(leading[1]) == 0)
    for name in keys.action:
        arrays[name][starts] = np.nan_to_num(arrays[name][starts], posinf=0, neginf=0)
    return flags | {"is_first": flags["is_first"] & ~padding, "is_last": flags["is_last"] | padding}


def _one_step_later(array: np.ndarray) -> np.ndarray:
    """[E, T, ...], moved along T, with zeros in its first row."""
    return np.concatenate([np.zeros_like(array[:, :1]), array[:, :-1]], 1)
