"""Episodes for scoring a model, in which every factor varies."""

from collections.abc import Iterator

import jax
import numpy as np

from ..envs.suites import Envs
from ..envs.worker import Reset
from ..learner.acting import Weights, act, uniform_actions
from ..learner.agent import Agent
from ..recordings.recording import Recording
from ..records import Transition, split_truth


def play_episodes(
    agent: Agent, weights: Weights, envs: Envs, rounds: int, most_steps: int, seed: int
) -> Iterator[Recording]:
    """An episode in each environment, `rounds` times. Half the actions are random."""
    generator = np.random.default_rng(seed)
    for _ in range(rounds):
        *seeds, act_seed = generator.integers(2**32, size=envs.count + 1, dtype=np.uint32)
        envs.advance([Reset(int(seed)) for seed in seeds])
        latent, steps = jax.device_get(agent.world.initial(envs.count)), [envs.latest]
        while len(steps) < most_steps and not (step := steps[-1]).is_last.all():
            seen = step._replace(observation=split_truth(step.observation)[0])
            outputs = act(agent, weights, latent, seen, act_seed, len(steps), True)
            latent, chosen = jax.device_get(outputs)
            uniform = uniform_actions(agent.spec, generator.random(chosen.shape))
            actions = np.where(generator.random((envs.count, 1)) < 0.5, uniform, chosen)
            turns = zip(actions, step.is_last, strict=True)
            envs.advance([None if ended else action for action, ended in turns])
            steps.append(envs.latest)
        yield _recording(
            jax.tree.map(lambda *xs: np.stack(xs, 1), *steps), list(envs.spec.observation)
        )


def _recording(steps: Transition, keys: list[str]) -> Recording:
    """Of steps [S, T, ...], in which an episode that has ended repeats its last step."""
    played = np.cumsum(steps.is_last, 1) <= steps.is_last
    steps = jax.tree.map(lambda x: x[played], steps)
    seen, factors = split_truth({key: steps.observation[key] for key in keys})
    return Recording(steps._replace(observation=seen), factors)
