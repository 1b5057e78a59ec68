"""The loop of a run whose environments, replay and learner all live on one device."""

import jax
import numpy as np

from . import placement, schedule
from .fused_step import Play
from .loop import Loop
from .pure_collector import PureCollector
from .run import Run


class FusedLoop(Loop):
    """Its `train_step` is the fused one, so the host only logs, evaluates and saves."""

    def _compile(self) -> None:
        (run,) = self.runs
        self.train_step.lower(run.state, self._play(run), np.int32(0)).compile()

    def _play(self, run: Run) -> Play:
        counters = (np.int32(run.progress.env_steps), np.int32(0), np.float32(0))
        rest = placement.replicate(
            (run.collector.latent, run.collector.scenes), self.placement.mesh
        )
        return Play(run.replay.ring, *rest, *counters)  # type: ignore[arg-type]

    def _advance(self) -> None:
        (run,) = self._active
        collector, progress = run.collector, run.progress
        assert isinstance(collector, PureCollector)
        # Updates that are still owed come first, since something may be waiting for them.
        ahead = 0 if run.updates_owed else schedule.steps_to_rest(run.config, progress.env_steps)
        play, until = self._play(run), progress.env_steps + ahead
        with self._timing("learn"):
            state, play, metrics = self.train_step(run.state, play, np.int32(until))
            made = int(state.updates) - run.updates
        run.replay.ring = play.ring
        collector.latent, collector.scenes, env_steps, episodes, rewards = jax.device_get(play[1:])
        progress.ticks = int(play.ring.written)
        progress.env_steps = progress.agent_steps = int(env_steps)
        run.learned(state, {name: x[:made] for name, x in jax.device_get(metrics).items()})
        if episodes:
            run.log_return(float(rewards / episodes))

    def _scans_owed(self, run: Run) -> int:
        return -(-run.updates_owed // self.placement.scan_length)
