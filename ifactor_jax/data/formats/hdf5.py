"""What the formats in HDF5 files share."""

from pathlib import Path
from typing import Any

from ...errors import InputError
from .base import library


def open_hdf5(path: Path) -> Any:
    """The file, or None if the path is not named like one. It closes with its last array."""
    if not path.is_file() or path.suffix.lower() not in (".hdf5", ".h5", ".hdf"):
        return None
    try:
        return library("h5py", path, "hdf5").File(path, "r")
    except OSError as error:
        raise InputError(f"{path} is truncated, damaged or not an HDF5 file: {error}") from error


def arrays_in(group: Any, prefix: str = "") -> dict[str, Any]:
    """Every array below a group that has rows, by its path there."""
    found: dict[str, Any] = {}
    for name, item in group.items():
        if hasattr(item, "items"):
            found |= arrays_in(item, f"{prefix}{name}/")
        elif item is not None and item.shape:
            found[prefix + name] = item
    return found
