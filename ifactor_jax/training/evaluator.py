"""When evaluations start and are logged, while the learning waits or goes on beside them."""

import functools
from concurrent.futures import Future, ThreadPoolExecutor

from ..envs.host import ShouldStop
from .drivers.base import Driver
from .evaluation import Evaluation
from .run import Moment, Run


class Evaluator:
    """Plays in threads, until it is closed.

    A run that learns `meanwhile` waits only when its next evaluation is due, and for its last.
    A checkpoint does not count an unfinished evaluation, so a resumed run makes up for it.
    """

    def __init__(self, driver: Driver, should_stop: ShouldStop, meanwhile: bool) -> None:
        self._driver, self._should_stop, self._meanwhile = driver, should_stop, meanwhile
        self._threads = ThreadPoolExecutor(thread_name_prefix="evaluation")
        self._started: dict[int, tuple[Moment, Future[Evaluation | None]]] = {}  # by seed
        self._closing = False

    def keep_up(self, run: Run) -> bool:
        """Logs an evaluation that has ended, and starts one that is due. False if told to stop."""
        if run.config.seed in self._started:
            moment, evaluation = self._started[run.config.seed]
            if not evaluation.done() and not run.evaluation_due(moment.env_steps):
                return True
            if not self._finish(run):
                return False
        if not run.evaluation_due(run.progress.evaluated_at):
            return True
        moment = run.moment()
        play = functools.partial(self._driver.evaluate, run, moment.params, self._must_stop)
        self._started[run.config.seed] = (moment, self._threads.submit(play))
        return self._finish(run) if run.at_budget or not self._meanwhile else True

    def close(self) -> None:
        self._closing = True
        self._threads.shutdown()

    def _must_stop(self) -> bool:
        return self._closing or self._should_stop()

    def _finish(self, run: Run) -> bool:
        moment, playing = self._started.pop(run.config.seed)
        if evaluation := playing.result():
            run.log_evaluation(evaluation, moment)
        return evaluation is not None
