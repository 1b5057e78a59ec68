"""The choices that depend on the device: precision, scan length, compiler options and memory."""

import contextlib
import math
import os
from pathlib import Path
from typing import Any

import jax
import numpy as np
import psutil

from ..errors import InputError
from ..settings.schema import Config

GIB = 2**30


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def describe_device() -> str:
    device = jax.local_devices()[0]
    return f"{device.platform} ({_cpu_info('model name') if on_cpu() else device.device_kind})"


def choose_precision(setting: str) -> str:
    """bfloat16 where the hardware has it and, on a CPU, where JAX is new enough to use it."""
    if setting != "auto":
        return setting
    if on_cpu():
        native = bool({"avx512_bf16", "amx_bf16"} & set(_cpu_info("flags").split()))
        native &= jax.__version_info__ >= (0, 12)
    else:  # NVIDIA GPUs have it from compute capability 8
        capability = str(getattr(jax.local_devices()[0], "compute_capability", "8"))
        native = not capability.startswith(("5.", "6.", "7."))
    return "bfloat16" if native else "float32"


def choose_scan_length(config: Config) -> int:
    """The longest scan within the setting that divides a round, so no result depends on it."""
    seconds_of_work = (2 if config.model.images == "conv" else 25) if on_cpu() else 100
    most, updates = config.train.scan_length or seconds_of_work, config.train.round_updates
    return max(n for n in range(1, min(most, updates) + 1) if updates % n == 0)


def compiler_options(precision: str) -> dict[str, Any]:
    """Options for the train step.

    On a CPU, XLA gives matrix products to YNNPACK, which is slower than Eigen on the thin
    float32 ones that dominate an update. bfloat16 needs it, though.
    """
    if not on_cpu() or precision != "float32":
        return {}
    options = {"xla_cpu_experimental_ynn_fusion_type": "reduce"}
    try:
        jax.jit(lambda x: x, compiler_options=options).lower(np.float32(0)).compile()
    except jax.errors.JaxRuntimeError:  # the option is experimental, and not in every JAX
        return {}
    return options


def enable_compilation_cache() -> None:
    """Keeps compiled programs between commands, in JAX's configured folder if there is one."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        jax.config.update("jax_compilation_cache_dir", str(base / "ifactor-jax"))


def check_replay_fits(size: int) -> None:
    free = _free_memory()
    if size > 0.9 * free:
        raise InputError(
            f"The replay needs {size / GIB:.1f} GiB, but {free / GIB:.1f} GiB are free on "
            f"{describe_device()}. Lower --train.replay_steps to keep only the newest steps."
        )


def peak_memory() -> int:
    """The most bytes this process has used on its device, or 0 if that is not known."""
    if not on_cpu():
        return _device_memory().get("peak_bytes_in_use", 0)
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if psutil.MACOS else 1024)


def _device_memory() -> dict[str, int]:
    return jax.local_devices()[0].memory_stats() or {}  # some allocators keep no count


def _free_memory() -> float:
    if not on_cpu():
        stats = _device_memory()
        return stats.get("bytes_limit", math.inf) - stats.get("bytes_in_use", 0)
    free = int(psutil.virtual_memory().available)
    with contextlib.suppress(OSError, ValueError):  # a container's limit, if there is one
        limit = int(Path("/sys/fs/cgroup/memory.max").read_text())
        free = min(free, limit - psutil.Process().memory_info().rss)
    return free


def _cpu_info(field: str) -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith(field):
                return line.partition(":")[2].strip()
    return "unknown"
