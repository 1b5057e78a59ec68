"""Opening a saved run: for `ifactor_jax.analysis`, or to encode new recordings."""

from .runtime.groups_run import load_group_model
from .runtime.saved_run import encode, load_run

__all__ = ["encode", "load_group_model", "load_run"]
