import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """The tests and their subprocesses share compiled programs, outside the user's own cache."""
    import jax

    os.environ["XDG_CACHE_HOME"] = str(cache := tmp_path_factory.mktemp("cache"))
    jax.config.update("jax_compilation_cache_dir", str(cache / "ifactor-jax"))
