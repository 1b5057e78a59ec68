"""The weights that `--init-from` takes from another run, online or offline."""

import dataclasses
import re
from pathlib import Path
from typing import Any

import jax
import numpy as np

from ..agents import TrainState, init_state, make_agent
from ..common.action_units import ActionUnits
from ..config import Config, show, values_of
from ..data.reader import stored_episodes
from ..data.units import Units
from ..envs.host.spaces import Packing
from ..errors import InputError
from ..records import EnvSpec
from ..storage import RunFolder, checkpoints
from ..storage.orbax_items import by_path
from .configure import weights_need
from .offline_data import DataRecord

_SAME_RANGE = 0.05  # of an action's range: a dataset's extremes fall a little short of the limits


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


def inherited_offset(config: Config, packing: Packing | None) -> tuple[float, ...]:
    """The `vector_offset` for those weights. Only Gymnasium's environments, which pack, get one."""
    folder = RunFolder(config.train.init_from)
    if folder.required_config().is_online:
        return folder.stored_spec().vector_offset
    mean = np.array(DataRecord.read(folder).units.vector_mean)
    vector = packing.spec.observation.get("vector") if packing else None
    return (
        packing.observations.offset(mean) if packing and vector == (mean.shape, "float32") else ()
    )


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
    if _has_unit_actions(record, theirs):
        spec = dataclasses.replace(spec, action_low=-1, action_high=1)
    data, own = units.actions, ActionUnits.of(spec)
    _check_actions(folder, data, own, theirs.offline.learn_policy)
    agent: Any = make_agent(theirs, learned)
    source = checkpoints.require(folder, agent).state
    source = source.replace(agent=agent.warm_start(source.agent, source.agent))  # those in use
    if not one_hot:
        varied, params = data.reach > 0, source.agent.world.params
        scale = varied * own.reach / np.where(varied, data.reach, 1)
        shift = varied * data.to_agent(own.centre)
        params["rssm"] = agent.world.rssm.for_other_actions(params["rssm"], scale, shift)
    fresh = jax.device_get(init_state(make_agent(config, spec), config.seed))
    taken = by_path(source) | {
        f"agent/world/params/scales/{k}": x for k, x in _scales(units, spec).items()
    }
    if not theirs.offline.learn_policy:  # with discrete actions its actor has another shape
        taken = {name: x for name, x in taken.items() if not name.startswith("agent/actor/")}
    leaves = [  # an average of weights starts at those weights
        np.asarray(taken.get(re.sub("average/(world|actor)/", r"\1/params/", name), x), x.dtype)
        for name, x in by_path(fresh).items()
    ]
    return jax.tree.unflatten(jax.tree.structure(fresh), leaves)


def _has_unit_actions(record: DataRecord, config: Config) -> bool:
    """Whether the data's -1 and 1 were an environment's limits. An old run's data must tell."""
    if not record.as_released or not Path(config.offline.data).exists():
        return record.unit_actions
    first = stored_episodes(config.offline.data)[1][0]
    return first.unit_actions or first.packed


def _check_actions(folder: RunFolder, data: ActionUnits, own: ActionUnits, has_actor: bool) -> None:
    """A world model can be converted to other limits. An actor cannot: it saturates at its own."""
    both = f"{folder.path} learned from actions in {data.describe()}, and this environment has "
    both += f"{own.describe()}."
    if list(map(tuple, data.choices)) != list(map(tuple, own.choices)):
        raise InputError(both)
    gaps = np.abs(np.subtract([data.low, data.high], [own.low, own.high]))
    if has_actor and (gaps > _SAME_RANGE * 2 * own.reach).any():
        raise InputError(
            f"{both} Its policy would act wrongly there. Give the environment the same limits, or "
            "start from a run without --learn-policy, whose world model fits any."
        )


def _scales(units: Units, spec: EnvSpec) -> dict[str, Any]:
    """`model.standardise`'s statistics that give the dataset's units."""
    return {
        "mean": np.subtract(units.vector_mean, spec.vector_offset or 0),
        "variance": np.square(units.vector_std),
        "reward_square": units.reward_scale**2,
        "reward_most": units.reward_scale,
    }
