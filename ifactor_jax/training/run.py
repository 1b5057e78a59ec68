"""One seed's run: its state and counters, and the logs and checkpoints that record them."""

import collections
import copy
import dataclasses
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from ..agents import Agent, Carry, TrainState
from ..common.console import warn
from ..common.files import write_json
from ..common.trees import joined
from ..config import Config
from ..devices import hosts, placement
from ..errors import EnvFailure, RunError
from ..loggers import Callback, Row
from ..records import Array, Metrics, Params, Transition, tile_cameras
from ..storage import Progress, RunFolder, Writer, checkpoints
from ..storage.logs import Logs
from .evaluation import Evaluation
from .schedule import Schedule, rollout_length

_LATEST_RETURNS = 10
_MAX_DIVERGED_IN_A_ROW = 10
_DIVERGED = "the physics diverged, or a reward or an observation was not finite"


class StepStats(NamedTuple):
    """Totals over some vector steps of the training environments, [] each."""

    vector_steps: Array = 0
    env_steps: Array = 0
    agent_steps: Array = 0
    episodes: Array = 0  # that ended
    return_sum: Array = 0.0  # of the whole ones among them
    diverged: Array = 0  # the others, which unstable physics cut
    restarts: Array = 0  # workers that were replaced
    judged: Array = 0  # episodes that ended, and said whether they succeeded
    successes: Array = 0


class Moment(NamedTuple):
    """Where a run stood when an evaluation began."""

    env_steps: int
    counters: dict[str, Any]  # of its line in the log
    params: Params


