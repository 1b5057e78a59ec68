"""A dataset of one environment, in the form in which its workers deliver steps.

The data are the environment's own observations and actions, or a run's replay.
"""

import functools
import math
import re
from pathlib import Path

import jax
import numpy as np

from ..envs.host.spaces import Packing
from ..errors import InputError
from ..records import Transition
from . import images
from .formats.base import Keys, StoredEpisodes
from .loading import gather, tell
from .reader import EpisodeReader, Steps, readers_of, stored_episodes

_MAX_GIB = 64.0


def load_for_replay(
    path: Path | str,
    packing: Packing,
    streams: int,
    keys: Keys = Keys(),
) -> Transition:
    """Steps [streams, n, ...] to prefill a replay buffer with. The last stream wraps around.

    The vector is not yet rounded to float32.
    """
    found = [x._replace(own_actions=None) if x.packed else x for x in stored_episodes(path)[1]]
    readers = readers_of(found, _keys(packing, found[0], keys))
    for reader in readers:
        _check_fit(packing, reader)
    convert = functools.partial(_packed, packing)
    dataset = gather(path, readers, convert, packing.spec.observation, _MAX_GIB)
    tell(dataset, readers)
    rows = np.arange(streams * math.ceil(len(dataset) / streams)).reshape(streams, -1)
    steps = jax.tree.map(lambda x: x[rows % len(dataset)], dataset.steps)
    steps.is_first[:, 0], steps.action[:, 0] = True, 0
    return steps


def _keys(packing: Packing, stored: StoredEpisodes, given: Keys) -> Keys:
    """An array for each part of the observation, and of the action if they have its names."""
    names, action = tuple(_wanted(packing, stored)), given.action
    if stored.keys:  # other formats have the same last names
        lone = len(names) == len(stored.keys.observation) == 1
        short = tuple(name.removeprefix("observation.") for name in names)
        names = () if lone or names == ("observation",) else short
        by_key = {re.sub(r"^[a-zA-Z]+[\W_]", "", name): name for name in stored.keys.action}
        if not action and by_key.keys() == set(packing.actions.keys):
            action = tuple(by_key[key] for key in packing.actions.keys)
    return given._replace(observation=given.observation or names, action=action)


def _check_fit(packing: Packing, reader: EpisodeReader) -> None:
    stored, wanted = reader.stored, _wanted(packing, reader.stored)
    if not reader.keys.reward:
        raise reader.refuse("it has no reward, which a replay buffer needs.")
    held = {name: reader.trailing(name) for name in reader.keys.observation}
    if len(wanted) == 1 and len(held) > 1 and not any(held.values()):
        held = {", ".join(held): (len(held),)}  # a table has a column for each number
    if len(held) != len(wanted):
        raise reader.refuse(
            f"it has {', '.join(held)}, and the environment {', '.join(wanted)}. Give "
            "--recording_keys, with an array for each of those in turn."
        )
    pairs = list(zip(held.items(), wanted.values(), strict=True))
    if stored.packed:
        pairs.append((("action", reader.trailing("action")), (packing.actions.size,)))
    for (name, theirs), shape in pairs:
        fits = theirs == shape or max(map(math.prod, (theirs, shape))) <= 1
        if not fits and not _is_resized(reader, name, shape):
            raise reader.refuse(f"each {name} has shape {theirs}, and the environment's {shape}.")


def _is_resized(reader: EpisodeReader, name: str, shape: tuple[int, ...]) -> bool:
    """Whether its frames differ from the environment's square RGB ones only in size or layout."""
    if name not in reader.arrays or reader.arrays[name].dtype != np.uint8 or reader.stored.packed:
        return False
    theirs = reader.trailing(name)
    is_rgb = reader.stored.stacks_frames or (len(theirs) == 3 and 3 in (theirs[0], theirs[-1]))
    return is_rgb and theirs != shape and shape == (*shape[:1], *shape[:1], 3)


def _wanted(packing: Packing, stored: StoredEpisodes) -> dict[str, tuple[int, ...]]:
    if stored.packed:
        return {f"observation.{k}": x.shape for k, x in packing.spec.observation.items()}
    parts = packing.observations.parts
    if len(shapes := {part.name: part.space.shape for part in parts}) < len(parts):
        names = ", ".join(part.name for part in parts)
        raise InputError(f"Recordings need a name for each part, and these repeat: {names}.")
    return shapes


def _packed(packing: Packing, reader: EpisodeReader) -> Steps:
    steps = reader.read(with_gaps=False)._replace(factors={})
    arrays = list(steps.observation.values())
    if reader.stored.packed:
        return steps._replace(observation=dict(zip(packing.spec.observation, arrays, strict=True)))
    for index, part in enumerate(packing.observations.parts):
        if _is_resized(reader, reader.keys.observation[index], part.space.shape):
            frames = arrays[index][:, -3:] if reader.stored.stacks_frames else arrays[index]
            arrays[index] = images.to_rgb(frames, part.space.shape[0], images.LEVELS)
    arrays = arrays if len(arrays) == len(packing.observations.parts) else [np.stack(arrays, -1)]
    packed, later = packing.spec.zeros(len(steps.action)), ~steps.is_first
    seen = {k: x.astype(float) if k == "vector" else x for k, x in packed.observation.items()}
    try:
        is_scaled = reader.stored.unit_actions and not packing.actions.discrete
        if is_scaled and steps.action.shape == packed.action.shape:
            packed.action[:] = steps.action.clip(-1, 1)
        elif later.any():
            packed.action[later] = packing.actions.pack(steps.action[later])
        for step, parts in enumerate(zip(*arrays, strict=True)):
            for key, x in packing.observations.pack_parts(parts).items():
                seen[key][step] = x
    except ValueError as error:
        raise reader.refuse(str(error)) from error
    return steps._replace(observation=seen, action=packed.action)
