"""The parts that a run can name, by kind. `register` adds one, from this package or any other.

A part that is registered as "module:attribute" is imported on first use, so that `--help` and the
environment workers start without JAX. Only what is registered is ever imported: a name in a stored
file is not enough. CONTRIBUTING.md has an example of each kind.
"""

import inspect
import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from .errors import InputError, suggest

Factory = Callable[..., Any] | str

_KINDS = ("agent", "regulariser", "separator", "env", "format", "logger")
_PARTS: dict[str, dict[str, Factory]] = {kind: {} for kind in _KINDS}

# The flag that names a part of each kind.
FLAGS = {"agent": "agent", "regulariser": "model.regularisers", "separator": "model.separator"}
_MEMBERS = {
    "agent": "init update act policy_params init_carry",
    "regulariser": "init losses",
    "separator": "key init embed decode losses",
}


def register(kind: str, name: str, factory: Factory) -> None:
    """Makes a part available under `name`, in place of any that had this name.

    Args:
        kind: "agent", "regulariser", "separator", "env" or "format".
        name: what the settings, and so a stored run, call it.
        factory: the function or class that makes it, or "module:attribute" to import it later.
    """
    if kind not in _PARTS:
        raise InputError(f"The kinds of parts are {', '.join(_PARTS)}, not {kind!r}.")
    if not isinstance(name, str) or name == "none" or name.replace(",", " ").split() != [name]:
        raise InputError(f"A part's name must be one word other than none, not {name!r}.")
    if not callable(factory) and not (isinstance(factory, str) and ":" in factory):
        raise InputError(f"{name} needs a function, a class or 'module:attribute': {factory!r}")
    _PARTS[kind][name] = factory


def names(kind: str) -> list[str]:
    """Those of one kind, in the order in which they were registered."""
    return list(_PARTS[kind])


def allow(settings: Mapping[str, Any]) -> None:
    """Registers the parts "module:attribute" in settings that the user has just written."""
    for kind, flag in FLAGS.items():
        value = settings.get(flag) or ()
        text = value if isinstance(value, str) else " ".join(value)
        for name in text.replace(",", " ").split():
            if ":" in name and name not in _PARTS[kind]:
                register(kind, name, name)


def require(*parts: tuple[str, str]) -> None:
    """Refuses the (kind, name) pairs that are not registered, and says how to register each."""
    if missing := [(kind, name) for kind, name in parts if name not in _PARTS[kind]]:
        raise InputError("\n".join(_how_to_register(*part) for part in missing))


def load(kind: str, name: str) -> Any:
    """The factory of a registered part."""
    require((kind, name))
    if callable(factory := _PARTS[kind][name]):
        return factory
    module, _, attribute = factory.partition(":")
    is_ours = module.startswith(f"{__package__}.")
    found = getattr((import_module if is_ours else import_named)(module), attribute, None)
    if not callable(found):
        raise InputError(f"The module {module} has no function or class {attribute!r}.")
    return found


def make(kind: str, name: str, *arguments: Any) -> Any:
    """An agent, a regulariser or a separator. It refuses a factory of another kind of part."""
    factory = load(kind, name)
    try:
        inspect.signature(factory).bind(*arguments)
    except TypeError as error:
        takes = ", ".join(type(x).__name__ for x in arguments)
        raise InputError(f"The {kind} {name} must take ({takes}): {error}.") from None
    part = factory(*arguments)
    if lacking := [x for x in _MEMBERS[kind].split() if not hasattr(part, x)]:
        raise InputError(f"{name} gives no {kind}: {type(part).__name__} has no {lacking[0]}.")
    return part


def import_named(module: str) -> ModuleType:
    """A module that the user has named, which may lie in the current folder."""
    if (here := str(Path.cwd())) not in sys.path:  # the installed command does not look there
        sys.path.append(here)
    if not all(word.isidentifier() for word in module.split(".")):
        raise InputError(f"{module!r} is not the name of a module, such as package.module.")
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(f"Cannot import {module}: {error}") from error


def _how_to_register(kind: str, name: str) -> str:
    if ":" in name and kind in FLAGS:
        return (
            f"This run's {kind} is {name}, and code is never imported because a stored file names "
            f"it. If you trust it, add --{FLAGS[kind]}={name}, or first call "
            f"ifactor_jax.register({kind!r}, {name!r}, {name!r})."
        )
    return (
        f"The {kind} {name} is not one of {', '.join(names(kind))}.{suggest(name, names(kind))} "
        f"For your own, first call ifactor_jax.register({kind!r}, {name!r}, make), or add "
        "--import=MODULE for a module that does."
    )


_BUILT_IN = {
    "agent": {  # (Config, EnvSpec, Compute) -> Agent
        "ifactor": "method:make_ifactor",
        "dreamer": "baselines.dreamer:make",
        "denoised_mdp": "baselines.denoised_mdp:make",
        "tia": "baselines.tia:make",
        "curl": "baselines.model_free.curl:make",
        "dbc": "baselines.model_free.dbc:make",
        "pisac": "baselines.model_free.pisac:make",
        "sac": "baselines.sac:make",
    },
    "separator": {  # ModelSpec -> Separator
        "object_gate": "separators.object_gate:ObjectGate",
        "sensor_gate": "separators.sensor_gate:make",
        "pixel_gate": "separators._stored.pixel_gate:GatedImage",
        "colour_key": "separators._stored.colour_key:Foreground",
    },
    "env": {  # (Config, scoring) -> MakeEnv or DeviceEnv; its name is also its command
        "dmc": "envs.sources:control_suite",
        "cartpole": "envs.device.cartpole:make",
        "robodesk": "envs.sources:robodesk",
        "gym": "envs.sources:users_own",
        "offline": "envs.sources:no_environment",
        "sac": "launch.frozen_features:make",
    },
    "format": {  # path -> StoredEpisodes; a dataset is read by the last one that finds any
        "npz": "data.formats.npz:ours",
        "drq_v2": "data.formats.npz:drq_v2",
        "vd4rl": "data.formats.npz:vd4rl",
        "dreamer_v3": "data.formats.dreamer_v3:dreamer_v3",
        "parquet": "data.formats.tables:parquet",
        "csv": "data.formats.tables:csv",
        "d4rl": "data.formats.hdf5:d4rl",
        "robomimic": "data.formats.hdf5:robomimic",
        "vd4rl_hdf5": "data.formats.hdf5:vd4rl_shards",
        "minari": "data.formats.minari:minari",
        "lerobot": "data.formats.lerobot:lerobot",
        "replay": "storage.replay_format:replay",
    },
    "logger": {  # (Config, the run folder's path) -> Logger
        "wandb": "loggers.wandb:WandbLogger",
        "mlflow": "loggers.mlflow:MlflowLogger",
    },
}

for _kind, _parts in _BUILT_IN.items():
    for _name, _path in _parts.items():
        register(_kind, _name, f"{__package__}.{_path}")
