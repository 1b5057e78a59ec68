"""A run's counters. A checkpoint stores them as JSON, by these names."""

import dataclasses
from typing import Any

import numpy as np


@dataclasses.dataclass
class Episode:
    """The episode that one environment is in."""

    index: int = -1  # -1 before the first
    actions: list[list[float]] = dataclasses.field(default_factory=list)
    reward: float = 0.0
    checksum: int | None = 0  # of its observation at the last save; None if it cannot be replayed

    def abandon(self) -> None:
        """A resumed run will begin a new episode in its place."""
        self.actions, self.checksum = [], None


@dataclasses.dataclass(kw_only=True)
class Scores:
    """An evaluation. An episode is whole if its environment ended it, and otherwise partial."""

    eval_returns: list[float] = dataclasses.field(default_factory=list)  # of the whole episodes
    eval_lengths: list[int] = dataclasses.field(default_factory=list)  # theirs, in env steps
    eval_success: float | None = None  # the rate, if the environment says what a success is
    eval_diverged: int = 0  # partial episodes that unstable physics ended
    eval_cut: int = 0  # and those that `eval.max_steps` did
    eval_partial_returns: list[float] = dataclasses.field(default_factory=list)

    def as_result(self) -> dict[str, Any]:
        """As a result.json holds them. There is no mean without a whole episode."""
        returns = self.eval_returns
        rare = {
            "eval_success": self.eval_success,
            "eval_diverged": self.eval_diverged or None,
            "eval_cut": self.eval_cut or None,
            "eval_partial_returns": self.eval_partial_returns or None,
        }
        return {
            "eval_returns": returns,
            "eval_return": float(np.mean(returns)) if returns else None,
            "eval_lengths": self.eval_lengths,
        } | {name: value for name, value in rare.items() if value is not None}

    def as_row(self) -> dict[str, float]:
        """As metrics.jsonl holds them."""
        returns, partial = self.eval_returns, self.eval_partial_returns
        row: dict[str, Any] = {
            "eval/return": np.mean(returns) if returns else None,
            "eval/std": np.std(returns) if returns else None,
            "eval/length": np.mean(self.eval_lengths) if returns else None,
            "eval/success": self.eval_success,
            "eval/diverged": self.eval_diverged or None,
            "eval/cut": self.eval_cut or None,
            "eval/partial_return": np.mean(partial) if partial else None,
        }
        return {name: float(value) for name, value in row.items() if value is not None}


@dataclasses.dataclass
class Progress(Scores):
    """How far a run has come, with the scores of its last evaluation."""

    episodes: list[Episode]
    env_steps: int = 0
    agent_steps: int = 0
    ticks: int = 0  # vector steps: each steps every environment, and fills one slot of each stream
    diverged: int = 0  # episodes cut by unstable physics
    restarts: int = 0  # workers that were replaced
    recorded_ticks: int = 0  # the first vector steps, which came from `train.recordings`
    train_returns: list[float] = dataclasses.field(default_factory=list)  # the latest few
    seconds: float = 0.0
    evaluated_at: int = 0  # env steps
    reviewed_at: int = -1  # in the unit of the run's schedule
    logged_bytes: int = 0  # the length of metrics.jsonl
    chunks: list[list[int]] = dataclasses.field(default_factory=list)  # [start, stop] in ticks

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Progress":
        episodes = [Episode(**entry) for entry in values["episodes"]]
        return dataclasses.replace(cls(**values), episodes=episodes)
