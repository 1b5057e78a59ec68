"""Starting or resuming runs: the checks, then the parts that the loop needs."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator, Mapping
from typing import Any

import jax

from ..envs.pure import PureEnv
from ..envs.suites import Environment
from ..envs.vector import VectorEnv
from ..errors import InputError
from ..files import write_json
from ..learner.agent import Agent, make_agent
from ..replay.ring import size_in_bytes
from ..settings.schema import Config
from . import checkpoints, hosts, replay_files
from .checkpoints import Checkpoint
from .collector import Collector
from .config_files import write_config
from .evaluation import evaluation_envs
from .fused_loop import FusedLoop
from .introduction import introduce, say
from .logs import Logs
from .loop import Loop
from .machine import GIB
from .placement import Placement, enable_compilation_cache, place, replicate
from .progress import Episode, Progress
from .pure_collector import PureCollector, Scenes
from .replays import open_replay
from .run import Run
from .run_folder import RunFolder
from .schedule import replay_capacity
from .writer import Writer

Folders = Mapping[int, RunFolder]  # by seed


def train(source: Environment, config: Config, folder: RunFolder) -> dict[str, Any]:
    """Trains to `config.steps`, from the folder's checkpoint if it has one. Returns result.json."""
    return train_seeds(source, config, {config.seed: folder})[config.seed]


def train_seeds(source: Environment, config: Config, folders: Folders) -> dict[int, dict[str, Any]]:
    """`train` for each seed in place of `config.seed`, with one vmapped update for them all."""
    with open_loop(source, config, folders) as loop:
        if loop.runs:
            loop.run()
        results = {run.config.seed: run.result() for run in loop.runs}
        if hosts.is_leader():
            for seed, result in results.items():
                write_json(folders[seed].result, result)
    return {
        seed: results.get(seed) or folder.stored_result() or {} for seed, folder in folders.items()
    }


@contextlib.contextmanager
def open_loop(source: Environment, config: Config, folders: Folders) -> Iterator[Loop]:
    """The loop of those runs that have not reached the budget, with their workers started."""
    started = time.monotonic()
    for seed, folder in folders.items():
        folder.check_resumable(dataclasses.replace(config, seed=seed))
    with contextlib.ExitStack() as stack:
        envs = {seed: _training_envs(source, config, stack) for seed in folders}
        spec = next(iter(envs.values())).spec
        reached = tuple(map(checkpoints.env_steps, folders.values()))
        _check_hosts_agree(config, reached)
        # A run that was stopped beyond a budget that is now lower keeps all its steps.
        capacity = replay_capacity(config, max(config.steps, *reached), spec.can_terminate)
        replay_bytes = size_in_bytes(spec, config.envs, capacity)
        placement = place(config, replay_bytes, len(folders), isinstance(source, PureEnv))
        if hosts.is_leader():
            for folder in folders.values():
                stack.enter_context(folder.claim())
        enable_compilation_cache()
        agent = make_agent(config, spec)  # it acts, in float32
        introduce(
            config, f"{config.method} on {config.scene} for {config.steps:,} env steps", placement
        )
        saved = {seed: _load(source, agent, seed, folder) for seed, folder in folders.items()}
        placement = placement.resuming(*(int(one.state.updates) for one in saved.values()))
        where = " on the host" if placement.replay_on_host else ""
        say("parameters", f"{next(iter(saved.values())).state.parameter_count():,}")
        slots = f"{config.envs} x {capacity:,} agent steps"
        say("replay", f"{replay_bytes / GIB:.2f} GiB{where} for {slots}")

        shared = _Shared(source, agent, placement, capacity, Writer(), started, stack)
        opened = (shared.open_run(s, f, envs[s], saved.pop(s)) for s, f in folders.items())
        runs = [run for run in opened if run is not None]
        if config.steps < config.train.prefill:
            say("", f"Nothing will be learned: train.prefill is {config.train.prefill:,} steps.")
        with shared.writer:
            if placement.fused and isinstance(source, PureEnv):
                step = placement.fused_step(config, source)
                yield FusedLoop(runs, step, placement, shared.writer)
            else:
                yield Loop(runs, placement.train_step(config, spec), placement, shared.writer)


