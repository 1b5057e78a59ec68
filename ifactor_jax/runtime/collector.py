"""Acting in this host's training environments, one step in each at a time."""

import dataclasses
import itertools
from typing import NamedTuple

import jax
import numpy as np

from ..envs.vector import VectorEnv
from ..envs.worker import Command, Reset
from ..errors import RunError
from ..learner.acting import Weights, act, uniform_actions
from ..learner.agent import Agent
from ..models.base import PolicyLatent
from ..records import Transition
from ..seeds import Purpose, derive
from .progress import Episode

_MOST_DIVERGED_IN_A_ROW = 10


class Tally(NamedTuple):
    """What one tick added up to, over the environments."""

    env_steps: int
    agent_steps: int
    diverged: int
    returns: list[float]  # of the episodes that it ended


class Stretch(NamedTuple):
    """Consecutive ticks."""

    steps: Transition  # [S, ticks, ...]
    tallies: list[Tally]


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
        self._diverged_in_a_row = 0

    def collect(self, weights: Weights, ticks: range, uniform: bool) -> Stretch:
        """Takes the policy's actions, or `uniform` ones while its state keeps up."""
        steps, tallies = [], []
        for tick in ticks:
            actions = self._act(weights, tick)
            tallies.append(self._step(self._uniform(tick) if uniform else actions))
            steps.append(self.envs.latest)
        return Stretch(jax.tree.map(lambda *xs: np.stack(xs, 1), *steps), tallies)

    def replay_episodes(self) -> None:
        """Brings fresh environments to where `episodes` left them, by taking the actions again."""
        scripts = [
            [self._reset(row), *np.array(episode.actions, np.float32)] if episode.index >= 0 else []
            for row, episode in enumerate(self.episodes)
        ]
        for commands in itertools.zip_longest(*scripts):
            self.envs.advance(commands)

    def _step(self, actions: np.ndarray) -> Tally:
        """An environment whose episode has ended spends the tick on its reset."""
        commands = list[Command]()
        for row, action in enumerate(actions):
            if self.envs.latest.is_last[row]:
                self.episodes[row] = Episode(self.episodes[row].index + 1)
                commands.append(self._reset(row))
            else:
                self.episodes[row].actions.append(action.tolist())
                commands.append(action)
        env_steps, diverged, returns = 0, 0, []
        for episode, outcome in zip(self.episodes, self.envs.advance(commands), strict=True):
            assert outcome is not None
            env_steps += outcome.env_steps
            episode.reward += outcome.reward
            if outcome.is_last:
                returns.append(episode.reward)
                diverged += outcome.diverged
                self._count_divergence(outcome.diverged)
        return Tally(env_steps, int((~self.envs.latest.is_first).sum()), diverged, returns)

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
