"""Copies what `experiments.report` needs of a run into returns/: keep.py RUN NAME."""

import json
import shutil
import sys
from pathlib import Path

from ifactor_jax.storage import RunFolder

LOGGED = ("env_steps", "updates", "eval/return", "eval/std")


def keep(run: RunFolder, folder: RunFolder) -> None:
    folder.path.mkdir(parents=True, exist_ok=True)
    for file in (run.config, run.result):
        shutil.copy(file, folder.path)
    kept = [{name: row[name] for name in LOGGED} for row in run.logged() if "eval/return" in row]
    folder.metrics.write_text("".join(json.dumps(row) + "\n" for row in kept))


if __name__ == "__main__":
    run, name = sys.argv[1:]
    keep(RunFolder(run), RunFolder(Path(__file__).parent / "returns" / name))
