"""Only whole episodes count in a mean."""

import itertools
import types

import numpy as np
import pytest
from counting_agent import CountingAgent
from toys import SPEC, Counter, counting_config

from ifactor_jax.cli import tell_scores
from ifactor_jax.envs.host import Outcome
from ifactor_jax.launch.online import train
from ifactor_jax.storage import RunFolder
from ifactor_jax.training.evaluation import evaluate

pytestmark = pytest.mark.usefixtures("no_workers", "counting_agent")

STEP = Outcome(1.0, 1)
GOAL = Outcome(10.0, 1, is_last=True, success=True)
DIVERGED = Outcome(0.0, 1, is_last=True, diverged=True)


def scores_of(*scripts):
    """Each script is an episode's steps. An evaluation takes at most 4."""
    steps = iter([[Outcome()] * len(scripts), *itertools.zip_longest(*scripts)])
    envs = types.SimpleNamespace(
        count=len(scripts),
        restarts=0,
        latest=SPEC.finished(len(scripts)),
        advance=lambda _: next(steps),
    )
    settings = {"eval.episodes": len(scripts), "eval.max_steps": 4, "env.episode_steps": 0}
    config = counting_config(suite="gym", **settings)
    return evaluate(CountingAgent(1), np.float32(0), envs, config).scores


def test_cut_and_diverged_episodes_are_counted_apart_and_are_no_successes(capsys):
    scores = scores_of([GOAL], [STEP] * 9, [STEP] * 3 + [GOAL], [STEP, DIVERGED])
    assert scores.as_result() == {
        "eval_returns": [10, 13],
        "eval_return": 11.5,
        "eval_lengths": [1, 4],
        "eval_success": 0.5,
        "eval_diverged": 1,
        "eval_cut": 1,
        "eval_partial_returns": [4, 1],
    }
    row = scores.as_row()
    assert [row[f"eval/{x}"] for x in ("return", "std", "partial_return")] == [11.5, 1.5, 2.5]
    tell_scores(scores.as_result() | {"env_steps": 7})
    assert "1 episodes that diverged and 1 that were cut" in capsys.readouterr().out


def test_without_a_whole_episode_there_is_no_mean(capsys):
    scores = scores_of(*[[STEP] * 9] * 4)
    assert scores.as_result()["eval_return"] is None
    assert scores.as_row() == {"eval/cut": 4, "eval/partial_return": 4}
    tell_scores(scores.as_result() | {"env_steps": 7})
    said = capsys.readouterr()
    assert "No whole episode at 7" in said.out and "--env.episode_steps" in said.err


class Unstable(Counter):
    """A third of its episodes diverge, after a reward of 1. The others earn 6."""

    def reset(self, seed):
        self.steps, self.is_doomed = 0, seed % 3 == 0

    def step(self, action):
        return DIVERGED if self.is_doomed and self.steps else super().step(action)


def test_a_run_reports_the_returns_of_whole_episodes(tmp_path):
    result = train(Unstable, counting_config(steps=90), folder := RunFolder(tmp_path))
    assert result["eval_return"] == 6 and set(result["train_returns"]) == {6}
    assert result["eval_partial_returns"] == [1] * (12 - len(result["eval_returns"]))
    assert {row["train/return"] for row in folder.logged() if "train/return" in row} == {6}
