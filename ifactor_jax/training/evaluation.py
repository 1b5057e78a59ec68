"""Playing whole episodes, and scoring a policy on them without exploration."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

import jax
import numpy as np

from ..agents import Agent, Carry, compiled_act
from ..common.console import warn
from ..common.seeds import Purpose, derive
from ..config import Config
from ..envs.device.base import DeviceEnv
from ..envs.host import MAX_FAILURES, Outcome, Reset, ShouldStop, Split
from ..envs.sources import Environment, Envs, open_envs
from ..errors import EnvFailure
from ..records import Array, Params, Transition

Policy = Callable[[Carry, Transition, int], tuple[Carry, Array]]  # the int counts the steps, from 0

_MAX_ENVS = 10
_MAX_RECORDED = 1001  # steps of the first episode


class Evaluation(NamedTuple):
    """The results of some episodes."""

    returns: list[float]
    lengths: list[int]  # in env steps
    first_episode: Transition | None  # [T, 1, ...]; None on the hosts that did not play it
    restarts: int = 0  # workers that were replaced
    successes: Sequence[bool] = ()  # of the episodes whose environment said
    diverged: int = 0  # episodes that were cut, whose returns count as far as they came

    @property
    def success_rate(self) -> float | None:
        return float(np.mean(self.successes)) if self.successes else None


def stored_scores(
    returns: list[float], lengths: list[int], success: float | None, diverged: int
) -> dict[str, Any]:
    """An evaluation as a result.json holds it."""
    rare = {"eval_success": success, "eval_diverged": diverged or None}
    return {
        "eval_returns": returns,
        "eval_return": float(np.mean(returns)) if returns else None,
        "eval_lengths": lengths,
    } | {name: value for name, value in rare.items() if value is not None}


def evaluation_envs(source: Environment, config: Config) -> Envs:
    """The environments that `evaluate` needs. Use the result as a context manager."""
    source = source.for_evaluation() if isinstance(source, DeviceEnv | Split) else source
    copies = 1 if config.env.in_process else min(config.eval.episodes, _MAX_ENVS)
    return open_envs(source, copies, config.env)


def evaluate(
    agent: Agent,
    params: Params,
    envs: Envs,
    config: Config,
    should_stop: ShouldStop = lambda: False,
) -> Evaluation | None:
    """Plays `eval.episodes` episodes, which start the same way each time. None if told to stop."""
    restarts, envs.should_stop = envs.restarts, should_stop
    seeds = [derive(config.eval.seed, Purpose.EVAL_EPISODE, i) for i in range(config.eval.episodes)]
    batches = []
    for first in range(0, len(seeds), envs.count):
        for _ in range(MAX_FAILURES):
            batch = _play(agent, params, envs, config, seeds[first : first + envs.count])
            if should_stop():
                return None
            if batch:
                break
        else:
            raise EnvFailure(
                f"An evaluation lost a worker {MAX_FAILURES} times. The causes are above."
            )
        batches.append(batch)
    returns, lengths, episodes, _, successes, diverged = zip(*batches, strict=True)
    replaced, cut = envs.restarts - restarts, sum(diverged)
    if cut:
        warn(f"{cut} of {len(seeds)} evaluation episodes diverged, and count as far as they came.")
    return Evaluation(
        [*chain(*returns)], [*chain(*lengths)], episodes[0], replaced, [*chain(*successes)], cut
    )


def rollout(
    agent: Agent, policy: Policy, envs: Envs, seeds: Sequence[int]
) -> Iterator[tuple[Transition, Sequence[Outcome | None]]]:
    """Yields each vector step [S, ...] with its outcomes, from the reset on.

    Environment i plays the episode of `seeds[i]`, and then repeats its last step with no outcome.
    Environments beyond the seeds stay idle.
    """
    commands = [*map(Reset, seeds), *[None] * (envs.count - len(seeds))]
    carry = jax.device_get(agent.init_carry(envs.count))
    for index in count():
        outcomes = envs.advance(commands)
        yield envs.latest, outcomes
        playing = [x is not None and not x.is_last for x in outcomes]
        if not any(playing):
            return
        carry, actions = policy(carry, envs.latest, index)
        commands = [x if on else None for x, on in zip(np.asarray(actions), playing, strict=True)]


def _play(
    agent: Agent, params: Params, envs: Envs, config: Config, seeds: Sequence[int]
) -> Evaluation | None:
    """An episode for each seed. None if it was told to stop, or lost a worker."""
    act, seed, restarts = compiled_act(agent, explore=False), np.uint32(seeds[0]), envs.restarts
    steps = rollout(agent, lambda carry, step, i: act(params, carry, step, seed, i), envs, seeds)
    returns, lengths, recorded = np.zeros(envs.count), np.zeros(envs.count, int), []
    successes: dict[int, bool] = {}
    diverged = 0
    for index, (step, outcomes) in enumerate(steps):
        env_steps = np.array([x.env_steps if x else 0 for x in outcomes])
        successes |= {i: x.success for i, x in enumerate(outcomes) if x and x.success is not None}
        if envs.restarts > restarts or envs.should_stop():
            return None
        returns += (env_steps > 0) * step.reward
        lengths += env_steps
        diverged += sum(x.diverged for x in outcomes if x)
        if index == 0 or (env_steps[0] and index < _MAX_RECORDED):
            recorded.append(jax.tree.map(lambda x: x[:1].copy(), step))
        at_limit = index == config.eval.max_steps and not config.env.episode_steps
        if at_limit and not step.is_last[: len(seeds)].all():
            warn(f"Evaluation episodes were cut at eval.max_steps, {index:,} agent steps.")
            break
    episode = jax.tree.map(lambda *xs: np.stack(xs), *recorded)
    scores = (returns[: len(seeds)].tolist(), lengths[: len(seeds)].tolist())
    return Evaluation(*scores, episode, 0, [*successes.values()], diverged)
