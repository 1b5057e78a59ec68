"""Training a world model on recorded episodes."""

import contextlib
import time
from typing import Any

import jax
import numpy as np

from ..files import write_json
from ..learner.agent import Agent, make_agent
from ..learner.state import TrainState
from ..recordings.recording import Recording
from ..replay.ring import Ring
from ..settings.schema import Config
from . import checkpoints, losses
from .bars import progress_bar
from .checkpoints import Checkpoint
from .config_files import write_config
from .introduction import introduce, say
from .logs import Logs
from .offline_data import OfflineData
from .placement import Placement, enable_compilation_cache, place, replicate, to_numpy
from .progress import Progress
from .run_folder import RunFolder
from .schedule import crossed
from .signals import DeferredSignals


def train_offline(config: Config, data: OfflineData, folder: RunFolder) -> dict[str, Any]:
    """Trains to `offline.updates`, from the folder's checkpoint if it has one."""
    started, offline, training = time.monotonic(), config.offline, data.training
    placement = place(config)
    enable_compilation_cache()
    introduce(
        config,
        f"{config.method} on {len(training):,} recorded steps for {offline.updates:,} updates",
        placement,
    )
    agent = make_agent(config, data.whole.spec)
    saved = checkpoints.load(folder, agent) or checkpoints.beginning(
        agent, config.seed, Progress([])
    )
    done, progress = int(saved.state.updates), saved.progress
    placement = placement.resuming(done)
    checkpoints.clear_beyond(folder, saved.number, 0)
    if (scale := data.record.units.reward_scale) != 1:
        say("rewards", f"divided by {scale:g}, the largest in size")
    say("parameters", f"{sum(x.size for x in jax.tree.leaves(saved.state.world.params)):,}")
    say("run folder", f"{folder.path}" + f" (resuming at {done:,} updates)" * (done > 0))
    write_config(folder.config, config, placement.describe(), placement.resolved())
    data.record.write(folder)
    if done < offline.updates:
        for outdated in (folder.result, folder.latents):
            outdated.unlink(missing_ok=True)
        _learn(agent, placement, training, saved, folder, started - progress.seconds)
    result = {"updates": max(done, offline.updates), "seconds": progress.seconds}
    write_json(folder.result, result)
    return result


def _learn(
    agent: Agent,
    placement: Placement,
    training: Recording,
    saved: Checkpoint,
    folder: RunFolder,
    started: float,
) -> None:
    config, offline, progress = agent.config, agent.config.offline, saved.progress
    stream = jax.tree.map(lambda x: x[None], training.steps)
    ring = jax.device_put(Ring(stream, np.int32(0), np.int32(len(training))))  # type: ignore[arg-type]
    train_step = placement.train_step(config, agent.spec)
    state: TrainState = replicate(saved.state, placement.mesh)
    done, unlogged = int(state.updates), []
    with (
        contextlib.closing(Logs(folder, progress.logged_bytes, progress.env_steps)) as logs,
        DeferredSignals() as signals,
        progress_bar(offline.updates, done, " updates") as bar,
    ):
        while done < offline.updates:
            ((state, metrics),) = train_step([state], [ring])
            unlogged.append(jax.device_get(metrics))
            if (in_a_row := int(state.skipped_in_a_row)) >= config.train.max_skips:
                raise losses.not_finite(unlogged[-1], in_a_row, folder)
            before, done = done, int(state.updates)
            progress.env_steps = done * config.train.batch * config.train.length
            progress.seconds = time.monotonic() - started
            bar.update(done - before)
            if done == offline.updates or crossed(offline.log_every, before, done):
                counts = {"updates": done, "seconds": round(progress.seconds, 1)}
                logs.scalars(progress.env_steps, counts | losses.means(unlogged))
                unlogged = []
            stopping = signals.received
            if stopping or done == offline.updates or crossed(offline.save_every, before, done):
                progress.logged_bytes = logs.flush()
                checkpoints.save(folder, saved._replace(state=to_numpy(state)), config.output.keep)
            if stopping:
                signals.check()
