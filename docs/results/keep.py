"""Copies what `experiments.report` needs of a run into returns/: keep.py RUN NAME."""

import json
import shutil
import sys
from pathlib import Path

LOGGED = ("env_steps", "updates", "eval/return", "eval/std")


def keep(run: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("config.json", "result.json"):
        shutil.copy(run / name, folder)
    rows = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    kept = [{name: row[name] for name in LOGGED} for row in rows if "eval/return" in row]
    (folder / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in kept))


if __name__ == "__main__":
    run, name = sys.argv[1:]
    keep(Path(run), Path(__file__).parent / "returns" / name)
