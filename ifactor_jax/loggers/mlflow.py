"""MLflow. Its own variables, such as MLFLOW_TRACKING_URI and MLFLOW_EXPERIMENT_NAME, apply."""

import importlib.util
import os
import time
from pathlib import Path
from typing import Any

import mlflow
from mlflow.exceptions import MlflowException

from ..common.console import say, warn
from ..config import Config, show, walk
from . import Ending, Logger, Row

_STATUSES = {"finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}


class MlflowLogger(Logger):
    def __init__(self, config: Config, folder: Path) -> None:
        self._client = mlflow.MlflowClient(_store())
        self._refused: set[str] = set()
        id_file = folder / "mlflow_run.txt"
        self._run = id_file.read_text().strip() if id_file.exists() else ""
        if not self._has_run():
            self._run = self._begin(config)
            id_file.write_text(self._run)
            params = [mlflow.entities.Param(x.name, show(x.value)) for x in walk(config)]
            self._send("params", params)
        self._client.update_run(self._run, status="RUNNING")

    def __call__(self, row: Row) -> None:
        now, step = int(1000 * time.time()), int(row["env_steps"])
        self._send("metrics", [mlflow.entities.Metric(k, x, now, step) for k, x in row.items()])

    def close(self, ending: Ending) -> None:
        self._client.set_terminated(self._run, _STATUSES[ending])

    def _has_run(self) -> bool:
        """The record may have been deleted, or be in another store."""
        try:
            found = self._run and self._client.get_run(self._run)
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return False
        return bool(found and found.info.lifecycle_stage == "active")

    def _begin(self, config: Config) -> str:
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME", "ifactor-jax")
        found = self._client.get_experiment_by_name(name)
        experiment = found.experiment_id if found else self._client.create_experiment(name)
        run = self._client.create_run(experiment, run_name=f"{config.scene}/{config.run_name}")
        return run.info.run_id

    def _send(self, kind: str, values: list[Any]) -> None:
        """MLflow refuses a whole batch for one value, so then each goes alone."""
        batch: dict[str, Any] = {kind: [x for x in values if x.key not in self._refused]}
        try:
            self._client.log_batch(self._run, **batch)
        except MlflowException as error:
            if error.error_code != "INVALID_PARAMETER_VALUE":
                raise
            if len(values) == 1:
                self._refused.add(values[0].key)
                warn(f"mlflow refuses {values[0].key}, which only the run folder has. ({error})")
                return
            for value in batch[kind]:
                self._send(kind, [value])


def _store() -> str:
    """MLflow's default is a database, for which the client alone, mlflow-skinny, has no driver."""
    os.environ.setdefault("MLFLOW_ALLOW_FILE_STORE", "true")
    has_driver = all(map(importlib.util.find_spec, ("sqlalchemy", "alembic")))
    if has_driver or mlflow.is_tracking_uri_set():
        return mlflow.get_tracking_uri()
    say("mlflow", str(folder := Path("mlruns").absolute()))
    return folder.as_uri()
