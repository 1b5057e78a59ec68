"""The weights that `--init-from` takes from another run, online or offline."""

from typing import Any

import jax
import numpy as np

from ..agents import TrainState, init_state, make_agent
from ..common.console import warn
from ..config import Config, show, values_of
from ..data.units import Units
from ..errors import InputError
from ..records import EnvSpec
from ..storage import RunFolder, checkpoints
from ..storage.orbax_items import by_path
from .configure import weights_need
from .forms import action_limits
from .offline_data import DataRecord

_SAME_RANGE = 0.1  # of an action's range, within which a dataset's counts as the environment's


def warm_start(config: Config, spec: EnvSpec) -> TrainState:
    """The state of the run in `train.init_from`, in the form of this run's."""
    folder = RunFolder(config.train.init_from)
    theirs = folder.required_config()
    if theirs.is_online:
        folder.check_spec(spec)
    ours = values_of(config)
    changes = [
        f"  {name}: there {show(value)}, here {show(ours[name])}\n"
        for name, value in weights_need(theirs).items()
        if ours[name] != value
    ]
    if changes:
        raise InputError(
            f"The networks of {folder.path} differ from this run's:\n{''.join(changes)}"
            "Leave out the flags that change them, such as --preset or --agent."
        )
    if theirs.is_online:
        return checkpoints.require(folder, make_agent(theirs, spec)).state
    return _from_offline(folder, theirs, config, spec)


def _from_offline(folder: RunFolder, theirs: Config, config: Config, spec: EnvSpec) -> TrainState:
    """What the dataset could not teach, such as an actor or an ending, starts anew."""
    record = DataRecord.read(folder)
    learned, units = record.spec(theirs), record.units
    one_hot = bool(units.action_values)
    same_sizes = learned.observation == spec.observation and learned.action_size == spec.action_size
    if not same_sizes or one_hot != spec.discrete:
        raise InputError(
            f"{folder.path} learned from {learned.describe()}, and this environment has "
            f"{spec.describe()}."
        )
    if units.vector_mean and not config.model.standardise:
        raise InputError(
            f"{folder.path} learned from standardised vectors: add --model.standardise."
        )
    if not one_hot:
        _check_actions(folder, np.array(units.action_scale), spec)
    source = checkpoints.require(folder, make_agent(theirs, learned)).state
    fresh = jax.device_get(init_state(make_agent(config, spec), config.seed))
    taken = by_path(source) | {
        f"agent/world/params/scales/{k}": x for k, x in _scales(units).items()
    }
    if not theirs.offline.learn_policy:  # with discrete actions its actor has another shape
        taken = {name: x for name, x in taken.items() if not name.startswith("agent/actor/")}
    leaves = [np.asarray(taken.get(name, x), x.dtype) for name, x in by_path(fresh).items()]
    return jax.tree.unflatten(jax.tree.structure(fresh), leaves)


def _check_actions(folder: RunFolder, scale: np.ndarray, spec: EnvSpec) -> None:
    """The offline run divided its actions by `scale`, and an online one maps its limits to ±1."""
    low, high = action_limits(spec)
    if (np.maximum(np.abs(high - scale), np.abs(low + scale)) > _SAME_RANGE * (high - low)).any():
        warn(
            f"{folder.path} learned from actions within ±{scale.round(3).tolist()}, and this "
            "environment has other limits. The model must first learn their new meaning."
        )


def _scales(units: Units) -> dict[str, Any]:
    """`model.standardise`'s statistics that give the dataset's units."""
    return {
        "mean": units.vector_mean,
        "variance": np.square(units.vector_std),
        "reward_square": units.reward_scale**2,
        "reward_most": units.reward_scale,
    }
