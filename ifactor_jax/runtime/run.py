"""One seed's run: its state, and the steps that the loop takes with it."""

import copy
import dataclasses
import time
import warnings
from typing import Any

import jax
import numpy as np

from ..envs.handles import Hurried
from ..envs.suites import Envs
from ..learner.acting import Weights
from ..learner.state import TrainState
from ..models.base import Metrics
from ..records import Transition, tile_cameras
from ..settings.schema import Config
from . import checkpoints, hosts, losses, placement, replay_files, schedule
from .collector import Collector, Stretch
from .evaluation import evaluate
from .logs import Logs
from .pictures import prediction_strips
from .progress import Progress
from .pure_collector import PureCollector
from .replays import Replay
from .run_folder import RunFolder
from .writer import Writer

_LATEST_RETURNS = 10


@dataclasses.dataclass
class Run:
    """`collect` may run beside `learned`. The other methods need the run at rest."""

    config: Config
    folder: RunFolder
    state: TrainState
    progress: Progress
    replay: Replay
    collector: Collector | PureCollector
    writer: Writer
    logs: Logs | None  # only the leader has logs and evaluates
    eval_envs: Envs | None
    started: float  # on the monotonic clock, as if the run had never stopped

    def __post_init__(self) -> None:
        self.updates = int(self.state.updates)
        self._inherited = int(self.state.inherited)
        self.latest: dict[str, float] = {}  # returns, for the progress bar
        self._weights: tuple[int, Weights] | None = None
        self._unlogged: list[dict[str, np.ndarray]] = []
        self._logged_at = self.progress.env_steps
        self._saved_at = self._position()

    @property
    def has_all_steps(self) -> bool:
        return self.progress.env_steps >= self.config.steps

    @property
    def updates_owed(self) -> int:
        if self.progress.ticks < self.config.train.length:
            return 0
        return schedule.updates_earned(self.config, self.progress.env_steps) - self.updates

    def weights(self) -> Weights:
        """Acting's own copy of the newest weights."""
        if self._weights is None or self._weights[0] != self.updates:
            self._weights = self.updates, placement.for_acting(Weights.of(self.state))
        return self._weights[1]

    def collect(self, weights: Weights, hurried: Hurried) -> Stretch:
        """Steps the environments up to the first tick at which anything can be due."""
        now, tick = self.progress.env_steps, self.progress.ticks
        ticks = range(tick, tick + schedule.quiet_ticks(self.config, now, tick))
        uniform = schedule.acts_uniformly(self.config, now, self._inherited)
        return self.collector.collect(weights, ticks, uniform, hurried)

    def collected(self, stretch: Stretch) -> None:
        if stretch.steps:
            self.replay.append(jax.tree.map(lambda *xs: np.stack(xs, 1), *stretch.steps))
        progress = self.progress
        for tallies in zip(*hosts.gather(stretch.tallies), strict=True):
            progress.ticks += 1
            progress.env_steps += sum(tally.env_steps for tally in tallies)
            progress.agent_steps += sum(tally.agent_steps for tally in tallies)
            progress.diverged += sum(tally.diverged for tally in tallies)
            progress.restarts += sum(tally.restarts for tally in tallies)
            if returns := [value for tally in tallies for value in tally.returns]:
                self.log_return(float(np.mean(returns)))

    def log_return(self, mean: float) -> None:
        """Of the training episodes that have just ended."""
        self.latest["return"] = mean
        self.progress.train_returns = [*self.progress.train_returns, mean][-_LATEST_RETURNS:]
        self._log({"train/return": mean})

    def learned(self, state: TrainState, metrics: Metrics) -> None:
        self.state = state
        series, updates, in_a_row = jax.device_get((metrics, state.updates, state.skipped_in_a_row))
        if updates == self.updates:
            return
        self.updates = int(updates)
        self._unlogged.append(series)
        if in_a_row >= self.config.train.max_skips:
            self.log_losses()
            raise losses.not_finite(series, in_a_row, self.folder)

    def losses_due(self) -> bool:
        return bool(self._unlogged) and self._due(self.config.output.log_every, self._logged_at)

    def evaluation_due(self) -> bool:
        last = self.progress.evaluated_at
        if self.config.env.in_process:
            return False
        return self.progress.env_steps > last and self._due(self.config.eval.every, last)

    def save_due(self) -> bool:
        return self._due(self.config.output.save_every, self._saved_at[0])

    def log_losses(self) -> None:
        counts = {
            "skipped_updates": int(self.state.skipped),
            "diverged_episodes": self.progress.diverged,
            "worker_restarts": self.progress.restarts,
        }
        self._log(counts | losses.means(self._unlogged))
        self._unlogged, self._logged_at = [], self.progress.env_steps

    def evaluate(self, hurried: Hurried) -> None:
        """If it is hurried it may give up, and is then still due."""
        now, returns, lengths = self.progress.env_steps, list[float](), list[int]()
        if (envs := self.eval_envs) is not None:
            weights, restarts = self.weights(), envs.restarts
            if (played := evaluate(self.collector.agent, weights, envs, hurried)) is None:
                return
            returns, lengths, episode = played
            if "image" in episode.observation:
                self.writer.submit(self._log_pictures, now, weights, episode)
        replaced = envs.restarts - restarts if envs else 0
        returns, lengths, replaced = hosts.gather((returns, lengths, replaced))[0]
        progress = self.progress
        progress.restarts += replaced
        progress.evaluated_at, progress.eval_returns, progress.eval_lengths = now, returns, lengths
        self.latest["eval"] = float(np.mean(returns))
        scores = {"return": np.mean(returns), "std": np.std(returns), "length": np.mean(lengths)}
        self._log({f"eval/{name}": float(score) for name, score in scores.items()})

    def save(self) -> None:
        """Copies what a checkpoint holds, and leaves the writing to the writer."""
        if self._position() == self._saved_at:
            return
        self._saved_at = self._position()
        progress, folder = self.progress, self.folder
        progress.chunks, unsaved = replay_files.plan_chunks(self.replay, progress.chunks)
        for chunk in unsaved:
            steps = hosts.gather_rows(self.replay.read(*chunk))
            if hosts.is_leader():
                self.writer.submit(replay_files.write_chunk, folder.replay, chunk, steps)
        episodes = hosts.gather(self.collector.episodes_to_save())
        progress.episodes = [one for host in episodes for one in host]
        progress.seconds = time.monotonic() - self.started
        latent, scenes = hosts.gather_rows((self.collector.latent, self.collector.scenes))
        if self.logs is not None:
            progress.logged_bytes = self.logs.flush()
            state = placement.to_numpy(self.state)
            checkpoint = checkpoints.Checkpoint(state, latent, copy.deepcopy(progress), scenes)
            self.writer.submit(checkpoints.save, folder, checkpoint, self.config.output.keep)

    def result(self) -> dict[str, Any]:
        returns = self.progress.eval_returns
        return {
            "env_steps": self.progress.env_steps,
            "updates": self.updates,
            "eval_returns": returns,
            "eval_return": float(np.mean(returns)) if returns else None,
            "eval_lengths": self.progress.eval_lengths,
            "train_returns": self.progress.train_returns,
            "worker_restarts": self.progress.restarts,
            "seconds": self.progress.seconds,
        }

    def _due(self, every: int, last: int) -> bool:
        return self.has_all_steps or schedule.crossed(every, last, self.progress.env_steps)

    def _position(self) -> tuple[int, ...]:
        return (
            self.progress.env_steps,
            self.updates,
            self.progress.evaluated_at,
            self.progress.ticks,
        )

    def _log(self, values: dict[str, Any]) -> None:
        counters = {
            "agent_steps": self.progress.agent_steps,
            "updates": self.updates,
            "seconds": round(time.monotonic() - self.started, 1),
        }
        if self.logs is not None:
            self.logs.scalars(self.progress.env_steps, counters | values)

    def _log_pictures(self, env_steps: int, weights: Weights, episode: Transition) -> None:
        assert self.logs is not None
        self.logs.video(env_steps, "eval/video", tile_cameras(episode.observation["image"][:, 0]))
        try:
            strips = prediction_strips(self.collector.agent, weights.world, episode)
        except jax.errors.JaxRuntimeError as error:  # a failed job would cancel the checkpoint
            warnings.warn(f"Training goes on without predictions: {error!r}", stacklevel=1)
            return
        for name, image in strips.items():
            self.logs.image(env_steps, f"model/{name}", image)
