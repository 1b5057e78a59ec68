"""MLflow. Its own variables, such as MLFLOW_TRACKING_URI and MLFLOW_EXPERIMENT_NAME, apply."""

import os
import time
from pathlib import Path

import mlflow

from ..config import Config, show, walk
from . import Logger, Row


class MlflowLogger(Logger):
    def __init__(self, config: Config, folder: Path) -> None:
        id_file = folder / "mlflow_run.txt"
        self._client = mlflow.MlflowClient()
        if not id_file.exists():
            id_file.write_text(self._begin(config))
        self._run = id_file.read_text().strip()
        self._client.update_run(self._run, status="RUNNING")

    def __call__(self, row: Row) -> None:
        now, step = int(1000 * time.time()), int(row["env_steps"])
        metrics = [mlflow.entities.Metric(name, x, now, step) for name, x in row.items()]
        self._client.log_batch(self._run, metrics)

    def close(self) -> None:
        self._client.set_terminated(self._run)

    def _begin(self, config: Config) -> str:
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME", "ifactor-jax")
        found = self._client.get_experiment_by_name(name)
        experiment = found.experiment_id if found else self._client.create_experiment(name)
        run = self._client.create_run(experiment, run_name=f"{config.scene}/{config.run_name}")
        params = [mlflow.entities.Param(x.name, show(x.value)) for x in walk(config)]
        self._client.log_batch(run.info.run_id, params=params)
        return run.info.run_id
