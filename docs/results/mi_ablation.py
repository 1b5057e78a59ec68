"""Prints the table of generated worlds with and without the MI terms: mi_ablation.py DIR."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from ifactor_jax.storage import RunFolder

WORLDS = (2, 4, 6)
UNGATED = "--model.separator=none"
TIGHT = "--model.z_sizes=2,2,2,2 --model.h_sizes=16,16,16,16 --model.betas=1,1,1,1"
SETTINGS = {  # the flags, and the weights to try
    "ungated": (UNGATED, (0, 0.1, 100)),
    "tight": (f"{UNGATED} {TIGHT} --model.graph=paper --model.vector_weight=2", (0, 30)),
    "gated": ("", (0,)),
}


def scores(data: Path, flags: str, run: Path) -> list[float]:
    """R² of relevant and of other factors in blocks 1 and 2, of moved ones in 4, and I4."""
    command = f"-m experiments.offline --updates=2000 --frames=2000 --probe_steps=1 {flags}".split()
    if not (result := run / "analysis/result.json").exists():
        subprocess.run([sys.executable, *command, f"--data={data}", f"--logdir={run}"], check=True)
    r2 = json.loads(result.read_text())["r2"]
    last = RunFolder(run).logged()[-1]
    columns = (("12", "1,2"), ("34", "1,2"), ("13", "4"))
    means = [np.mean([r2[f"latent_{i}"][blocks] for i in factors]) for factors, blocks in columns]
    return [*map(float, means), last["mi/4_action_uncontrollable"]]


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    logs, rows = [folder / f"{world}.npz" for world in WORLDS], []
    for log in logs:
        writer = Path(__file__).with_name("sensor_worlds.py")
        subprocess.run([sys.executable, writer, log.stem, log], check=True)
    for name, (flags, weights) in SETTINGS.items():
        for x in weights:
            own = f"{flags} --mi.lambdas={x},{x}"
            found = np.array([scores(log, own, folder / f"{name}-{x}-{log.stem}") for log in logs])
            cells = (f"{c.mean():z.2f} ({c.min():z.2f} to {c.max():z.2f})" for c in found.T)
            rows.append(f"| {name} | {x} | {' | '.join(cells)} |")
    print("\n".join(rows))
