"""Starting or resuming runs: the checks, then the parts that the loop needs."""

import contextlib
import dataclasses
import json
import time
from collections.abc import Iterator, Mapping
from typing import Any

import jax

from ..envs.base import MakeEnv
from ..envs.vector import VectorEnv
from ..errors import InputError
from ..learner.agent import Agent, make_agent
from ..learner.state import init_state
from ..replay.ring import size_in_bytes
from ..settings.fields import show
from ..settings.schema import Config
from . import checkpoints, hosts, replay_files
from .checkpoints import Checkpoint
from .collector import Collector
from .config_files import write_config
from .evaluation import evaluation_envs
from .files import write_json
from .logs import Logs
from .loop import Loop
from .machine import GIB
from .placement import Placement, enable_compilation_cache, place, replicate
from .progress import Episode, Progress
from .replays import open_replay
from .run import Run
from .run_folder import RunFolder
from .schedule import replay_capacity
from .writer import Writer

Folders = Mapping[int, RunFolder]  # by seed


def train(make_env: MakeEnv, config: Config, folder: RunFolder) -> dict[str, Any]:
    """Trains to `config.steps`, from the folder's checkpoint if it has one. Returns result.json."""
    return train_seeds(make_env, config, {config.seed: folder})[config.seed]


def train_seeds(make_env: MakeEnv, config: Config, folders: Folders) -> dict[int, dict[str, Any]]:
    """`train` for each seed in place of `config.seed`, with one vmapped update for them all."""
    with open_loop(make_env, config, folders) as loop:
        if loop.runs:
            loop.run()
        results = {run.config.seed: run.result() for run in loop.runs}
        if hosts.is_leader():
            for seed, result in results.items():
                write_json(folders[seed].result, result)
    return {
        seed: results.get(seed) or json.loads(folder.result.read_text())
        for seed, folder in folders.items()
    }


@contextlib.contextmanager
def open_loop(make_env: MakeEnv, config: Config, folders: Folders) -> Iterator[Loop]:
    """The loop of those runs that have not reached the budget, with their workers started."""
    started = time.monotonic()
    configs = {seed: dataclasses.replace(config, seed=seed) for seed in folders}
    for seed, folder in folders.items():
        folder.check_resumable(configs[seed])
    rows = hosts.own_rows(config.envs)
    with contextlib.ExitStack() as stack:
        envs = {
            seed: stack.enter_context(VectorEnv(make_env, len(rows), config.env.workers))
            for seed in folders
        }
        spec = next(iter(envs.values())).spec
        # A run that was stopped beyond a budget that is now lower keeps all its steps.
        steps = max(config.steps, *map(checkpoints.env_steps, folders.values()))
        capacity = replay_capacity(config, steps)
        replay_bytes = size_in_bytes(spec, config.envs, capacity)
        _check_hosts_agree(config, folders)
        placement = place(config, replay_bytes, len(folders))
        if hosts.is_leader():
            for folder in folders.values():
                stack.enter_context(folder.claim())
        enable_compilation_cache()
        agent = make_agent(config, spec)  # it acts, in float32
        _introduce(config, placement)
        saved = {s: checkpoints.load(f, agent) or _beginning(agent, s) for s, f in folders.items()}
        placement = placement.resuming(*(int(one.state.updates) for one in saved.values()))
        where = " on the host" if placement.replay_on_host else ""
        _say("parameters", f"{next(iter(saved.values())).state.parameter_count():,}")
        slots = f"{config.envs} x {capacity:,} agent steps"
        _say("replay", f"{replay_bytes / GIB:.2f} GiB{where} for {slots}")

        writer, runs = Writer(), []
        for seed, folder in folders.items():
            state, latent, progress = saved.pop(seed)
            resuming = f" (resuming at {progress.env_steps:,} env steps)" if progress.ticks else ""
            _say("run folder", f"{folder.path}{resuming}")
            if all(hosts.gather(progress.env_steps >= config.steps and folder.result.exists())):
                _say("", "This run has reached its budget. A larger --steps extends it.")
                continue
            start = progress.chunks[0][0] if progress.chunks else 0
            replay = open_replay(configs[seed], spec, placement, capacity, start)
            own = slice(rows.start, rows.stop)
            for chunk in replay_files.read_chunks(
                folder.replay, progress.chunks, spec, config.envs
            ):
                replay.append(jax.tree.map(lambda x, own=own: x[own], chunk))
            latent = jax.tree.map(lambda x, own=own: x[own], latent)
            collector = Collector(agent, seed, envs[seed], rows, progress.episodes[own], latent)
            collector.replay_episodes()
            logs, eval_envs = None, None
            if hosts.is_leader():
                logs = stack.enter_context(_open_logs(configs[seed], folder, placement, progress))
                eval_envs = stack.enter_context(evaluation_envs(make_env, config))
            runs.append(
                Run(
                    config=configs[seed],
                    folder=folder,
                    state=replicate(state, placement.mesh),
                    progress=progress,
                    replay=replay,
                    collector=collector,
                    writer=writer,
                    logs=logs,
                    eval_envs=eval_envs,
                    started=started - progress.seconds,
                )
            )
            del state
        if config.steps < config.train.prefill:
            _say("", f"Nothing will be learned: train.prefill is {config.train.prefill:,} steps.")
        with writer:
            yield Loop(runs, placement.train_step(config, spec), placement, writer)


def _check_hosts_agree(config: Config, folders: Folders) -> None:
    if len(set(hosts.gather(config))) > 1:
        raise InputError("The hosts were given different settings. Only --host may differ.")
    if len(set(hosts.gather(tuple(map(checkpoints.env_steps, folders.values()))))) > 1:
        raise InputError("The hosts see different checkpoints. --logdir must be a shared folder.")


def _beginning(agent: Agent, seed: int) -> Checkpoint:
    count = agent.config.envs
    progress = Progress([Episode() for _ in range(count)])
    return Checkpoint(init_state(agent, seed), jax.device_get(agent.world.initial(count)), progress)


def _open_logs(
    config: Config, folder: RunFolder, placement: Placement, progress: Progress
) -> contextlib.closing[Logs]:
    write_config(folder.config, config, placement.describe(), placement.resolved())
    folder.result.unlink(missing_ok=True)  # it would mark an extended run as finished
    return contextlib.closing(Logs(folder, progress.logged_bytes, progress.env_steps))


def _introduce(config: Config, placement: Placement) -> None:
    overlap = "; collecting overlaps learning" if placement.overlap else ""
    _say("preset", f"{config.preset}, on {config.task} for {config.steps:,} env steps")
    _say("device", placement.describe() + overlap)
    _say("precision", placement.precision)
    _say("MI weights", show(config.mi.lambdas))


def _say(name: str, value: str) -> None:
    if hosts.is_leader():
        print(f"{name:<12}{value}", flush=True)
