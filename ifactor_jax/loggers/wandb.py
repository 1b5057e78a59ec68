"""Weights & Biases. Its own variables, such as WANDB_PROJECT and WANDB_MODE, apply."""

import os
import uuid
from pathlib import Path

import wandb

from ..config import Config, walk
from . import Ending, Logger, Row

_EXIT_CODES = {"finished": 0, "failed": 1, "stopped": 255}  # its own code for a Ctrl-C is 255


class WandbLogger(Logger):
    def __init__(self, config: Config, folder: Path) -> None:
        id_file = folder / "wandb_run.txt"
        if not id_file.exists():
            id_file.write_text(uuid.uuid4().hex)
        self._run = wandb.init(
            project=os.environ.get("WANDB_PROJECT", "ifactor-jax"),
            name=os.environ.get("WANDB_NAME", f"{config.scene}/{config.run_name}"),
            id=id_file.read_text().strip(),
            resume="allow",
            reinit="create_new",  # several seeds share a process
            dir=folder,
            config={item.name: item.value for item in walk(config)},
        )
        # Its own steps may only rise, and ours go back on a resume.
        self._run.define_metric("*", step_metric="env_steps")

    def __call__(self, row: Row) -> None:
        self._run.log(dict(row))

    def close(self, ending: Ending) -> None:
        self._run.finish(exit_code=_EXIT_CODES[ending])
