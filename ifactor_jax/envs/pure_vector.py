"""Pure environments behind the methods of `VectorEnv`, for evaluation and analysis."""

import functools
from collections.abc import Sequence
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from ..records import Array, Transition
from .base import Outcome
from .pure import PureEnv, State, advance, blank_states
from .worker import Command, Reset


class PureVectorEnv:
    """As in a worker, an episode depends on its seed and its actions alone."""

    restarts = 0

    def __init__(self, env: PureEnv, count: int) -> None:
        self.count, self.spec, self._env = count, env.spec, env
        self.latest, self.hurried = self.spec.finished(count), lambda: False
        self._states = blank_states(env, count)
        self._seeds, self._ages = np.zeros((2, count), np.uint32)

    def advance(self, commands: Sequence[Command]) -> list[Outcome | None]:
        actions = np.zeros_like(self.latest.action)
        for row, command in enumerate(commands):
            if isinstance(command, Reset):
                self._seeds[row], self._ages[row] = command.seed, 0
            elif command is not None:
                actions[row] = command
                self._ages[row] += 1
        moving = np.array([command is not None for command in commands])
        before = (self._states, self.latest)
        self._states, step = _advance(self._env, before, actions, moving, self._seeds, self._ages)
        self.latest = step = jax.device_get(step)
        outcomes = zip(step.reward, ~step.is_first, step.is_last, step.is_terminal, strict=True)
        return [
            Outcome(float(reward), int(taken), bool(last), bool(terminal)) if moved else None
            for moved, (reward, taken, last, terminal) in zip(moving, outcomes, strict=True)
        ]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass


class OnePure:
    """A pure environment as an `Env`."""

    def __init__(self, env: PureEnv) -> None:
        self._envs, self.spec = PureVectorEnv(env, 1), env.spec

    def reset(self, seed: int) -> None:
        self._envs.advance([Reset(seed)])

    def step(self, action: np.ndarray) -> Outcome:
        (outcome,) = self._envs.advance([action])
        assert outcome is not None
        return outcome

    def observe(self) -> dict[str, np.ndarray]:
        return {key: x[0] for key, x in self._envs.latest.observation.items()}


@functools.partial(jax.jit, static_argnums=0)
def _advance(env: PureEnv, *rows: Array) -> tuple[State, Transition]:
    def one(before: Array, action: Array, moving: Array, seed: Array, age: Array) -> Array:
        key = jax.random.fold_in(jax.random.key(seed), age)
        after = advance(env, before[0], action, age == 0, key)
        return jax.tree.map(lambda *x: jnp.where(moving, *x), after, before)

    return jax.vmap(one)(*rows)
