"""How long some trainings will take on this machine."""

from collections.abc import Sequence
from typing import NamedTuple

from ifactor_jax.common.console import logger
from ifactor_jax.config import Config
from ifactor_jax.storage import RunFolder

from .end_to_end import training_rate

_ENOUGH = 2  # prefills, after which a run's log is mostly of learning


class Training(NamedTuple):
    """A run that may have begun, or ended."""

    config: Config
    folder: RunFolder

    def progress(self) -> tuple[float, float]:
        """Its env steps so far, and the seconds that they took."""
        last = (self.folder.logged() or [{}])[-1]
        return last.get("env_steps", 0), last.get("seconds", 0)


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
    config, progress = trainings[0].config, [one.progress() for one in trainings]
    if not (left := sum(max(0, config.steps - steps) for steps, _ in progress)):
        return 0
    if begun := [x for x in progress if x[0] > _ENOUGH * config.train.prefill]:
        steps, seconds = map(sum, zip(*begun, strict=True))
        return left * seconds / steps
    logger.info(f"Timing a few rounds of {config.agent} on {config.scene}.")
    return left / training_rate(config)
