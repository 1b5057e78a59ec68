"""The recordings of an offline run, and what its folder remembers of them."""

import dataclasses
import json
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError, warn
from ..files import write_json
from ..recordings.loading import load_recording
from ..recordings.recording import Recording
from ..recordings.units import Units
from ..settings.schema import Config
from .run_folder import RunFolder

_LEAST_HELD_OUT, _FEW_HELD_OUT = 4, 200


@dataclasses.dataclass(frozen=True)
class DataRecord:
    """The contents of data.json."""

    fingerprint: int  # before the units are applied
    can_terminate: bool
    units: Units

    @classmethod
    def read(cls, folder: RunFolder) -> "DataRecord":
        try:
            values = json.loads(folder.data.read_text(encoding="utf-8-sig"))
            return cls(**values | {"units": Units(**values["units"])})
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{folder.data} is missing or damaged: {error}") from error

    def write(self, folder: RunFolder) -> None:
        write_json(folder.data, dataclasses.asdict(self))


class OfflineData(NamedTuple):
    """In the units of the training part."""

    whole: Recording
    training: Recording
    held_out: Recording
    record: DataRecord


def load_data(config: Config, folder: RunFolder) -> OfflineData:
    """All of a run's data. If the run has saved, it must be what that learned."""
    offline = config.offline
    recording = read_episodes(config, offline.data)
    training, held_out = recording.split(offline.held_out)
    if len(training) < config.train.length or len(held_out) < _LEAST_HELD_OUT:
        raise InputError(
            f"{offline.data} holds {len(recording)} steps. Training needs train.length, "
            f"{config.train.length}, and the analysis needs {_LEAST_HELD_OUT} more to be held out "
            "(--held_out)."
        )
    if len(held_out) < _FEW_HELD_OUT:
        warn(f"Only {len(held_out)} steps are held out, so the scores will be rough.")
    fingerprint = recording.fingerprint()
    if folder.has_checkpoint():
        record = DataRecord.read(folder)
    else:
        record = DataRecord(fingerprint, recording.spec.can_terminate, Units.of(training))
    if record.fingerprint != fingerprint:
        raise InputError(
            f"{offline.data} is not the data that {folder.path} learned from. Give that with "
            "--data, or choose another --logdir."
        )
    whole = record.units.apply(recording)
    return OfflineData(whole, whole[: len(training)], whole[len(training) :], record)


def read_episodes(config: Config, path: Path | str) -> Recording:
    return load_recording(path, config.env.image_size, config.offline.max_gib)
