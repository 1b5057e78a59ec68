"""What the two drivers with environments share: evaluating, and saving the experience."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

from ...agents import Carry
from ...devices import hosts
from ...devices.placement import Placement, to_numpy
from ...devices.replays import Replay
from ...envs.host import ShouldStop
from ...envs.sources import Envs
from ...records import Params, Transition
from ...storage import replay_files
from .. import schedule
from ..evaluation import Evaluation, evaluate
from ..review import overview
from ..run import Run
from .base import Driver, Timer
from .device_collector import DeviceCollector
from .host_collector import HostCollector


class Experience(NamedTuple):
    """One run's environments, and the replay buffer that they fill."""

    collector: HostCollector | DeviceCollector
    replay: Replay
    eval_envs: Envs | None  # only the leader among several hosts evaluates


@dataclasses.dataclass
class OnlineDriver(Driver):
    """The base of `HostDriver` and `FusedDriver`, which add how they collect and learn."""

    experience: Mapping[int, Experience]  # by seed
    placement: Placement
    train_step: Any
    timer: Timer = dataclasses.field(default_factory=Timer)

    def of(self, run: Run) -> Experience:
        """That run's environments and replay buffer."""
        return self.experience[run.config.seed]

    def updates_owed(self, run: Run) -> int:
        """How many more updates the run's env steps have earned."""
        progress = run.progress
        return schedule.updates_owed(run.config, progress.env_steps, progress.ticks, run.updates)

    def evaluate(self, run: Run, params: Params, should_stop: ShouldStop) -> Evaluation | None:
        if (envs := self.of(run).eval_envs) is None:
            return hosts.gather(None)[0]  # the leader's
        evaluation = evaluate(run.agent, params, envs, run.config, should_stop)
        hosts.gather(evaluation and evaluation._replace(first_episode=None))
        return evaluation

    def overview(self, run: Run) -> Transition | None:
        replay = self.of(run).replay
        if not (held := range(int(replay.buffer.oldest), int(replay.buffer.written))):
            return None
        replay.outdate()

        def read(start: int, stop: int) -> Transition:
            return hosts.gather_rows(replay.read(start, stop, keys=run.agent.reviewed))

        return overview(read, held, run.config.envs)

    def snapshot(self, run: Run) -> tuple[Carry, Any]:
        (collector, replay, _), progress = self.of(run), run.progress
        held = (int(replay.buffer.oldest), int(replay.buffer.written))
        progress.chunks, unsaved = replay_files.plan_chunks(
            *held, replay.slot_bytes, progress.chunks
        )
        for chunk in unsaved:
            steps = hosts.gather_rows(replay.read(*chunk))
            if hosts.is_leader():
                run.writer.submit(replay_files.write_chunk, run.folder.replay, chunk, steps)
        episodes, env_state = collector.snapshot()
        progress.episodes = [one for host in hosts.gather(episodes) for one in host]
        return hosts.gather_rows(to_numpy((collector.carry, env_state)))
