"""How a command takes memory. Each choice affects the whole process, so only commands make it."""

import contextlib
import ctypes
import functools
import gc
import os
import platform
from collections.abc import Iterator

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_MAX = -1, -2, -4  # from glibc's malloc.h
_THREAD_HEAP_BYTES = 64 << 20


@functools.cache
def keep_freed_memory() -> None:
    """So that a CPU does not fault an update's temporaries in at every scan. It needs glibc."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_MAX, 0)
        libc.mallopt(_TRIM_THRESHOLD, -1)
        # With this padding a thread keeps its heaps too. One arena for all threads would also do
        # that, but compiling leaves it so fragmented that every later allocation is slow.
        libc.mallopt(_TOP_PAD, _THREAD_HEAP_BYTES)


@contextlib.contextmanager
def rare_garbage_collections() -> Iterator[None]:
    """Importing and tracing make a million lasting objects, which each full collection reads."""
    usual = gc.get_threshold()
    gc.set_threshold(*map(max, usual, (2000, 10, 1000)))
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def share_the_gpu() -> None:
    """Takes its memory as needed, where JAX would take 75% at once. Call it before JAX starts."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
