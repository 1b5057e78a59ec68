"""A run's numbered checkpoints. One counts only once it has been read back and verified."""

import errno
import json
import shutil
import tempfile
import textwrap
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ..common.checksums import checksum
from ..common.console import warn
from ..errors import InputError, RunError
from . import migrations, orbax_items
from .orbax_items import Arrays
from .run_folder import RunFolder

T = TypeVar("T")


def add(folder: RunFolder, trees: Mapping[str, Any], tables: Mapping[str, Any], keep: int) -> None:
    """Saves the next checkpoint, and then deletes all but the newest `keep`, unless that is 0.

    Orbax's manager is not used, since a damaged neighbour would stop it from saving.
    """
    numbers = folder.checkpoint_numbers()
    path = folder.checkpoints / str(max(numbers, default=0) + 1)
    try:
        folder.checkpoints.mkdir(exist_ok=True)
        for unfinished in folder.checkpoints.glob("[0-9]*.*"):
            shutil.rmtree(unfinished)
        _write_verified(path.with_suffix(".unverified"), trees, tables).rename(path)
        for number in numbers[keep - 1 :] if keep else []:
            old = folder.checkpoints / str(number)
            shutil.rmtree(old.rename(old.with_suffix(".deleted")))  # never half a checkpoint
    except Exception as error:  # Orbax and TensorStore raise many types, Exception included
        raise RunError(f"Cannot save a checkpoint in {folder.path}: {error}") from error


def check_usable(folder: RunFolder) -> None:
    """Saves and reads a trial checkpoint, so that an unusable folder is refused before training."""
    try:
        with tempfile.TemporaryDirectory(prefix=".trial-", dir=folder.path) as trial:
            _write_verified(Path(trial, "0"), {"arrays": {"trial": np.arange(3)}}, {})
    except Exception as error:
        raise InputError(f"Cannot keep checkpoints in {folder.path}: {error}") from error


def read_arrays(path: Path, item: str) -> Arrays:
    """One pytree item of the checkpoint at `path`, verified and migrated."""
    arrays = orbax_items.read_arrays(path, item)
    return _verified(path, item, arrays, checksum(list(arrays.values())))


def read_table(path: Path, item: str) -> dict[str, Any]:
    """One JSON item of the checkpoint at `path`, verified and migrated."""
    table = orbax_items.read_table(path, item)
    return _verified(path, item, table, _table_checksum(table))


def read_newest(folder: RunFolder, read: Callable[[Path], T], only: int | None = None) -> T | None:
    """`read` of checkpoint `only`, or of the newest that it accepts. None if there is none."""
    faults: list[str] = []
    for number in [only] if only else folder.checkpoint_numbers():
        try:
            found = read(path := folder.checkpoints / str(number))
        except Exception as error:
            cause = textwrap.shorten(str(error) or repr(error), 500)
            faults.append(f"The checkpoint {path} cannot be read: {cause}")
            if _is_transient(error):
                break
            continue
        if faults:
            warn("\n".join([*faults, f"Falling back to checkpoint {number}."]))
        return found
    if faults:
        raise InputError("\n".join(faults))
    return None


def _write_verified(path: Path, trees: Mapping[str, Any], tables: Mapping[str, Any]) -> Path:
    checksums = {name: checksum(tree) for name, tree in trees.items()}
    checksums |= {name: _table_checksum(table) for name, table in tables.items()}
    checksums["format_version"] = migrations.format_version()
    orbax_items.write(path, trees, {**tables, "checksums": checksums})
    for name in (*trees, *tables):
        (read_arrays if name in trees else read_table)(path, name)
    return path


def _verified(path: Path, item: str, contents: dict[str, Any], found: int) -> dict[str, Any]:
    # Release 0.1.0 stored no checksums with a study's model, and no version in a checkpoint.
    bare = not (path / "checksums").exists() and not (path / "progress").exists()
    stored = {item: found} if bare else orbax_items.read_table(path, "checksums")
    if stored[item] != found:
        raise ValueError(f"{item} does not match its checksum.")
    return migrations.migrate(item, contents, stored.get("format_version", 1), path)


def _table_checksum(table: Any) -> int:
    return zlib.crc32(json.dumps(table, sort_keys=True).encode())


def _is_transient(error: BaseException | None) -> bool:
    """Whether the machine is at fault and not the file, so that falling back would waste work."""
    if error is None:
        return False
    failing = isinstance(error, OSError) and error.errno not in (None, errno.ENOENT, errno.EINVAL)
    return failing or isinstance(error, MemoryError) or _is_transient(error.__cause__)
