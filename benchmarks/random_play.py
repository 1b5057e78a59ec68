"""Uniform actions in host or device environments, as `Work` whose unit is one env step."""

import contextlib
import functools
import itertools
from typing import Any

import numpy as np

from ifactor_jax.config import Config
from ifactor_jax.envs.host import Reset, VectorEnv, usable_cores

from .timing import Work

# Workers import this file too, so it imports JAX only inside its functions.

STEPS = 10  # vector steps of one timing


def task_source(config: Config) -> Any:
    """What makes the host environments of these settings, or their `DeviceEnv`."""
    from ifactor_jax.envs.sources import environment

    return environment(config)


def random_play(source: Any, config: Config, stack: contextlib.ExitStack) -> Work:
    """In `config.envs` environments, whose workers `stack` ends."""
    if callable(source):
        return _in_workers(stack.enter_context(VectorEnv(source, config.envs, config.env)))
    return _in_a_scan(source, config.envs)


def _in_workers(envs: VectorEnv) -> Work:
    generator, seeds = np.random.default_rng(0), itertools.count()

    def vector_step() -> int:
        actions = generator.uniform(-1, 1, envs.latest.action.shape).astype(np.float32)
        pairs = zip(envs.latest.is_last, actions, strict=True)
        outcomes = envs.advance([Reset(next(seeds)) if last else action for last, action in pairs])
        return sum(outcome.env_steps for outcome in outcomes if outcome)

    about = {"device": f"cpu ({usable_cores()} cores)", "envs": envs.count}
    return Work(lambda: sum(vector_step() for _ in range(STEPS)), lambda: about)


def _in_a_scan(env: Any, count: int) -> Work:
    import jax

    from ifactor_jax.devices import compilation_cache, machine
    from ifactor_jax.envs.device.base import advance, blank_states

    def vector_step(before: Any, key: jax.Array) -> tuple[Any, Any]:
        (states, is_last), keys = before, jax.random.split(key, count + 1)
        actions = jax.random.uniform(keys[0], (count, env.spec.action_size), minval=-1)
        after = advance(env, states, actions, is_last, keys[1:])
        # Unless they are returned, the observations are never drawn.
        return (after.state, after.step.is_last), (after.env_steps, after.step.observation)

    compilation_cache.enable_compilation_cache()
    scan, numbers = jax.jit(functools.partial(jax.lax.scan, vector_step)), itertools.count()
    now = blank_states(env, count), jax.numpy.ones(count, bool)

    def run() -> float:
        nonlocal now
        keys = jax.random.split(jax.random.key(next(numbers)), STEPS)
        now, (env_steps, _) = jax.block_until_ready(scan(now, keys))
        return int(np.sum(np.asarray(env_steps)))

    return Work(run, lambda: {"device": machine.describe_device(), "envs": count})
