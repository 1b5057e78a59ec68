import os
from pathlib import Path

import jax
import pytest

jax.config.update("jax_num_cpu_devices", 2)  # training takes only the first unless told otherwise


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """The tests and their subprocesses share compiled programs, outside the user's own cache.

    Set IFACTOR_TEST_CACHE to a folder to keep them between test runs.
    """
    cache = Path(os.environ.get("IFACTOR_TEST_CACHE") or tmp_path_factory.mktemp("cache"))
    os.environ["XDG_CACHE_HOME"] = str(cache)
    jax.config.update("jax_compilation_cache_dir", str(cache / "ifactor-jax"))
    # Compiling is most of a test's time.
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
    jax.config.update("jax_disable_most_optimizations", True)
