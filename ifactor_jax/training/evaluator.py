"""When evaluations start and are logged, while the learning waits or goes on beside them."""

import functools
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, Self

from ..envs.host import ShouldStop
from .drivers.base import Driver
from .evaluation import Evaluation
from .run import Moment, Run


class _Started(NamedTuple):
    moment: Moment
    evaluation: Future[Evaluation | None]


class Evaluator:
    """Plays each evaluation to its end at once."""

    def __init__(self, driver: Driver, should_stop: ShouldStop) -> None:
        self._driver, self._should_stop = driver, should_stop

    def keep_up(self, run: Run) -> bool:
        """Evaluates if that is due. Returns False if it was told to stop."""
        if not run.evaluation_due(run.progress.evaluated_at):
            return True
        moment = run.moment()
        return self._log(run, moment, self._driver.evaluate(run, moment.params, self._should_stop))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def _log(self, run: Run, moment: Moment, evaluation: Evaluation | None) -> bool:
        if evaluation:
            run.log_evaluation(evaluation, moment)
        return evaluation is not None


class BackgroundEvaluator(Evaluator):
    """Plays in threads. A run waits only when its next evaluation is due, and for its last.

    A checkpoint does not count an unfinished evaluation, so a resumed run makes up for it.
    """

    def __init__(self, driver: Driver, should_stop: ShouldStop) -> None:
        super().__init__(driver, should_stop)
        self._threads = ThreadPoolExecutor(thread_name_prefix="evaluation")
        self._started: dict[int, _Started] = {}  # by seed
        self._closing = False

    def keep_up(self, run: Run) -> bool:
        """Logs an evaluation that has ended, and starts one that is due."""
        if started := self._started.get(run.config.seed):
            if not started.evaluation.done() and not run.evaluation_due(started.moment.env_steps):
                return True
            if not self._finish(run):
                return False
        if not run.evaluation_due(run.progress.evaluated_at):
            return True
        moment = run.moment()
        play = functools.partial(self._driver.evaluate, run, moment.params, self._must_stop)
        self._started[run.config.seed] = _Started(moment, self._threads.submit(play))
        return self._finish(run) if run.at_budget else True

    def __exit__(self, *_: object) -> None:
        self._closing = True
        self._threads.shutdown()

    def _must_stop(self) -> bool:
        return self._closing or self._should_stop()

    def _finish(self, run: Run) -> bool:
        moment, evaluation = self._started.pop(run.config.seed)
        return self._log(run, moment, evaluation.result())
