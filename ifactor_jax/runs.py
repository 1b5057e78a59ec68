"""Opening a saved run: for `ifactor_jax.analysis`, or to encode new recordings."""

from .runtime.saved_run import encode, load_run

__all__ = ["encode", "load_run"]
