"""Keeping compiled programs between commands."""

import contextlib
import zlib
from pathlib import Path

import jax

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
            jax.config.update("jax_compilation_cache_dir", str(cache_folder()))
            # A start has dozens of small programs, which JAX would not think worth keeping.
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.02)


def remove_broken_entries(folder: Path) -> None:
    """JAX writes an entry in place, and never replaces one that a kill has cut short."""
    with contextlib.suppress(OSError):  # a run needs no cache
        mark, next_mark = folder / _CHECKED, folder / f"{_CHECKED}.next"
        since = mark.stat().st_mtime_ns if mark.exists() else 0
        next_mark.touch()
        for entry in folder.glob("*-cache"):
            if entry.stat().st_mtime_ns >= since and _is_cut_short(entry.read_bytes()):
                entry.unlink()
        next_mark.replace(mark)


def _is_cut_short(entry: bytes) -> bool:
    stream = zlib.decompressobj()
    try:
        stream.decompress(entry)
    except zlib.error:  # JAX prefers zstd if it has it. A broken entry then costs a compilation.
        return False
    return not stream.eof