@dataclasses.dataclass
class Run:
    """A driver reports to `record_steps` and `record_updates`. The loop calls the other methods."""

    config: Config
    folder: RunFolder
    agent: Agent  # in float32, for acting
    state: TrainState
    progress: Progress
    writer: Writer
    logs: Logs | None  # only the leader among several hosts writes files
    started: float  # on the monotonic clock, as if the run had never stopped
    listeners: Sequence[Callback] = ()

    def __post_init__(self) -> None:
        self.schedule = Schedule.of(self.config, bool(self.agent.reviewed))
        self.updates, self.inherited = int(self.state.updates), int(self.state.inherited)
        self.latest: dict[str, float] = {}  # returns, for the progress bar
        self._unlogged: list[Metrics] = []
        self._untold: collections.deque[Row] = collections.deque()
        self._diverged_in_a_row = 0
        self._logged_at, self._saved_at = self.now, self._position()

    @property
    def now(self) -> int:
        """How far it has come, in the unit of its schedule."""
        return self.updates if self.schedule.unit == "updates" else self.progress.env_steps

    @property
    def at_budget(self) -> bool:
        """Whether it has all of its steps. Some updates may still be owed."""
        return self.now >= self.schedule.budget

    @property
    def acts_randomly(self) -> bool:
        """True in the prefill, unless its weights come from another run."""
        return self.progress.env_steps < self.config.train.prefill and not self.inherited

    def rollout_length(self) -> int:
        """How many vector steps it can take before anything may be due."""
        until = self.schedule.next_stop(self.now)
        return rollout_length(self.config, self.now, self.progress.ticks, until)

    def policy_params(self) -> Params:
        """The newest parameters for acting, on the device. The next train step consumes them."""
        return placement.on_first_device(self.agent.policy_params(self.state.agent))

    def moment(self) -> Moment:
        """The present, with parameters that outlive the next train step."""
        return Moment(self.now, self._counters(), placement.copied(self.policy_params()))

    def record_steps(self, stats: StepStats) -> None:
        """Counts steps, and logs the mean return of the whole episodes that they ended."""
        progress = self.progress
        progress.ticks += stats.vector_steps
        progress.env_steps += stats.env_steps
        progress.agent_steps += stats.agent_steps
        progress.diverged += stats.diverged
        progress.restarts += stats.restarts
        if not stats.episodes:
            return
        if whole := stats.episodes - stats.diverged:
            self.latest["return"] = mean = stats.return_sum / whole
            progress.train_returns = [*progress.train_returns, mean][-_LATEST_RETURNS:]
            success = {"train/success": stats.successes / stats.judged} if stats.judged else {}
            self._log({"train/return": mean} | success)
        self._diverged_in_a_row = 0 if whole else self._diverged_in_a_row + stats.diverged
        if stats.diverged and progress.diverged == stats.diverged:
            warn(f"An episode was cut, and its last step dropped: {_DIVERGED}.")

    def check_episodes(self) -> None:
        """Stops a run whose episodes all diverge. The loop calls it where a save is safe."""
        # Under a time limit the sound episodes end together, after all that were cut.
        limit = max(_MAX_DIVERGED_IN_A_ROW, 2 * self.config.envs)
        if self._diverged_in_a_row >= limit:
            raise EnvFailure(f"{limit} episodes in a row were cut: {_DIVERGED}.")

    def record_updates(self, state: TrainState, metrics: Metrics) -> None:
        """Takes the state after a scan, and the metrics [n] of its updates."""
        self.state = state
        metrics, updates, in_a_row = jax.device_get(
            (metrics, state.updates, state.skipped_in_a_row)
        )
        self.updates = int(updates)
        self._unlogged.append(metrics)
        if in_a_row >= self.config.train.max_skips:
            self.log_metrics()
            names = ", ".join(name for name, x in metrics.items() if not np.isfinite(x[-1]))
            raise RunError(
                f"Stopped after {in_a_row} non-finite updates in a row (not finite: {names}). "
                f"They changed no weight, and {self.folder.checkpoints} is as it was."
            )

    def tell_listeners(self) -> None:
        """Gives them the rows that were logged since. The loop calls it where a save is safe."""
        while self._untold:
            row = self._untold.popleft()
            for listener in self.listeners:
                listener(dict(row))

    def review(self, steps: Transition) -> None:
        """Lets the agent review those steps. The leader does it for all hosts."""
        self.progress.reviewed_at = self.now
        sharding: Any = self.state.seed.sharding
        state = placement.to_numpy(self.state)
        own = self.agent.review(state.agent, steps) if hosts.is_leader() else None
        self.state = placement.replicate(state.replace(agent=hosts.gather(own)[0]), sharding.mesh)

    def log_due(self) -> bool:
        """Whether `log_metrics` is due."""
        due = self.schedule.is_due(self.schedule.log_every, self._logged_at, self.now)
        return due and bool(self._unlogged)

    def evaluation_due(self, last: int) -> bool:
        """Whether an evaluation is due, after one at `last` env steps."""
        return self.now > last and self.schedule.is_due(self.schedule.eval_every, last, self.now)

    def save_due(self) -> bool:
        """Whether a checkpoint is due."""
        return self.schedule.is_due(self.schedule.save_every, self._saved_at[0], self.now)

    def has_changed(self) -> bool:
        """Whether a checkpoint would differ from the last one."""
        return self._position() != self._saved_at

    def log_metrics(self) -> None:
        """Logs each metric's mean over the updates since the last log, less the skipped ones."""
        series = joined(self._unlogged)
        applied = np.isfinite(list(series.values())).all(0)
        counts = {
            "skipped_updates": int(self.state.skipped),
            "diverged_episodes": self.progress.diverged,
            "worker_restarts": self.progress.restarts,
        }
        self._log(
            counts | {k: float(x[applied].mean()) for k, x in series.items() if applied.any()}
        )
        self._unlogged, self._logged_at = [], self.now

    def log_evaluation(self, evaluation: Evaluation, moment: Moment) -> None:
        """Logs its scores now, and its video and the agent's report in the background."""
        scores, episode, restarts = evaluation
        self.progress.restarts += restarts
        self.progress.evaluated_at = moment.env_steps
        vars(self.progress).update(vars(scores))
        values = scores.as_row()
        self.latest["eval"] = values.get("eval/return", np.nan)
        if not self.logs:
            return
        self._untold.append(self.logs.scalars(moment.env_steps, moment.counters | values))
        if episode and "image" in episode.observation:
            self.writer.submit(self._log_images, self.logs, moment, episode)

    def save(self, carry: Carry, env_state: Any) -> None:
        """Copies the state on the device. The writer's thread fetches it, and writes it."""
        self._saved_at, progress = self._position(), self.progress
        progress.seconds = time.monotonic() - self.started
        if self.logs:
            progress.logged_bytes = self.logs.flush()
            state = placement.copied(placement.on_first_device(self.state))
            checkpoint = checkpoints.Checkpoint(state, carry, copy.deepcopy(progress), env_state)
            self.writer.submit(self._write, checkpoint)

    def result(self) -> dict[str, Any]:
        """The contents of result.json."""
        progress = self.progress
        if not self.config.is_online:
            return {"updates": self.updates, "seconds": progress.seconds}
        return {
            "env_steps": progress.env_steps,
            "updates": self.updates,
            **progress.as_result(),
            "train_returns": progress.train_returns,
            "worker_restarts": progress.restarts,
            "seconds": progress.seconds,
        }

    def finish(self) -> None:
        """Writes result.json after the last checkpoint, whatever then befalls the command."""
        if self.logs:
            self.writer.submit(write_json, self.folder.result, self.result())

    def _write(self, checkpoint: checkpoints.Checkpoint) -> None:
        fetched = checkpoint._replace(state=jax.device_get(checkpoint.state))
        checkpoints.save(self.folder, fetched, self.config.output.keep)

    def _position(self) -> tuple[int, ...]:
        return self.now, self.updates, self.progress.evaluated_at, self.progress.ticks

    def _counters(self) -> dict[str, Any]:
        return {
            "agent_steps": self.progress.agent_steps,
            "updates": self.updates,
            "seconds": round(time.monotonic() - self.started, 1),
        }

    def _log(self, values: dict[str, Any]) -> None:
        if self.logs:
            row = self.logs.scalars(self.progress.env_steps, self._counters() | values)
            self._untold.append(row)

    def _log_images(self, logs: Logs, moment: Moment, episode: Transition) -> None:
        env_steps, _, params = moment
        try:
            logs.video(env_steps, "eval/video", tile_cameras(episode.observation["image"][:, 0]))
            for name, image in jax.device_get(self.agent.report(params, episode)).items():
                logs.image(env_steps, f"model/{name}", image)
        except Exception as error:  # a failed job would cancel the checkpoints after it
            warn(f"Training goes on without this evaluation's images: {error!r}")
