"""Draws curves.png from the CSV files beside it. NAME=RUN first rewrites NAME.csv from RUN."""

import csv
import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

HERE = Path(__file__).parent
COLUMNS = (
    "env_steps",
    "updates",
    "eval/return",
    "eval/std",
    "loss/image",
    "loss/reward",
    "loss/kl",
)
PANELS = {
    "cheetah_run, small": {f"seed {seed}": f"cheetah_run_seed{seed}" for seed in range(3)},
    "cartpole_balance, small": {"seed 0": "cartpole_balance_seed0"},
}


def extract(name: str, run: Path) -> None:
    rows: dict[int, dict[str, float]] = {}
    for line in map(json.loads, (run / "metrics.jsonl").read_text().splitlines()):
        if values := {key: round(line[key], 4) for key in COLUMNS[2:] if key in line}:
            row = rows.setdefault(line["env_steps"], {})
            row |= {key: line[key] for key in COLUMNS[:2]} | values
    with (HERE / f"{name}.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows.values())


def draw() -> None:
    figure, axes = plt.subplots(1, len(PANELS), figsize=(8, 2.8), layout="constrained")
    for axis, (title, curves) in zip(axes, PANELS.items(), strict=True):
        for label, name in curves.items():
            table = csv.DictReader((HERE / f"{name}.csv").read_text().splitlines())
            rows = [row for row in table if row["eval/return"]]
            steps = [int(row["env_steps"]) / 1000 for row in rows]
            axis.plot(steps, [float(row["eval/return"]) for row in rows], ".-", label=label)
        axis.set(title=title, xlabel="env steps (thousands)", xlim=(0, None), ylim=(0, None))
        axis.spines[["top", "right"]].set_visible(False)
        axis.legend(frameon=False, loc="lower right")
    axes[0].set_ylabel("evaluation return")
    figure.savefig(HERE / "curves.png", dpi=110)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        name, _, run = argument.partition("=")
        extract(name, Path(run))
    draw()
