"""One score for an agent across tasks, after Agarwal et al. (2021)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.stats

from .groups import Group, labels
from .published import Published

_RESAMPLES = 2000


class Aggregate(NamedTuple):
    """An agent's final returns on several tasks of the Control Suite, which share a scale."""

    label: str
    env_steps: int
    returns: dict[str, list[float]]  # by task: each seed's, or else the one published mean
    published_agent: str = ""  # its name among the published returns, if it is none of our runs

    def mean(self) -> float:
        """Of the tasks' means."""
        return float(np.mean([np.mean(x) for x in self.returns.values()]))

    def interquartile_mean(self) -> float:
        """The mean of the middle half of all runs."""
        return float(scipy.stats.trim_mean(np.concatenate([*self.returns.values()]), 0.25))

    def interval(self) -> tuple[float, float] | None:
        """The 95% interval of that, from resampling each task's seeds. It needs two of each."""
        if min(map(len, self.returns.values())) < 2:
            return None
        generator = np.random.default_rng(0)
        drawn = [generator.choice(x, (_RESAMPLES, len(x))) for x in self.returns.values()]
        low, high = np.percentile(scipy.stats.trim_mean(np.hstack(drawn), 0.25, 1), [2.5, 97.5])
        return float(low), float(high)

    def profile(self, thresholds: np.ndarray) -> np.ndarray:
        """The share of runs above each threshold. Every task counts alike."""
        shares = [np.greater.outer(x, thresholds).mean(0) for x in self.returns.values()]
        return np.mean(shares, 0)


def aggregate(groups: Sequence[Group], published: Published) -> list[Aggregate]:
    """One for each agent, settings, distractor and budget that have finished two tasks or more.

    A published agent joins where it has the same tasks at the same budget.
    """
    by_variant: dict[str, list[Group]] = {}
    for group in groups:
        if group.config.suite == "dmc" and group.finals():
            variant = group.scene.removeprefix(group.config.task).lstrip("-")
            by_variant.setdefault(variant, []).append(group)
    found: dict[tuple[str, str, int], dict[str, list[float]]] = {}
    for variant, alike in by_variant.items():
        names = labels([group.config for group in alike], leave_out=["steps"])
        for group, label in zip(alike, names, strict=True):
            key = (label, variant, group.config.steps)
            found.setdefault(key, {})[group.config.task] = group.finals()
    aggregates: list[Aggregate] = []
    for (label, variant, steps), returns in sorted(found.items()):
        if len(returns) < 2:
            continue
        own = [Aggregate(f"{label} ({variant})" if variant else label, steps, returns)]
        own += _published(published, list(returns), steps) if variant in ("", "mjx") else []
        aggregates += [one for one in own if one not in aggregates]
    return aggregates


def _published(published: Published, tasks: Sequence[str], steps: int) -> list[Aggregate]:
    return [
        Aggregate(
            f"{agent}, published", steps, {x: [published[x][agent][steps]] for x in tasks}, agent
        )
        for agent in published.get(tasks[0], {})
        if all(steps in published.get(task, {}).get(agent, {}) for task in tasks)
    ]
