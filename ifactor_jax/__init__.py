"""IFactor in JAX. The Flax modules are in `ifactor_jax.nets`, the losses in `.objectives`."""

import importlib
from typing import TYPE_CHECKING, Any

from .errors import InputError, RunError
from .registry import register

if TYPE_CHECKING:
    from .analysis.saved_run import encode_recordings, load_run
    from .data.episodes import Episode, load_dataset
    from .data.formats.base import StoredEpisodes
    from .envs.device.base import DeviceEnv, StepResult, batched
    from .envs.device.gymnax import FromGymnax
    from .groups.trained import load_group_model
    from .launch.api import train
    from .planning import plan
    from .policy import Policy, PolicyState, load_policy
    from .predictor import WorldModel, load_world_model
    from .records import ArraySpec, EnvSpec

# Each is imported on first use, since workers and `--help` must start without JAX.
_MODULES = {
    "ArraySpec": ".records",
    "DeviceEnv": ".envs.device.base",
    "EnvSpec": ".records",
    "Episode": ".data.episodes",
    "FromGymnax": ".envs.device.gymnax",
    "Policy": ".policy",
    "PolicyState": ".policy",
    "StepResult": ".envs.device.base",
    "StoredEpisodes": ".data.formats.base",
    "WorldModel": ".predictor",
    "batched": ".envs.device.base",
    "encode_recordings": ".analysis.saved_run",
    "load_dataset": ".data.episodes",
    "load_group_model": ".groups.trained",
    "load_policy": ".policy",
    "load_run": ".analysis.saved_run",
    "load_world_model": ".predictor",
    "plan": ".planning",
    "train": ".launch.api",
}
__all__ = ["InputError", "RunError", "register", *_MODULES]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name], __name__), name)
