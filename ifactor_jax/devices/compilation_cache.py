"""Keeping compiled programs between commands."""

import contextlib
from pathlib import Path

import jax
from jax.experimental.compilation_cache import compilation_cache

from ..common.files import cache_folder
from ..errors import InputError
from . import hosts

_CHECKED = "checked"  # an empty file, older than every entry that has not been checked


def enable_compilation_cache() -> None:
    """It uses JAX's configured folder if there is one. A user with no home goes without."""
    # Only host 0 would fill a cache of its own, and GPU hosts must compile together.
    if jax.config.values["jax_compilation_cache_dir"] is None and hosts.count() == 1:
        with contextlib.suppress(InputError):
            remove_broken_entries(cache_folder())
            compilation_cache.set_cache_dir(str(cache_folder()))


def remove_broken_entries(folder: Path) -> None:
    """JAX writes an entry in place, and never replaces one that a kill has cut short."""
    with contextlib.suppress(OSError, ImportError):  # a run needs no cache
        from jax._src.compilation_cache import decompress_executable

        mark, next_mark = folder / _CHECKED, folder / f"{_CHECKED}.next"
        since = mark.stat().st_mtime_ns if mark.exists() else 0
        next_mark.touch()
        for entry in folder.glob("*-cache"):
            if entry.stat().st_mtime_ns >= since:
                try:
                    decompress_executable(entry.read_bytes())
                except Exception:  # each compressor has its own type
                    entry.unlink()
        next_mark.replace(mark)
