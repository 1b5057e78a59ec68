"""A run's folder: what is where, and whether a command may continue in it."""

import contextlib
import dataclasses
import json
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..common.files import read_mapping
from ..config import Config, departures, differences, override, show
from ..errors import InputError
from ..records import EnvSpec
from . import lock
from .config_files import read_settings, read_table, study_of


class RunFolder:
    """The paths of one run, and what they hold. It need not exist yet."""

    def __init__(self, path: Path | str) -> None:
        if re.match(r"[A-Za-z][\w+.-]+:/", str(path)) and not os.path.lexists(path):
            raise InputError(f"{path} is an address, and a run needs a folder. Mount it first.")
        try:
            self.path = Path(path).expanduser().resolve()  # Orbax takes absolute paths only
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):  # it may be data
                (self.path / "config.json").stat()
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(f"Cannot use {str(path)!r} as a run folder: {error}") from error
        self.config = self.path / "config.json"
        self.metrics = self.path / "metrics.jsonl"
        self.result = self.path / "result.json"
        self.checkpoints = self.path / "checkpoints"
        self.damaged = self.path / "damaged"
        self.replay = self.path / "replay"
        self.evaluation = self.path / "evaluation"
        self.analysis = self.path / "analysis"
        self.data = self.path / "data.json"
        self.latents = self.path / "latents.npz"
        self.forecaster = self.path / "forecaster.npz"

    def stored_config(self) -> Config | None:
        """That of the run in this folder, if there is one."""
        if self.config.exists():
            settings = read_settings(self.config)
            if "preset" not in settings:
                raise InputError(f"{self.config} is not a run's. Choose another folder.")
            # A setting that is newer than the run takes its plain default, whatever the preset's.
            return override(Config(), settings)
        for path in (self.metrics, self.result, self.checkpoints, self.replay):
            if path.exists():
                raise InputError(
                    f"{self.path} holds {path.name} but no config.json, so it is not a run that "
                    "can be resumed. Choose another folder."
                )
        return None

    def required_config(self) -> Config:
        config = self.stored_config()
        if config is None:
            raise InputError(f"{self.path} is not a run folder: it has no config.json.")
        return config

    def chosen(self, config: Config) -> list[str]:
        """The settings that were not defaults when this run, with that `config`, began."""
        if self.has_checkpoint():
            return names if isinstance(names := read_table(self.config).get("chosen"), list) else []
        is_lent = bool(config.train.init_from)
        return [x.name for x in departures(config) if not (is_lent and x.rule.architecture)]

    def stored_choices(self, device: str) -> dict[str, Any] | None:
        """What the automatic settings came to, if the run last trained on that device."""
        table = read_table(self.config) if self.config.exists() else {}
        return table.get("resolved") if table.get("devices") == [device] else None

    def stored_spec(self) -> EnvSpec:
        """The observations and actions that an online run was trained on."""
        try:
            return EnvSpec.from_json(read_table(self.config)["environment"])
        except (KeyError, TypeError, IndexError, AttributeError) as error:
            raise InputError(
                f"{self.config} does not describe an environment: {error!r}"
            ) from error

    def check_spec(self, spec: EnvSpec) -> None:
        """Refuses an environment that the weights saved here do not fit."""
        if self.has_checkpoint() and not (stored := self.stored_spec()).fits(spec):
            raise InputError(
                f"{self.path} learned in an environment with {stored.describe()}, but this one "
                f"has {spec.describe()}."
            )

    def stored_result(self) -> dict[str, Any] | None:
        """None until the run has reached its budget."""
        return read_mapping(self.result) if self.result.exists() else None

    def logged(self) -> list[dict[str, float]]:
        """The lines of metrics.jsonl, less a last one that a process was still writing."""
        try:
            text = self.metrics.read_text(encoding="utf-8-sig") if self.metrics.exists() else ""
            *whole, last = text.split("\n")
            whole += [last] if last.rstrip().endswith("}") else []
            return [json.loads(line) for line in whole if line.strip()]
        except (ValueError, RecursionError) as error:
            raise InputError(f"{self.metrics} is damaged: {error}") from error

    def checkpoint_numbers(self) -> list[int]:
        """Newest first. An unfinished save still has a suffix on its name."""
        names = (path.name for path in self.checkpoints.glob("[0-9]*"))
        return sorted((int(name) for name in names if name.isdecimal()), reverse=True)

    def has_checkpoint(self) -> bool:
        return bool(self.checkpoint_numbers())

    def set_aside(self, paths: Iterable[Path]) -> Path:
        """Moves them, with a copy of the log, to a new folder in `damaged`, and returns that."""
        self.damaged.mkdir(exist_ok=True)
        place = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-"), dir=self.damaged))
        if self.metrics.exists():
            shutil.copy(self.metrics, place)
        for path in paths:
            (place / path.parent.name).mkdir(exist_ok=True)
            path.rename(place / path.parent.name / path.name)
        return place

    def no_checkpoint(self) -> InputError:
        return InputError(f"{self.path} has no checkpoint yet.")

    def check_has_weights(self) -> None:
        """Refuses to train from the start over a finished run."""
        if self.result.exists() and not self.has_checkpoint():
            raise InputError(
                f"{self.path} holds a finished run, but its checkpoints are missing. Restore them, "
                "or choose another folder."
            )

    def check_resumable(self, config: Config) -> None:
        """Refuses settings that differ from the stored ones, unless the run has never saved."""
        stored = self.stored_config()
        if stored is None or not self.has_checkpoint():
            return
        changes = [
            f"  {old.name}: stored {show(old.value)}, now {show(new.value)}"
            for old, new in differences(stored, config)
            if not old.rule.may_change
        ]
        if changes:
            raise InputError(
                f"{self.path} holds a run with other settings:\n" + "\n".join(changes) + "\n"
                "Choose another folder, or leave those settings as they were to resume it."
            )

    def check_study(self, config: Any) -> None:
        """Refuses a study's settings if it would replace other results than its own."""
        if not self.config.exists():
            self.stored_config()
            return
        stored = read_table(self.config)
        if study_of(stored) != config.suite:
            raise InputError(f"{self.path} holds another command's run. Choose another folder.")
        now = json.loads(json.dumps(dataclasses.asdict(config)))
        if changed := [name for name, value in now.items() if stored.get(name, value) != value]:
            raise InputError(
                f"{self.path} holds results with another {', '.join(changed)}. Choose another "
                "--logdir, or delete that folder."
            )

    def claim(self) -> contextlib.AbstractContextManager[None]:
        """Creates the folder and keeps other training processes out of it."""
        return lock.claim(self.path)
