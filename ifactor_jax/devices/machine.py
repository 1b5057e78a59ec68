"""What this machine has: its kind of device, its number formats and its memory."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path

import jax
import psutil

GIB = 2**30


def on_cpu() -> bool:
    """Whether JAX has no accelerator."""
    return jax.default_backend() == "cpu"


def host_device() -> jax.Device:
    """This host's CPU, or else its first device if JAX_PLATFORMS leaves the CPU out."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        return jax.local_devices()[0]


def describe_device() -> str:
    """The platform and model of the first device."""
    device = jax.local_devices()[0]
    return f"{device.platform} ({_cpu_info('model name') if on_cpu() else device.device_kind})"


def has_bfloat16() -> bool:
    """Whether the first device has bfloat16 in hardware."""
    if on_cpu():
        return bool({"avx512_bf16", "amx_bf16"} & set(_cpu_info("flags").split()))
    # NVIDIA GPUs have it from compute capability 8, and all TPUs have it.
    capability = str(getattr(jax.local_devices()[0], "compute_capability", "8"))
    return not capability.startswith(("5.", "6.", "7."))


def free_host_memory() -> float:
    """The bytes that this process may still take."""
    used = psutil.Process().memory_info().rss
    return min([psutil.virtual_memory().available, *(limit - used for limit in _memory_limits())])


def free_device_memory() -> float:
    """Of one accelerator, in bytes."""
    stats = device_memory()
    return stats.get("bytes_limit", math.inf) - stats.get("bytes_in_use", 0)


def device_memory() -> dict[str, int]:
    """The first device's memory statistics, or none."""
    return jax.local_devices()[0].memory_stats() or {}  # some allocators keep no count


def _memory_limits(root: Path = Path("/")) -> Iterator[int]:
    """Those of this process's control group and all above it, as Docker and Slurm set them."""
    groups = ["0::/"]
    with contextlib.suppress(OSError):
        groups += (root / "proc/self/cgroup").read_text().splitlines()
    for _, controllers, group in (line.split(":", 2) for line in groups):
        if controllers and "memory" not in controllers.split(","):
            continue
        folder, name = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
        for level in (own := Path(group.lstrip("/")), *own.parents):
            with contextlib.suppress(OSError, ValueError):  # it has none, or says "max"
                yield int((root / "sys/fs/cgroup" / folder / level / name).read_text())


def _cpu_info(field: str) -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith(field):
                return line.partition(":")[2].strip()
    return "unknown"
