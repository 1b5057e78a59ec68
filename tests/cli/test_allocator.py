"""The heap of a command. Each case has its own process, since the choice cannot be undone."""

import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
import ctypes, resource, sys
from ifactor_jax.cli import keep_freed_memory

resource.setrlimit(resource.RLIMIT_AS, (int(sys.argv[1]), resource.RLIM_INFINITY))
keep_freed_memory()
block = ctypes.create_string_buffer(50_000_000)
middle = ctypes.addressof(block) + len(block) // 2
for line in open("/proc/self/smaps"):
    first, *others = line.split()
    if not first.endswith(":"):
        holds_block = middle in range(*(int(x, 16) for x in first.split("-")))
    elif first == "VmFlags:" and holds_block:
        print("hg" in others)
"""


@pytest.mark.skipif(
    not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="it needs Linux's huge pages"
)
@pytest.mark.parametrize(("limit", "huge"), [(-1, "True"), (2**40, "False")])
def test_later_allocations_get_huge_pages_unless_addresses_are_limited(limit, huge):
    command = [sys.executable, "-c", PROGRAM, str(limit)]
    assert subprocess.check_output(command, text=True).strip() == huge
