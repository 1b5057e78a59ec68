"""The training loop: collect a step, or do whatever the counters say is due."""

import dataclasses
import sys
import time
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from ..envs.vector import VectorEnv
from ..errors import RunError
from ..learner.acting import Weights
from ..learner.state import TrainState
from ..replay import ring as rings
from . import checkpoints
from .collector import Collector
from .evaluation import evaluate
from .logs import Logs
from .pictures import prediction_strips
from .run_folder import RunFolder
from .schedule import crossed, updates_earned
from .signals import DeferredSignals, Interrupted


@dataclasses.dataclass
class Loop:
    state: TrainState
    ring: rings.Ring
    train_step: jax.stages.Wrapped
    scan_length: int
    collector: Collector
    eval_envs: VectorEnv
    folder: RunFolder
    logs: Logs
    started: float  # on the monotonic clock, as if the run had never stopped

    def __post_init__(self) -> None:
        self.agent, self.progress = self.collector.agent, self.collector.progress
        self.config = self.agent.config
        self._updates = int(self.state.updates)
        self._signals = DeferredSignals()
        self._unlogged: list[dict[str, np.ndarray]] = []
        self._logged_at = self.progress.env_steps
        self._saved_at = self._position()
        self._shown: dict[str, str] = {}

    def run(self) -> dict[str, Any]:
        """Trains to the budget and returns the result. A signal saves and raises `Interrupted`."""
        progress = self.progress
        self._bar = tqdm(
            total=max(self.config.steps, progress.env_steps),
            initial=progress.env_steps,
            unit=" steps",
            smoothing=0.02,
            dynamic_ncols=True,
            mininterval=0.5 if sys.stderr.isatty() else 30,
            maxinterval=60,
        )
        with self._signals, self._bar:
            try:
                self._catch_up()
                while progress.env_steps < self.config.steps:
                    self._collect()
                    self._catch_up()
            except Interrupted:
                self._save()
                raise
        return {
            "env_steps": progress.env_steps,
            "updates": self._updates,
            "eval_returns": progress.eval_returns,
            "eval_return": float(np.mean(progress.eval_returns)),
            "seconds": progress.seconds,
        }

    def _can_sample(self) -> bool:
        return self.progress.ticks >= self.config.train.length

    def _catch_up(self) -> None:
        config, now = self.config, self.progress.env_steps
        self._signals.check()
        earned = updates_earned(config, now) if self._can_sample() else 0
        while self._updates + self.scan_length <= earned:
            self._learn()
            self._signals.check()

        def due(every: int, last: int) -> bool:
            return crossed(every, last, now) or now >= config.steps

        if self._unlogged and due(config.output.log_every, self._logged_at):
            self._log_losses()
        if now > self.progress.evaluated_at and due(config.eval.every, self.progress.evaluated_at):
            self._evaluate()
        if due(config.output.save_every, self._saved_at[0]):
            self._save()

    def _collect(self) -> None:
        step, returns = self.collector.step(Weights.of(self.state))
        self.ring = rings.append(self.ring, jax.tree.map(lambda x: x[:, None], step))
        self._bar.update(min(self.progress.env_steps, self._bar.total) - self._bar.n)
        if returns:
            self._log({"train/return": float(np.mean(returns))})
            self._show("return", np.mean(returns))

    def _learn(self) -> None:
        self.state, metrics = self.train_step(self.state, self.ring)
        metrics, in_a_row = jax.device_get((metrics, self.state.skipped_in_a_row))
        self._updates += self.scan_length
        self._unlogged.append(metrics)
        if in_a_row >= self.config.train.max_skips:
            names = ", ".join(name for name, x in metrics.items() if not np.isfinite(x[-1]))
            self._log_losses()
            raise RunError(
                f"Stopped after {in_a_row} non-finite updates in a row (not finite: {names}). "
                f"They changed no weight, and {self.folder.checkpoints} is as it was."
            )

    def _log_losses(self) -> None:
        """Logs each metric's mean over the updates since the last time, without skipped ones."""
        series = jax.tree.map(lambda *scans: np.concatenate(scans), *self._unlogged)
        applied = np.isfinite(list(series.values())).all(0)
        means = {name: float(x[applied].mean()) for name, x in series.items() if applied.any()}
        counts = {
            "skipped_updates": int(self.state.skipped),
            "diverged_episodes": self.progress.diverged,
        }
        self._log(counts | means)
        self._unlogged, self._logged_at = [], self.progress.env_steps

    def _evaluate(self) -> None:
        weights, now = Weights.of(self.state), self.progress.env_steps
        returns, episode = evaluate(self.agent, weights, self.eval_envs, self._signals.check)
        self.progress.evaluated_at, self.progress.eval_returns = now, returns
        self._log({"eval/return": float(np.mean(returns)), "eval/std": float(np.std(returns))})
        self._show("eval", np.mean(returns))
        self.logs.video(now, "eval/video", episode.observation["image"][:, 0])
        for name, image in prediction_strips(self.agent, weights.world, episode).items():
            self.logs.image(now, f"model/{name}", image)

    def _save(self) -> None:
        if self._position() == self._saved_at:
            return
        self.progress.seconds = time.monotonic() - self.started
        self.progress.logged_bytes = self.logs.flush()
        checkpoint = checkpoints.Checkpoint(self.state, self.collector.latent, self.progress)
        checkpoints.save(self.folder, checkpoint, self.ring, self.config.output.keep)
        self._saved_at = self._position()

    def _position(self) -> tuple[int, int, int]:
        return self.progress.env_steps, self._updates, self.progress.evaluated_at

    def _log(self, values: dict[str, Any]) -> None:
        counters = {
            "agent_steps": self.progress.agent_steps,
            "updates": self._updates,
            "seconds": round(time.monotonic() - self.started, 1),
        }
        self.logs.scalars(self.progress.env_steps, counters | values)

    def _show(self, name: str, value: float) -> None:
        self._shown[name] = f"{value:.0f}"
        self._bar.set_postfix(self._shown, refresh=False)
