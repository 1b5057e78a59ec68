"""Evaluations that go on beside the learning."""

import contextlib
import threading
import types

import pytest

from ifactor_jax.errors import EnvFailure
from ifactor_jax.training.evaluator import Evaluator
from ifactor_jax.training.run import Moment


class Run:
    """It is evaluated every 10 steps, up to 30. Its parameters are its step count."""

    config = types.SimpleNamespace(seed=0)

    def __init__(self):
        self.now, self.logged = 0, []
        self.progress = types.SimpleNamespace(evaluated_at=0)

    at_budget = property(lambda self: self.now >= 30)

    def evaluation_due(self, last):
        return self.now // 10 > last // 10

    def moment(self):
        return Moment(self.now, {}, self.now)

    def log_evaluation(self, evaluation, moment):
        self.progress.evaluated_at = moment.env_steps
        self.logged.append((moment.env_steps, evaluation))


def evaluator(play):
    return contextlib.closing(Evaluator(types.SimpleNamespace(evaluate=play), lambda: False, True))


def test_learning_goes_on_and_each_score_is_logged_where_it_began():
    may_end, run = threading.Event(), Run()
    with evaluator(lambda run, params, stop: may_end.wait(60) and f"of {params}") as meanwhile:
        for run.now in range(20):
            assert meanwhile.keep_up(run)
        assert (run.logged, run.progress.evaluated_at) == ([], 0)
        may_end.set()
        for run.now in range(20, 31):
            assert meanwhile.keep_up(run)
        assert run.logged == [(10, "of 10"), (20, "of 20"), (30, "of 30")]


def test_leaving_stops_an_unfinished_evaluation():
    def endless(run, params, should_stop):
        while not should_stop():
            pass

    run = Run()
    with evaluator(endless) as meanwhile:
        run.now = 10
        meanwhile.keep_up(run)
    assert run.logged == []


def test_its_failure_reaches_the_loop():
    def fail(*_):
        raise EnvFailure("lost")

    run = Run()
    with evaluator(fail) as meanwhile, pytest.raises(EnvFailure, match="lost"):
        for run.now in range(21):
            meanwhile.keep_up(run)
