"""Starting or resuming a run: the checks, then the parts that the loop needs."""

import contextlib
import json
import time
from typing import Any

import jax.numpy as jnp

from ..envs.base import MakeEnv
from ..envs.vector import VectorEnv
from ..learner.agent import Agent, make_agent
from ..learner.state import init_state
from ..learner.train_step import make_train_step
from ..replay.ring import size_in_bytes
from ..settings.fields import show
from ..settings.schema import Config
from . import checkpoints, placement, replay_files
from .checkpoints import Checkpoint
from .collector import Collector
from .config_files import write_config
from .evaluation import evaluation_envs
from .files import write_json
from .logs import Logs
from .loop import Loop
from .progress import Episode, Progress
from .run_folder import RunFolder
from .schedule import replay_capacity


def train(make_env: MakeEnv, config: Config, folder: RunFolder) -> dict[str, Any]:
    """Trains to `config.steps`, from the folder's checkpoint if it has one. Returns result.json."""
    started = time.monotonic()
    folder.check_resumable(config)
    with contextlib.ExitStack() as stack:
        envs = stack.enter_context(VectorEnv(make_env, config.envs, config.env.workers))
        placement.check_replay_fits(
            size_in_bytes(envs.spec, config.envs, replay_capacity(config, config.steps))
        )
        stack.enter_context(folder.claim())
        placement.enable_compilation_cache()
        precision = placement.choose_precision(config.train.precision)
        scan_length = placement.choose_scan_length(config)
        agent = make_agent(config, envs.spec, jnp.dtype(precision))
        _say("preset", f"{config.preset}, on {config.task} for {config.steps:,} env steps")
        _say("device", placement.describe_device())
        _say("precision", precision)
        _say("MI weights", show(config.mi.lambdas))

        state, latent, progress = checkpoints.load(folder, agent) or _beginning(agent)
        capacity = replay_capacity(config, max(config.steps, progress.env_steps))
        replay_gib = size_in_bytes(envs.spec, config.envs, capacity) / placement.GIB
        resuming = f" (resuming at {progress.env_steps:,} env steps)" if progress.ticks else ""
        _say("parameters", f"{state.parameter_count():,}")
        _say("replay", f"{replay_gib:.2f} GiB for {config.envs} x {capacity:,} agent steps")
        _say("run folder", f"{folder.path}{resuming}")
        if progress.env_steps >= config.steps and folder.result.exists():
            print("This run has reached its budget. A larger --steps extends it.")
            return json.loads(folder.result.read_text())
        if config.steps < config.train.prefill:
            print(f"Nothing will be learned: train.prefill is {config.train.prefill:,} env steps.")
        ring = replay_files.load_ring(
            folder.replay, progress.chunks, envs.spec, config.envs, capacity
        )
        collector = Collector(agent, envs, progress)
        collector.latent = latent
        collector.replay_episodes()

        resolved = {"precision": precision, "scan_length": scan_length}
        write_config(folder.config, config, placement.describe_device(), resolved)
        folder.result.unlink(missing_ok=True)  # it would mark an extended run as finished
        logs = Logs(folder, progress.logged_bytes, progress.env_steps)
        stack.callback(logs.close)
        result = Loop(
            state=state,
            ring=ring,
            train_step=make_train_step(agent, scan_length, placement.compiler_options(precision)),
            scan_length=scan_length,
            collector=collector,
            eval_envs=stack.enter_context(evaluation_envs(make_env, config)),
            folder=folder,
            logs=logs,
            started=started - progress.seconds,
        ).run()
        write_json(folder.result, result)
        return result


def _beginning(agent: Agent) -> Checkpoint:
    count = agent.config.envs
    progress = Progress([Episode() for _ in range(count)])
    return Checkpoint(init_state(agent), agent.world.initial(count), progress)


def _say(name: str, value: str) -> None:
    print(f"{name:<12}{value}", flush=True)
