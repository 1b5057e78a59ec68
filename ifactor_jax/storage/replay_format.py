"""A run's replay, as a format of datasets."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..common.action_units import ActionUnits
from ..common.files import files_of
from ..data.arrays import Lazy, joined, open_npz
from ..data.formats.base import StoredEpisodes
from ..data.formats.npz import are_episodes
from ..records import Array, EnvSpec
from . import migrations
from .run_folder import RunFolder

_CHUNK = re.compile(r"(\d{9})-(\d{9})\.npz")


def replay(path: Path) -> Iterator[StoredEpisodes]:
    """A run folder, its `replay` folder, or one file `START-STOP.npz` of that.

    The arrays are [environments, steps, ...], and are joined wherever one chunk follows another.
    Where the run's config.json is at hand, they are read in its environment's units.
    """
    is_run = (path / "config.json").exists() and (path / "replay").is_dir()
    files = files_of(path / "replay" if is_run else path, ".npz")
    chunks = {file: match for file in files if (match := _CHUNK.fullmatch(file.name))}
    others = (open_npz(file) for file in files if file not in chunks)
    if not chunks or (not is_run and any(map(are_episodes, others))):
        return
    groups: dict[Path, list[dict[str, Array]]] = {}  # by their first file
    reached, layout = -1, None
    for file, match in chunks.items():
        (start, stop), arrays = map(int, match.groups()), _migrated(file)
        own = {name: (x.shape[:1], x.shape[2:], x.dtype) for name, x in arrays.items()}
        if start > reached or own != layout:
            group = groups[file] = []
        elif start < reached:  # left by a save that a crash cut short
            continue
        group.append(arrays)
        reached, layout = stop, own
    spec = recorder.stored_spec() if (recorder := recorder_of(path)) else None
    for file, group in groups.items():
        names = [name for name, x in group[0].items() if len(x.shape) > 1]
        arrays = {name: joined([chunk[name] for chunk in group], axis=1) for name in names}
        stored = StoredEpisodes(file, arrays, packed=True, unit_actions=True)
        yield _in_own_units(stored, spec) if spec else stored


def recorder_of(path: Path | str) -> RunFolder | None:
    """The run of which `path` is the folder, the replay, or a file of that."""
    path = Path(path).expanduser().resolve()
    folder = path.parent if _CHUNK.fullmatch(path.name) else path
    runs = map(RunFolder, [folder, folder.parent] if folder.name == "replay" else [folder])
    return next((run for run in runs if run.config.exists() and run.replay.is_dir()), None)


def _in_own_units(stored: StoredEpisodes, spec: EnvSpec) -> StoredEpisodes:
    arrays, offset = dict(stored.arrays), np.array(spec.vector_offset)
    if offset.size and (vector := arrays.get("observation.vector")) is not None:
        arrays["observation.vector"] = Lazy(vector.shape, offset.dtype, lambda: offset + vector)
    return stored._replace(
        arrays=arrays, own_actions=ActionUnits.of(spec).to_own, unit_actions=spec.action_low is None
    )


def _migrated(file: Path) -> dict[str, Array]:
    """Its arrays in today's version. Those that no migration changes are still unread."""
    arrays = open_npz(file)
    version = np.asarray(arrays.pop("format_version", 1)).tolist()
    return migrations.migrate("replay", arrays, version, file)
