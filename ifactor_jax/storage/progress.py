"""A run's counters. A checkpoint stores them as JSON, by these names."""

import dataclasses
from typing import Any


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


@dataclasses.dataclass
class Progress:
    """How far a run has come."""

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
    eval_returns: list[float] = dataclasses.field(default_factory=list)
    eval_lengths: list[int] = dataclasses.field(default_factory=list)  # in env steps
    eval_success: float | None = None  # the rate, if the environment says what a success is
    eval_diverged: int = 0  # of the last evaluation's episodes
    logged_bytes: int = 0  # the length of metrics.jsonl
    chunks: list[list[int]] = dataclasses.field(default_factory=list)  # [start, stop] in ticks

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Progress":
        episodes = [Episode(**entry) for entry in values["episodes"]]
        return dataclasses.replace(cls(**values), episodes=episodes)
