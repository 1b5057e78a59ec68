"""Opening a saved run, for `ifactor_jax.analysis`."""

from .runtime.saved_run import load_run

__all__ = ["load_run"]
