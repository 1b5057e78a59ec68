"""Other agents' published returns, to draw beside ours."""

from pathlib import Path

from ..data.formats.csv import read_columns
from ..errors import InputError

# Means over seeds, from pixels and without distractors, computed from their authors' score files.
SHIPPED = Path(__file__).with_name("published_returns.csv")
SOURCES = {
    "DreamerV3": "github.com/danijar/dreamerv3, 8 to 10 seeds",
    "DrQ-v2": "github.com/facebookresearch/drqv2, 8 to 10 seeds",
    "MR.Q": "github.com/facebookresearch/MRQ, 10 seeds",
    "TD-MPC2": "github.com/nicklashansen/tdmpc2, 3 seeds",
}

Published = dict[str, dict[str, dict[int, float]]]  # by task, then agent, then env steps

_COLUMNS = ("task", "agent", "env_steps", "mean_return")


def source_of(agent: str, path: Path) -> str:
    """Where that agent's returns in that file are from."""
    return SOURCES[agent] if path == SHIPPED else path.name


def scores_of(published: Published, scene: str) -> dict[str, dict[int, float]]:
    """Each agent's on that scene. A task on MJX has those of the same task in dm_control."""
    return published.get(scene) or published.get(scene.removesuffix("-mjx"), {})


def read_published(path: Path) -> Published:
    """From a CSV file with the columns task, agent, env_steps and mean_return."""
    columns = {"_".join(name.lower().split()): x for name, x in read_columns(path)[0].items()}
    if not set(_COLUMNS) <= set(columns):
        raise InputError(f"{path} needs the columns {', '.join(_COLUMNS)}.")
    published: Published = {}
    for row in zip(*(columns[name].read().tolist() for name in _COLUMNS), strict=True):
        (task, agent), (steps, score) = (" ".join(str(x).split()) for x in row[:2]), row[2:]
        if not task or not agent or str in map(type, row[2:]) or steps % 1:
            raise InputError(f"{path}: {row} is not a task, an agent, whole steps and a return.")
        published.setdefault(task, {}).setdefault(agent, {})[int(steps)] = float(score)
    return published
