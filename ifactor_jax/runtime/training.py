"""Starting or resuming runs: the checks, then the parts that the loop needs."""

import contextlib
import dataclasses
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import jax

from ..envs.pure import PureEnv
from ..envs.suites import Environment
from ..envs.vector import VectorEnv
from ..errors import InputError
from ..files import write_json
from ..learner.agent import Agent, make_agent
from ..learner.state import state_shapes
from ..replay.ring import size_in_bytes
from ..settings.schema import Config
from . import checkpoints, hosts
from .beginnings import Beginning, find_beginning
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
from .progress import Progress
from .pure_collector import PureCollector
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
    if config.env.in_process and len(folders) > 1:
        raise InputError("env.in_process has one environment, so it cannot train several --seeds.")
    for seed, folder in folders.items():
        folder.check_resumable(dataclasses.replace(config, seed=seed))
    with contextlib.ExitStack() as stack:
        # A second process must be refused before it starts an environment, which may be a robot.
        claimed: list[RunFolder] = []
        _claim([x for x in folders.values() if x.config.exists()], claimed, stack)
        envs = {seed: _training_envs(source, config, stack) for seed in folders}
        spec = next(iter(envs.values())).spec
        agent = make_agent(config, spec)  # it acts, in float32
        found = {seed: find_beginning(x, agent, envs[seed]) for seed, x in folders.items()}
        reached = tuple(one.progress.env_steps for one in found.values())
        _check_hosts_agree(config, reached)
        # A run that was stopped beyond a budget that is now lower keeps all its steps.
        capacity = replay_capacity(config, max(config.steps, *reached), spec.can_terminate)
        capacity += max(one.progress.recorded_ticks for one in found.values())
        replay_bytes = size_in_bytes(spec, config.envs, capacity)
        placement = place(config, replay_bytes, len(folders), isinstance(source, PureEnv))
        _claim(folders.values(), claimed, stack)
        enable_compilation_cache()
        introduce(
            config, f"{config.method} on {config.scene} for {config.steps:,} env steps", placement
        )
        if spec.parts:
            say("reads", "; ".join(spec.parts))
        placement = placement.resuming(
            *(int(x.saved.state.updates) for x in found.values() if x.saved)
        )
        where = " on the host" if placement.replay_on_host else ""
        say("parameters", f"{state_shapes(agent).parameter_count():,}")
        slots = f"{config.envs} x {capacity:,} agent steps"
        say("replay", f"{replay_bytes / GIB:.2f} GiB{where} for {slots}")

        shared = _Shared(source, agent, placement, capacity, Writer(), started, stack)
        opened = (shared.open_run(s, f, envs[s], found.pop(s)) for s, f in folders.items())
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
        self, seed: int, folder: RunFolder, envs: VectorEnv | PureEnv, found: Beginning
    ) -> Run | None:
        """None if it has reached its budget."""
        config, progress = dataclasses.replace(self.agent.config, seed=seed), found.progress
        resuming = f" (resuming at {progress.env_steps:,} env steps)" if found.saved else ""
        say("run folder", f"{folder.path}{resuming}")
        if all(hosts.gather(progress.env_steps >= config.steps and folder.result.exists())):
            say("", "This run has reached its budget. A larger --steps extends it.")
            return None
        start = progress.chunks[0][0] if progress.chunks else 0
        replay = open_replay(config, envs.spec, self.placement, self.capacity, start)
        rows = hosts.own_rows(config.envs)
        for steps in found.steps(folder, self.agent):
            replay.append(_take_rows(steps, rows))
        saved = found.checkpoint(self.agent, seed)
        collector = _collector(self.agent, seed, envs, rows, saved)
        logs, eval_envs = None, None
        if hosts.is_leader():
            checkpoints.clear_beyond(folder, saved.number, progress.ticks if found.saved else 0)
            logs = self._open_logs(config, folder, progress)
        if hosts.is_leader() and not config.env.in_process:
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

    def _open_logs(self, config: Config, folder: RunFolder, progress: Progress) -> Logs:
        about = (self.placement.describe(), self.placement.resolved(), self.agent.spec)
        write_config(folder.config, config, *about)
        folder.result.unlink(missing_ok=True)  # it would mark an extended run as finished
        logs = Logs(folder, progress.logged_bytes, progress.env_steps)
        return self.stack.enter_context(contextlib.closing(logs))


def _training_envs(
    source: Environment, config: Config, stack: contextlib.ExitStack
) -> VectorEnv | PureEnv:
    count = len(hosts.own_rows(config.envs))
    if isinstance(source, PureEnv):
        return source
    return stack.enter_context(VectorEnv(source, count, config.env))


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


def _claim(
    folders: Iterable[RunFolder], claimed: list[RunFolder], stack: contextlib.ExitStack
) -> None:
    for folder in folders:
        if hosts.is_leader() and folder not in claimed:
            stack.enter_context(folder.claim())
            claimed.append(folder)
