"""What a run starts from: its checkpoint, another run's weights, recordings, or nothing."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from ..envs.pure import PureEnv
from ..envs.spaces import Packing, spaces_of
from ..envs.vector import VectorEnv
from ..errors import InputError, warn
from ..learner.agent import Agent, make_agent
from ..learner.state import TrainState
from ..recordings.for_replay import load_for_replay
from ..records import Transition
from ..settings.fields import show, walk
from . import checkpoints, replay_files
from .checkpoints import Checkpoint
from .progress import Episode, Progress
from .pure_collector import Scenes
from .run_folder import RunFolder

# The settings that decide what a weight means. The others only weigh losses, or size batches.
_ARCHITECTURE = """agent env.repeat net.activation net.norm model.h_sizes model.z_sizes model.graph
    model.factorization model.images model.channels model.patches model.decoder model.two_encoders
    model.foreground model.background_stride model.centre_images model.standardise model.embedding
    model.head mi.hidden policy.actor policy.value policy.distribution policy.value_unit"""


class Beginning(NamedTuple):
    """All that was read for one run. Nothing has been compiled or written yet."""

    progress: Progress
    saved: Checkpoint | None = None
    scenes: Scenes | None = None
    recorded: Transition | None = None  # [S, ticks, ...]
    donor: TrainState | None = None

    def checkpoint(self, agent: Agent, seed: int) -> Checkpoint:
        if self.saved:
            return self.saved
        fresh = checkpoints.beginning(agent, seed, self.progress, self.scenes)
        return fresh._replace(state=_inherit(fresh.state, self.donor)) if self.donor else fresh

    def steps(self, folder: RunFolder, agent: Agent) -> Iterator[Transition]:
        """The replay's contents, in order."""
        if self.recorded is not None:
            yield self.recorded
        chunks = self.progress.chunks
        yield from replay_files.read_chunks(folder.replay, chunks, agent.spec, agent.config.envs)


def find_beginning(folder: RunFolder, agent: Agent, envs: VectorEnv | PureEnv) -> Beginning:
    config = agent.config
    folder.check_spec(agent.spec)
    scenes = Scenes.blank(envs, config.envs) if isinstance(envs, PureEnv) else None
    saved = checkpoints.load(folder, agent, scenes, functools.partial(_check_replay, folder, agent))
    if saved:
        return Beginning(saved.progress, saved)
    if folder.result.exists():
        raise InputError(
            f"{folder.path} holds a finished run, but its checkpoints are missing. Restore them, "
            "or choose another --logdir."
        )
    progress, recorded = Progress([] if scenes else [Episode() for _ in range(config.envs)]), None
    if config.train.recordings:
        if (recorder := RunFolder(config.train.recordings)).checkpoints.is_dir():
            recorder.check_spec(agent.spec)
        packing = getattr(envs, "packing", None)
        packing = packing or Packing.of(*spaces_of(agent.spec), config.env.image_size)
        recorded = load_for_replay(config.train.recordings, packing, config.envs)
        progress.ticks = progress.recorded_ticks = recorded.reward.shape[1]
    donor = _donor(agent) if config.train.init_from else None
    return Beginning(progress, None, scenes, recorded, donor)


def _check_replay(folder: RunFolder, agent: Agent, checkpoint: Checkpoint) -> None:
    """Reads every chunk. With `train.salvage`, drops the newest damaged one and all before it."""
    config, progress = agent.config, checkpoint.progress
    for index, chunk in reversed(list(enumerate(progress.chunks))):
        try:
            next(replay_files.read_chunks(folder.replay, [chunk], agent.spec, config.envs))
        except InputError as error:
            if progress.ticks - chunk[1] < config.train.length:
                raise
            if not config.train.salvage:
                raise InputError(f"{error}. --train.salvage resumes without it.") from error
            warn(f"{error}. The replay now starts after it, at step {chunk[1]:,}.")
            del progress.chunks[: index + 1]
            return


def _donor(agent: Agent) -> TrainState:
    folder = RunFolder(agent.config.train.init_from)
    theirs = folder.required_config()
    if not theirs.has_policy or theirs.is_sac:
        raise InputError(f"--init-from needs a run with a model and a policy, not {theirs.suite}.")
    folder.check_spec(agent.spec)
    changes = [
        f"  {old.name}: there {show(old.value)}, here {show(new.value)}\n"
        for old, new in zip(walk(theirs), walk(agent.config), strict=True)
        if old.value != new.value and old.name in _ARCHITECTURE.split()
    ]
    if changes:
        raise InputError(
            f"The networks of {folder.path} differ from this run's:\n{''.join(changes)}"
            f"--config={folder.config} takes its settings."
        )
    return checkpoints.require(folder, make_agent(theirs, agent.spec)).state


def _inherit(fresh: TrainState, donor: TrainState) -> TrainState:
    """The donor's weights, with new optimisers and counters."""
    learners = {
        name: getattr(fresh, name).replace(params=getattr(donor, name).params)
        for name in ("world", "side", "actor", "value")
    }
    return fresh.replace(
        **learners,
        slow_value=fresh.slow_value and jax.tree.map(np.copy, donor.value.params),
        return_spread=donor.return_spread,
        inherited=donor.inherited + donor.updates,
    )
