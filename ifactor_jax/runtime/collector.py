"""Acting in this host's training environments, one step in each at a time."""

import dataclasses
import itertools
from typing import NamedTuple

import jax
import numpy as np

from ..checksums import checksum
from ..envs.handles import Hurried
from ..envs.vector import VectorEnv
from ..envs.worker import Command, Reset
from ..errors import EnvFailure, RunError
from ..learner.acting import Weights, act, uniform_actions
from ..learner.agent import Agent
from ..models.base import PolicyLatent
from ..records import Transition
from ..seeds import Purpose, derive
from .progress import Episode

_MOST_DIVERGED_IN_A_ROW = 10
_LONGEST_REPLAYED = 10_000  # actions; it bounds what an endless episode adds to a checkpoint


class Tally(NamedTuple):
    """What one tick added up to, over the environments."""

    env_steps: int
    agent_steps: int
    diverged: int
    returns: list[float]  # of the episodes that it ended
    restarts: int = 0  # workers that were replaced


class Stretch(NamedTuple):
    """Consecutive ticks."""

    steps: list[Transition]  # [S, ...] each
    tallies: list[Tally]
    failure: EnvFailure | None = None  # what cut it short


@dataclasses.dataclass
class Collector:
    agent: Agent
    seed: int
    envs: VectorEnv
    rows: range  # the numbers of `envs` among all hosts' environments
    episodes: list[Episode]
    latent: PolicyLatent
    scenes: None = None  # the workers hold the environments' states

    def __post_init__(self) -> None:
        self._act_seed = np.uint32(derive(self.seed, Purpose.ACT, self.rows.start))  # one a host
        self._diverged_in_a_row = self._restarts = 0

    def collect(self, weights: Weights, ticks: range, uniform: bool, hurried: Hurried) -> Stretch:
        """Takes the policy's actions, or `uniform` ones while its state keeps up."""
        stretch, self.envs.hurried = Stretch([], []), hurried
        for tick in itertools.takewhile(lambda _: not hurried(), ticks):
            actions = self._act(weights, tick)
            try:
                stretch.tallies.append(self._step(self._uniform(tick) if uniform else actions))
            except EnvFailure as failure:
                for episode in self.episodes:
                    episode.abandon()
                return stretch._replace(failure=failure)
            stretch.steps.append(self.envs.latest)
        return stretch

    def episodes_to_save(self) -> list[Episode]:
        for row, episode in enumerate(self.episodes):
            if episode.checksum is not None:
                episode.checksum = self._checksum(row)
        return self.episodes

    def replay_episodes(self) -> None:
        """Brings fresh environments to where `episodes` left them, by taking the actions again.

        One that ends up elsewhere counts as finished. So does a robot, which is not moved at all.
        """
        may = not self.agent.config.env.in_process
        scripts = [
            [self._reset(row), *np.array(episode.actions, np.float32)]
            if may and episode.index >= 0 and episode.checksum is not None
            else []
            for row, episode in enumerate(self.episodes)
        ]
        for turn, commands in enumerate(itertools.zip_longest(*scripts)):
            over = self.envs.latest.is_last & (turn > 0)
            self.envs.advance([None if x else c for c, x in zip(commands, over, strict=True)])
        for row, episode in enumerate(self.episodes):
            self.envs.latest.is_last[row] |= episode.checksum != self._checksum(row)

    def _step(self, actions: np.ndarray) -> Tally:
        """An environment whose episode has ended, or is lost, spends the tick on a reset."""
        commands = [
            self._begin(row) if self.envs.latest.is_last[row] else self._record(row, action)
            for row, action in enumerate(actions)
        ]
        outcomes = self.envs.advance(commands)
        while any(lost := [bool(x and x.lost) for x in outcomes]):
            again = self.envs.advance([self._begin(i) if x else None for i, x in enumerate(lost)])
            outcomes = [new or old for new, old in zip(again, outcomes, strict=True)]
        env_steps, diverged, returns = 0, 0, []
        for episode, outcome in zip(self.episodes, outcomes, strict=True):
            assert outcome is not None
            env_steps += outcome.env_steps
            episode.reward += outcome.reward
            if outcome.is_last:
                returns.append(episode.reward)
                diverged += outcome.diverged
                self._count_divergence(outcome.diverged)
        restarts, self._restarts = self.envs.restarts - self._restarts, self.envs.restarts
        return Tally(
            env_steps, int((~self.envs.latest.is_first).sum()), diverged, returns, restarts
        )

    def _begin(self, row: int) -> Command:
        self.episodes[row] = Episode(self.episodes[row].index + 1)
        return self._reset(row)

    def _record(self, row: int, action: np.ndarray) -> Command:
        episode = self.episodes[row]
        episode.actions.append(action.tolist())
        if episode.checksum is None or len(episode.actions) > _LONGEST_REPLAYED:
            episode.abandon()
        return action

    def _checksum(self, row: int) -> int:
        return checksum({key: x[row] for key, x in self.envs.latest.observation.items()})

    def _act(self, weights: Weights, tick: int) -> np.ndarray:
        outputs = act(
            self.agent, weights, self.latent, self.envs.latest, self._act_seed, tick, True
        )
        self.latent, actions = jax.device_get(outputs)
        return actions

    def _uniform(self, tick: int) -> np.ndarray:
        generator = np.random.default_rng(derive(self.seed, Purpose.PREFILL, tick))
        draws = generator.random((self.rows.stop, self.envs.spec.action_size))
        return uniform_actions(self.envs.spec, draws[self.rows.start :])

    def _reset(self, row: int) -> Reset:
        return Reset(derive(self.seed, Purpose.EPISODE, self.rows[row], self.episodes[row].index))

    def _count_divergence(self, diverged: bool) -> None:
        self._diverged_in_a_row = self._diverged_in_a_row + 1 if diverged else 0
        if self._diverged_in_a_row >= _MOST_DIVERGED_IN_A_ROW:
            raise RunError(f"The physics diverged in {_MOST_DIVERGED_IN_A_ROW} episodes in a row.")
