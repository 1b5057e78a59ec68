"""The dataset of an offline run, and what its folder remembers of it."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..common.console import warn
from ..common.files import read_mapping, write_json
from ..config import Config
from ..data.dataset import Dataset
from ..data.episodes import keys_of
from ..data.formats.base import Keys
from ..data.loading import check_readings, load_episodes
from ..data.parts import Part, model_shapes
from ..data.reader import stored_episodes
from ..data.units import Units
from ..errors import InputError
from ..records import EnvSpec
from ..storage import RunFolder, migrations

_MIN_HELD_OUT, _FEW_HELD_OUT = 4, 200
_POLICY_REWARDS = 10.0  # up to it they keep their units, as in an online run that starts from this


@dataclasses.dataclass(frozen=True)
class DataRecord:
    """The contents of data.json."""

    fingerprint: int  # before the units are applied
    can_terminate: bool
    units: Units
    parts: tuple[Part, ...]
    has_reward: bool = True
    first_of: Sequence[str] = ()  # if any, it observes only the first of these that a dataset has
    action_keys: Sequence[str] = ()
    as_released: bool = False  # release 0.2.0 or 0.1.0 wrote it, and its data are read as they did
    unit_actions: bool = False  # as in `Dataset`

    @classmethod
    def read(cls, folder: RunFolder) -> "DataRecord":
        stored, side = read_mapping(folder.data), folder.required_config().env.image_size
        try:
            values: Any = migrations.data_record(stored, side)
            parts = tuple(map(Part.from_json, values["parts"]))
            return cls(**values | {"units": Units(**values["units"]), "parts": parts})
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{folder.data} is damaged: {error}") from error

    def write(self, folder: RunFolder) -> None:
        write_json(folder.data, dataclasses.asdict(self))

    def spec(self, config: Config) -> EnvSpec:
        """That of the run's agent. Only an actor needs to know that the actions are discrete."""
        shapes = model_shapes(self.parts, config.env.image_size)
        discrete = bool(self.units.action_values) and config.offline.learn_policy
        return EnvSpec(shapes, self.units.action_size, self.can_terminate, discrete)


class OfflineData(NamedTuple):
    """A dataset and its two parts, all in the units of the training part."""

    whole: Dataset
    training: Dataset
    held_out: Dataset
    record: DataRecord


def load_data(config: Config, folder: RunFolder) -> OfflineData:
    """Loads a run's dataset. If the run has saved, it must be the one that it learned from."""
    offline = config.offline
    record = DataRecord.read(folder) if folder.has_checkpoint() else None
    dataset = read_episodes(config, offline.data, record, may_stream=True)
    if offline.learn_policy and not dataset.has_reward:
        raise InputError(f"{offline.data} has no reward, which --learn-policy needs.")
    training, held_out = dataset.split(offline.held_out)
    if len(training) < config.train.length or len(held_out) < _MIN_HELD_OUT:
        raise InputError(
            f"{offline.data} holds {len(dataset)} steps. Training needs train.length, "
            f"{config.train.length}, and the analysis needs {_MIN_HELD_OUT} more to be held out "
            "(--held_out)."
        )
    check_readings(f"The training part of {offline.data}", training.is_gap, dataset.parts)
    if len(held_out) < _FEW_HELD_OUT:
        warn(f"Only {len(held_out)} steps are held out, so the scores will be rough.")
    fingerprint = dataset.fingerprint()
    if record is None:
        units = Units.of(training, _POLICY_REWARDS if offline.learn_policy else 1.0)
        about = (dataset.spec.can_terminate, units, dataset.parts, dataset.has_reward)
        record = DataRecord(
            fingerprint, *about, action_keys=dataset.action_keys, unit_actions=dataset.unit_actions
        )
    if record.fingerprint != fingerprint and record.as_released and dataset.notes:
        warn(
            f"The release that began this run misread {offline.data}: {dataset.notes[0]}. It goes "
            "on with the right reading, but a new run would be better."
        )
    elif record.fingerprint != fingerprint:
        raise InputError(
            f"{offline.data} is not the data that {folder.path} learned from. Give that with "
            "--data, or choose another --logdir."
        )
    whole = record.units.apply(dataset)
    return OfflineData(whole, whole[: len(training)], whole[len(training) :], record)


def chosen_keys(config: Config) -> Keys:
    """Those that the settings name."""
    offline = config.offline
    return keys_of(
        offline.observation_keys, offline.action_keys, offline.reward_key, offline.aligned
    )


def read_episodes(
    config: Config, path: Path | str, record: DataRecord | None = None, may_stream: bool = False
) -> Dataset:
    """The dataset at `path`, read as the run with that `record` reads its own."""
    keys, limits = chosen_keys(config), (config.env.image_size, config.offline.max_gib)
    if record is None:
        return load_episodes(path, *limits, keys, may_stream)
    keys = keys._replace(as_released=record.as_released)
    if record.first_of:
        held = stored_episodes(path)[1][0].arrays
        keys = keys._replace(observation=tuple(x for x in record.first_of if x in held)[:1])
    return load_episodes(path, *limits, keys, may_stream, record.parts, record.action_keys)
