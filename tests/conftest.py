import gc
import importlib.util
import os
from pathlib import Path

import jax
import pytest
import threadpoolctl
from toys import COUNTING_AGENT

from ifactor_jax import registry
from ifactor_jax.cli import keep_freed_memory
from ifactor_jax.config import preset
from ifactor_jax.devices import arithmetic
from ifactor_jax.envs.host import rendering, vector

os.environ["XLA_FLAGS"] = (  # compiling is most of a test's time
    "--xla_cpu_opt_preset=CPU_OPT_PRESET_FAST_COMPILE --xla_cpu_parallel_codegen_split_count=1"
)
jax.config.update("jax_num_cpu_devices", 2)  # training takes only the first unless told otherwise
gc.set_threshold(100_000, 50, 100)  # tracing makes so many objects that collecting them dominates
keep_freed_memory()
if importlib.util.find_spec("triton"):  # PyTorch loads it late, which crashes once Mesa is loaded
    importlib.import_module("triton")


@pytest.fixture(scope="session", autouse=True)
def shared_machine(tmp_path_factory):
    """All test processes share compiled programs, outside the user's own cache, and the cores.

    Set IFACTOR_TEST_CACHE to a folder to keep the programs between test runs.
    """
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    cache = Path(os.environ.get("IFACTOR_TEST_CACHE") or base / "cache")
    os.environ["XDG_CACHE_HOME"] = str(cache)
    for name, value in {
        "jax_compilation_cache_dir": str(cache / "ifactor-jax"),
        "jax_compilation_cache_max_size": 2**32,  # with a limit, JAX locks the cache to write
        "jax_persistent_cache_min_compile_time_secs": 0.1,
        "jax_disable_most_optimizations": True,
        "jax_traceback_in_locations_limit": 0,
    }.items():
        os.environ[name.upper()] = str(value)
        jax.config.update(name, value)
    with pytest.MonkeyPatch.context() as patch:  # no test may depend on a timing
        patch.setattr(arithmetic, "seconds", lambda _: [1.0, 1.0])
        for name in ("small", "paper"):
            arithmetic.choose(preset(name))
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its waiting threads spin
    threadpoolctl.threadpool_limits(1)


@pytest.fixture(scope="module")
def counting_agent():
    """Registers `--agent=counting`, as CONTRIBUTING.md says to."""
    registry.register("agent", "counting", COUNTING_AGENT)


@pytest.fixture(scope="module")
def no_workers():
    """Steps every host environment in this process, which saves a second for each worker."""
    rendering.import_suite()  # a worker that needs no images would turn rendering off for good
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(vector, "Remote", vector.Local)
        yield


@pytest.fixture(scope="module")
def no_report():
    """Skips the world model's images, which are compiled anew for each length of episode."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ifactor_jax.method.WorldModelAgent.report", lambda *_: {})
        yield