@dataclasses.dataclass(frozen=True)
class _Shared:
    """What the runs of one command have in common."""

    source: Environment
    agent: Agent
    placement: Placement
    capacity: int
    writer: Writer
    started: float
    stack: contextlib.ExitStack

    def open_run(
        self, seed: int, folder: RunFolder, envs: VectorEnv | PureEnv, saved: Checkpoint
    ) -> Run | None:
        """None if it has reached its budget."""
        config, progress = dataclasses.replace(self.agent.config, seed=seed), saved.progress
        resuming = f" (resuming at {progress.env_steps:,} env steps)" if progress.ticks else ""
        say("run folder", f"{folder.path}{resuming}")
        if all(hosts.gather(progress.env_steps >= config.steps and folder.result.exists())):
            say("", "This run has reached its budget. A larger --steps extends it.")
            return None
        start = progress.chunks[0][0] if progress.chunks else 0
        replay = open_replay(config, envs.spec, self.placement, self.capacity, start)
        rows = hosts.own_rows(config.envs)
        chunks = replay_files.read_chunks(folder.replay, progress.chunks, envs.spec, config.envs)
        for chunk in chunks:
            replay.append(_take_rows(chunk, rows))
        collector = _collector(self.agent, seed, envs, rows, saved)
        logs, eval_envs = None, None
        if hosts.is_leader():
            logs = self.stack.enter_context(_open_logs(config, folder, self.placement, progress))
            eval_envs = evaluation_envs(self.source, config)
            self.stack.push(eval_envs)
        return Run(
            config=config,
            folder=folder,
            state=replicate(saved.state, self.placement.mesh),
            progress=progress,
            replay=replay,
            collector=collector,
            writer=self.writer,
            logs=logs,
            eval_envs=eval_envs,
            started=self.started - progress.seconds,
        )


def _training_envs(
    source: Environment, config: Config, stack: contextlib.ExitStack
) -> VectorEnv | PureEnv:
    count = len(hosts.own_rows(config.envs))
    if isinstance(source, PureEnv):
        return source
    return stack.enter_context(VectorEnv(source, count, config.env.workers))


def _collector(
    agent: Agent, seed: int, envs: VectorEnv | PureEnv, rows: range, saved: Checkpoint
) -> Collector | PureCollector:
    latent, scenes = _take_rows((saved.latent, saved.scenes), rows)
    if isinstance(envs, PureEnv):
        return PureCollector(agent, seed, envs, rows, latent, scenes)
    episodes = saved.progress.episodes[rows.start : rows.stop]
    collector = Collector(agent, seed, envs, rows, episodes, latent)
    collector.replay_episodes()
    return collector


def _take_rows(arrays: Any, rows: range) -> Any:
    return jax.tree.map(lambda x: x[rows.start : rows.stop], arrays)


def _check_hosts_agree(config: Config, env_steps: tuple[int, ...]) -> None:
    if len(set(hosts.gather(config))) > 1:
        raise InputError("The hosts were given different settings. Only --host may differ.")
    if len(set(hosts.gather(env_steps))) > 1:
        raise InputError("The hosts see different checkpoints. --logdir must be a shared folder.")


def _load(source: Environment, agent: Agent, seed: int, folder: RunFolder) -> Checkpoint:
    """The newest checkpoint, or else the beginning."""
    count = agent.config.envs
    scenes = Scenes.blank(source, count) if isinstance(source, PureEnv) else None
    progress = Progress([] if scenes else [Episode() for _ in range(count)])
    saved = checkpoints.load(folder, agent, scenes)
    return saved or checkpoints.beginning(agent, seed, progress, scenes)


def _open_logs(
    config: Config, folder: RunFolder, placement: Placement, progress: Progress
) -> contextlib.closing[Logs]:
    write_config(folder.config, config, placement.describe(), placement.resolved())
    folder.result.unlink(missing_ok=True)  # it would mark an extended run as finished
    return contextlib.closing(Logs(folder, progress.logged_bytes, progress.env_steps))
