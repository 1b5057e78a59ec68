"""How a command takes memory. Each choice affects the whole process, so only commands make it."""

import contextlib
import ctypes
import functools
import mmap
import os
import platform
import resource
from pathlib import Path

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # from glibc's malloc.h
_HUGE_HEAP_BYTES = 8 << 30
_STRICT_OVERCOMMIT = "2"


@functools.cache
def keep_freed_memory() -> None:
    """So that a CPU does not fault an update's temporaries in at every scan. It needs glibc."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_MAX, 0)
        libc.mallopt(_TRIM_THRESHOLD, -1)
        libc.mallopt(_ARENA_MAX, 1)  # a thread's own arena would still return its memory
        with contextlib.suppress(OSError):  # a sandbox may hide /proc
            if _addresses_are_free():
                _ask_for_huge_pages(libc)


def share_the_gpu() -> None:
    """Takes its memory as needed, where JAX would take 75% at once. Call it before JAX starts."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def _ask_for_huge_pages(libc: ctypes.CDLL) -> None:
    """Grows the heap by addresses that Linux will back with 2 MB pages once they are used.

    An update walks through far more 4 kB pages than a CPU can keep translated.
    """
    size = min(_HUGE_HEAP_BYTES, os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE // 4)
    libc.valloc.restype = ctypes.c_void_p
    start = ctypes.c_void_p(libc.valloc(ctypes.c_size_t(size)))
    if start:
        libc.madvise(start, ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)
        libc.free(start)


def _addresses_are_free() -> bool:
    """Whether addresses that are never used count against no limit."""
    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    overcommit = Path("/proc/sys/vm/overcommit_memory").read_text().strip()
    return set(limits) == {resource.RLIM_INFINITY} and overcommit != _STRICT_OVERCOMMIT
