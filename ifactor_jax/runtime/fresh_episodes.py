"""Episodes for scoring a model, in which every factor varies."""

import math
from collections.abc import Iterator

import jax
import numpy as np

from ..envs.suites import Environment, Envs, open_envs
from ..envs.worker import Reset
from ..errors import EnvFailure, InputError
from ..learner.acting import Weights, act, uniform_actions
from ..learner.agent import Agent
from ..recordings.recording import Recording
from ..records import Transition, split_truth

# By suite: the usual episodes, the most environments, and the most steps of an episode. The
# cartpole's distractor falls, and then stands still, after about 32 steps.
_PLAY = {
    "cartpole": (2000, 250, 32),
    "dmc": (20, 10, 1001),
    "robodesk": (20, 10, 1001),
    "gym": (20, 10, 1001),
}


class FreshEpisodes:
    """Recordings of a policy with half its actions made random. Each has a batch of episodes."""

    def __init__(
        self, source: Environment, agent: Agent, weights: Weights, episodes: int, seed: int
    ) -> None:
        usual, most_envs, self._most_steps = _PLAY[agent.config.suite]
        most_envs = 1 if agent.config.env.in_process else most_envs
        self._source, self._agent, self._weights, self._seed = source, agent, weights, seed
        self._batches = math.ceil((episodes or usual) / most_envs)
        self._envs = math.ceil((episodes or usual) / self._batches)

    def __len__(self) -> int:
        return self._batches

    def __iter__(self) -> Iterator[Recording]:
        config, generator = self._agent.config, np.random.default_rng(self._seed)
        with open_envs(self._source, self._envs, config.env) as envs:
            if (spec := envs.spec.without_truth()) != self._agent.spec:
                learned = self._agent.spec.describe()
                raise InputError(f"The environment has {spec.describe()}, and the run {learned}.")
            for _ in range(self._batches):
                steps = self._play(envs, generator)
                if envs.restarts:
                    raise EnvFailure("A worker was lost, and with it episodes. The cause is above.")
                yield _recording(steps)

    def _play(self, envs: Envs, generator: np.random.Generator) -> Transition:
        """[S, T, ...], in which an episode that has ended repeats its last step."""
        agent, weights = self._agent, self._weights
        *seeds, act_seed = generator.integers(2**32, size=envs.count + 1, dtype=np.uint32)
        envs.advance([Reset(int(seed)) for seed in seeds])
        latent, steps = jax.device_get(agent.world.initial(envs.count)), [envs.latest]
        while len(steps) < self._most_steps and not (step := steps[-1]).is_last.all():
            seen = step._replace(observation=split_truth(step.observation)[0])
            outputs = act(agent, weights, latent, seen, act_seed, len(steps), True)
            latent, chosen = jax.device_get(outputs)
            uniform = uniform_actions(agent.spec, generator.random(chosen.shape))
            actions = np.where(generator.random((envs.count, 1)) < 0.5, uniform, chosen)
            turns = zip(actions, step.is_last, strict=True)
            envs.advance([None if ended else action for action, ended in turns])
            steps.append(envs.latest)
        return jax.tree.map(lambda *xs: np.stack(xs, 1), *steps)


def _recording(steps: Transition) -> Recording:
    played = np.cumsum(steps.is_last, 1) <= steps.is_last
    steps = jax.tree.map(lambda x: x[played], steps)
    seen, factors = split_truth(steps.observation)
    return Recording(steps._replace(observation=seen), factors)
