"""How long some trainings will take on this machine."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ifactor_jax.common.console import logger
from ifactor_jax.config import Config
from ifactor_jax.storage import RunFolder

from .end_to_end import training_rate

_CLOCKS = ("env_steps", "seconds")


class Training(NamedTuple):
    """A run that may have begun, or ended."""

    config: Config
    folder: RunFolder

    def progress(self) -> tuple[float, float, float]:
        """Its env steps left, and the steps and seconds that it logged once it had compiled."""
        rows = [x for x in self.folder.logged() if x.get("updates")] or [{}]
        first, last = (np.array([rows[i].get(x, 0) for x in _CLOCKS]) for i in (0, -1))
        steps, seconds = last - first
        return max(0, self.config.steps - last[0]), steps, seconds


def seconds_left(trainings: Sequence[Training]) -> float:
    """One after another. Each agent of a suite goes at the pace of its logs, or else is timed."""
    by_kind: dict[tuple[str, str], list[Training]] = {}
    for one in trainings:
        by_kind.setdefault((one.config.suite, one.config.agent), []).append(one)
    return sum(map(_of_one_kind, by_kind.values()))


def in_words(seconds: float) -> str:
    """In the largest unit of which there are two."""
    for unit, length in (("days", 86_400), ("hours", 3600)):
        if seconds >= 2 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{max(2, round(seconds / 60))} minutes"


def _of_one_kind(trainings: Sequence[Training]) -> float:
    config = trainings[0].config
    left, steps, seconds = np.sum([one.progress() for one in trainings], 0)
    if steps or not left:
        return left * seconds / max(steps, 1)
    logger.info(f"Timing a few rounds of {config.agent} on {config.scene}.")
    return left / training_rate(config)
