"""A dataset of one environment, in the form in which its workers deliver steps."""

import math
from pathlib import Path

import jax
import numpy as np

from ..envs.host.spaces import Packing
from ..errors import InputError
from ..records import ArraySpec, Transition
from .conversion import Arrays, Conversion
from .formats.base import Keys, StoredEpisodes
from .loading import load_with
from .reader import EpisodeReader, Steps, stored_episodes

_MAX_GIB = 64.0


def load_for_replay(
    path: Path | str,
    packing: Packing,
    streams: int,
    keys: Keys = Keys(),  # noqa: B008
) -> Transition:
    """Steps [streams, n, ...] to prefill a replay buffer with. The last stream wraps around."""
    path, conversion = Path(path).expanduser(), _ForEnvironment(packing)
    kind, found = stored_episodes(path)
    readers = [EpisodeReader(x, kind, conversion.keys(x, keys)) for x in found]
    steps = load_with(conversion, path, readers, _MAX_GIB).steps
    count = len(steps.reward)
    rows = np.arange(streams * math.ceil(count / streams)).reshape(streams, -1) % count
    steps = jax.tree.map(lambda x: x[rows], steps)
    steps.is_first[:, 0], steps.action[:, 0] = True, 0
    return steps


class _ForEnvironment(Conversion):
    """The data are the environment's own observations and actions, or a run's replay."""

    def __init__(self, packing: Packing) -> None:
        self._packing = packing

    def keys(self, stored: StoredEpisodes, given: Keys) -> Keys:
        """An array for each part of the observation. Other formats have the same last names."""
        names = tuple(self._wanted(stored))
        if stored.keys:
            lone = len(names) == len(stored.keys.observation) == 1
            short = tuple(name.removeprefix("observation.") for name in names)
            names = stored.keys.observation if lone or names == ("observation",) else short
        return given._replace(observation=given.observation or names)

    def shapes(self, reader: EpisodeReader) -> dict[str, ArraySpec]:
        if not reader.keys.reward:
            raise reader.refuse("it has no reward, which a replay buffer needs.")
        wanted, names = self._wanted(reader.stored), reader.keys.observation
        held: dict[str, tuple[int, ...]]
        if len(wanted) == 1 and len(names) > 1 and not any(map(reader.trailing, names)):
            held = {", ".join(names): (len(names),)}  # a table has a column for each number
        else:
            held = {name: reader.trailing(name) for name in names}
        if len(held) != len(wanted):
            raise reader.refuse(
                f"it has {', '.join(held)}, and the environment {', '.join(wanted)}. Give "
                "--recording_keys, with an array for each of those in turn."
            )
        pairs = list(zip(held.items(), wanted.values(), strict=True))
        if reader.stored.packed:
            pairs.append((("action", reader.trailing("action")), (self._packing.actions.size,)))
        for (name, theirs), shape in pairs:
            if theirs != shape and max(map(math.prod, (theirs, shape))) > 1:
                raise reader.refuse(
                    f"each {name} has shape {theirs}, and the environment's {shape}."
                )
        return dict(self._packing.spec.observation)

    def convert(self, reader: EpisodeReader, steps: Steps) -> Arrays:
        wanted, stored = self._wanted(reader.stored), list(steps.observation.values())
        stored = stored if len(stored) == len(wanted) else [np.stack(stored, -1)]
        arrays = dict(zip(wanted, stored, strict=True))
        if reader.stored.packed:
            seen = {name.removeprefix("observation."): x for name, x in arrays.items()}
            return seen | {"action": steps.action}
        flags, leading = steps.flags, steps.action.shape[:2]
        packed = self._packing.spec.zeros(*leading)
        starts = flags["is_first"] | np.roll(flags["is_last"] | flags["is_terminal"], 1, 1)
        starts[:, 0] = True  # their actions, and those of padding, are placeholders
        padding = starts & flags["is_last"] & ~flags["is_first"] & (np.arange(leading[1]) > 0)
        try:
            if not starts.all():
                packed.action[~starts] = self._packing.actions.pack(steps.action[~starts])
            for index in zip(*np.nonzero(~padding), strict=True):
                parts = [x[index] for x in arrays.values()]
                for key, x in self._packing.observations.pack_parts(parts).items():
                    packed.observation[key][index] = x
        except ValueError as error:
            raise reader.refuse(str(error)) from error
        return {**packed.observation, "action": packed.action}

    def _wanted(self, stored: StoredEpisodes) -> dict[str, tuple[int, ...]]:
        if stored.packed:
            return {f"observation.{k}": x.shape for k, x in self._packing.spec.observation.items()}
        parts = self._packing.observations.parts
        if len(shapes := {part.name: part.space.shape for part in parts}) < len(parts):
            names = ", ".join(part.name for part in parts)
            raise InputError(f"Recordings need a name for each part, and these repeat: {names}.")
        return shapes
