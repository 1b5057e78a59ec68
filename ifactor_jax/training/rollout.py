"""Playing one episode in each of several environments, for evaluation and for analysis."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np

from ..agents import Agent, Carry
from ..envs.host import Outcome, Reset
from ..envs.sources import Envs
from ..records import Array, Transition

Policy = Callable[[Carry, Transition, int], tuple[Carry, Array]]  # the int counts the steps, from 0


def rollout(
    agent: Agent, policy: Policy, envs: Envs, seeds: Sequence[int]
) -> Iterator[tuple[Transition, Sequence[Outcome | None]]]:
    """Yields each vector step [S, ...] with its outcomes, from the reset on.

    Environment i plays the episode of `seeds[i]`, and then repeats its last step with no outcome.
    Environments beyond the seeds stay idle.
    """
    commands = [*map(Reset, seeds), *[None] * (envs.count - len(seeds))]
    carry = jax.device_get(agent.init_carry(envs.count))
    for index in itertools.count():
        outcomes = envs.advance(commands)
        yield envs.latest, outcomes
        playing = [x is not None and not x.is_last for x in outcomes]
        if not any(playing):
            return
        carry, actions = policy(carry, envs.latest, index)
        commands = [x if on else None for x, on in zip(np.asarray(actions), playing, strict=True)]
