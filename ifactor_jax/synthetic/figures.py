"""The study's result as figures."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..common.figures import MI_LABELS, Figures, curves, heat_map, panels

_BLOCKS = ("1", "2", "3", "4")


def draw(result: Mapping[str, Any]) -> Figures:
    """Without the ground truth there are only the MI curves."""
    scored, steps = "r2_curves" in result, result["curve_steps"]
    training, axes = panels(1 + scored, 4.8, 3.2)
    lines = {k: (steps, x) for k, x in zip(MI_LABELS, result["mi_curves"], strict=True)}
    curves(axes[-1], lines, xlabel="updates", ylabel="MI, nats")
    if not scored:
        return {"training.png": training, "r2.png": None}
    lines = {f"block {k}": (steps, x) for k, x in zip(_BLOCKS, result["r2_curves"], strict=True)}
    curves(axes[0], lines, xlabel="updates", ylabel="R², learned to true")

    suffix = ", matched" if result["matched"] else ""
    control = result["untrained_matched" if result["matched"] else "untrained"]
    maps = (
        (result["r2_learned_to_true"], f"learned to true{suffix}", "learned", "true"),
        (result["r2_true_to_learned"], f"true to learned{suffix}", "true", "learned"),
        (result["r2_true_to_true"], "true to true: the floor", "true", "true"),
        (control["r2_learned_to_true"], f"untrained to true{suffix}", "untrained", "true"),
    )
    heat, axes = panels(len(maps), 2.9, 2.9)
    for axis, (matrix, title, source, target) in zip(axes, maps, strict=True):
        labels = {"title": title, "ylabel": f"{source} block", "xlabel": f"{target} block"}
        heat_map(axis, np.array(matrix), _BLOCKS, _BLOCKS, **labels)
    return {"training.png": training, "r2.png": heat}
