"""Acting in the training environments, one step in each at a time."""

import dataclasses
import itertools

import numpy as np

from ..envs.vector import VectorEnv
from ..envs.worker import Command, Reset
from ..errors import RunError
from ..learner.acting import Weights, act
from ..learner.agent import Agent
from ..records import Transition
from ..seeds import Purpose, derive
from .progress import Episode, Progress

_MOST_DIVERGED_IN_A_ROW = 10


@dataclasses.dataclass
class Collector:
    """Steps `envs`, and counts what happens in `progress`."""

    agent: Agent
    envs: VectorEnv
    progress: Progress

    def __post_init__(self) -> None:
        self.latent = self.agent.world.initial(self.envs.count)
        self._diverged_in_a_row = 0

    def step(self, weights: Weights) -> tuple[Transition, list[float]]:
        """The next step of every stream, and the returns of the episodes that it ends.

        An environment whose episode has ended spends this step on its reset.
        """
        progress, commands = self.progress, list[Command]()
        for row, action in enumerate(self._choose(weights)):
            if self.envs.latest.is_last[row]:
                progress.episodes[row] = Episode(progress.episodes[row].index + 1)
                commands.append(self._reset(row))
            else:
                progress.episodes[row].actions.append(action.tolist())
                progress.agent_steps += 1
                commands.append(action)
        returns = []
        for episode, outcome in zip(progress.episodes, self.envs.advance(commands), strict=True):
            assert outcome is not None
            progress.env_steps += outcome.env_steps
            episode.reward += outcome.reward
            if outcome.is_last:
                returns.append(episode.reward)
                self._count_divergence(outcome.diverged)
        progress.ticks += 1
        return self.envs.latest, returns

    def replay_episodes(self) -> None:
        """Brings fresh environments to where `progress` left them, by taking its actions again."""
        scripts = [
            [self._reset(row), *np.array(episode.actions, np.float32)] if episode.index >= 0 else []
            for row, episode in enumerate(self.progress.episodes)
        ]
        for commands in itertools.zip_longest(*scripts):
            self.envs.advance(commands)

    def _choose(self, weights: Weights) -> np.ndarray:
        config, tick, latest = self.agent.config, self.progress.ticks, self.envs.latest
        seed = np.uint32(config.seed)
        self.latent, action = act(self.agent, weights, self.latent, latest, seed, tick, True)
        if self.progress.env_steps >= config.train.prefill:
            return np.asarray(action)
        generator = np.random.default_rng(derive(config.seed, Purpose.PREFILL, tick))
        return generator.uniform(-1, 1, action.shape).astype(np.float32)

    def _reset(self, row: int) -> Reset:
        index = self.progress.episodes[row].index
        return Reset(derive(self.agent.config.seed, Purpose.EPISODE, row, index))

    def _count_divergence(self, diverged: bool) -> None:
        self.progress.diverged += diverged
        self._diverged_in_a_row = self._diverged_in_a_row + 1 if diverged else 0
        if self._diverged_in_a_row >= _MOST_DIVERGED_IN_A_ROW:
            raise RunError(f"The physics diverged in {_MOST_DIVERGED_IN_A_ROW} episodes in a row.")
