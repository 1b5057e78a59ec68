"""Analysing a run's newest checkpoint, and exporting its latents."""

import contextlib
import dataclasses
import json
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from tabulate import tabulate

from ..analysis.findings import Findings, analyze
from ..analysis.page import write_page
from ..analysis.states import Model, block_latents
from ..envs.suites import environment, open_envs
from ..errors import InputError, RunError
from ..learner.acting import Weights
from ..learner.agent import Agent, make_agent
from ..learner.state import TrainState, init_state
from ..models.ifactor import IFactor
from ..recordings.recording import Recording
from ..records import split_truth
from ..seeds import Purpose, derive
from ..settings.schema import Config
from ..settings.studies import AnalysisConfig
from . import checkpoints, placement
from .files import replacing, write_json
from .fresh_episodes import play_episodes
from .run_folder import RunFolder

# By suite: the usual episodes, the most environments, and the most steps of an episode. The
# cartpole's distractor falls, and then stands still, after about 32 steps.
_PLAY = {"cartpole": (2000, 250, 32), "dmc": (20, 10, 1001)}

_Source = tuple[Agent, TrainState, Iterable[Recording], Iterable[Recording], int]


def analyze_run(
    config: Config, settings: AnalysisConfig, folder: RunFolder, recording: Recording | None = None
) -> dict[str, Any]:
    """Writes `analysis/`, on the `recording` that the run learned, or else on fresh episodes."""
    placement.enable_compilation_cache()
    print("Analysing the newest checkpoint", flush=True)
    with _episodes(config, settings, folder, recording) as (agent, state, fit, test, parts):
        untrained = _model(agent, init_state(agent))
        frames = math.ceil(settings.frames / parts)
        findings = analyze(
            _model(agent, state), fit, test, untrained, frames, settings.probe_steps, settings.seed
        )
    result = {"updates": int(state.updates)} | findings.summary()
    subject = config.offline.data or config.task
    about = f"{subject}, preset {config.preset}, seed {config.seed}, {state.updates:,} updates"
    try:
        folder.analysis.mkdir(exist_ok=True)
        page = write_page(folder.analysis, findings, _logged(folder), folder.path.name, about)
        write_json(folder.analysis / "result.json", result)
    except OSError as error:
        raise RunError(f"Cannot write {folder.analysis}: {error}") from error
    _print_summary(findings)
    print(f"Open {page}")
    return result


def export_latents(config: Config, recording: Recording, folder: RunFolder) -> None:
    agent = make_agent(config, recording.spec)
    blocks = block_latents(_model(agent, checkpoints.require(folder, agent).state), recording)
    arrays: dict[str, Any] = {f"block_{i}": block for i, block in enumerate(blocks, 1)}
    held_out = np.arange(len(recording)) >= len(recording.split(config.offline.held_out)[0])
    arrays |= {"episode": recording.episodes(), "step": recording.ages(), "held_out": held_out}
    try:
        with replacing(folder.latents) as file:
            np.savez(file, **arrays)
    except OSError as error:
        raise RunError(f"Cannot write {folder.latents}: {error}") from error


@contextlib.contextmanager
def _episodes(
    config: Config, settings: AnalysisConfig, folder: RunFolder, recording: Recording | None
) -> Iterator[_Source]:
    """The agent, its state, recordings to fit on and to score on, and how many of each."""
    if recording is not None:
        agent = make_agent(config, recording.spec)
        fit, test = recording.split(config.offline.held_out)
        yield agent, checkpoints.require(folder, agent).state, [fit], [test], 1
        return
    usual, most_envs, most_steps = _PLAY[config.suite]
    episodes = settings.episodes or usual
    rounds = math.ceil(episodes / most_envs)
    count = math.ceil(episodes / rounds)
    with open_envs(environment(config, scoring=True), count, config.env.workers) as envs:
        seen, _ = split_truth(envs.spec.observation)
        agent = make_agent(config, dataclasses.replace(envs.spec, observation=seen))
        state = checkpoints.require(folder, agent).state
        weights = placement.for_acting(Weights.of(state))
        seeds = [derive(settings.seed, Purpose.ANALYSIS, side) for side in range(2)]
        played = [play_episodes(agent, weights, envs, rounds, most_steps, seed) for seed in seeds]
        yield agent, state, played[0], played[1], rounds


def _model(agent: Agent, state: TrainState) -> Model:
    assert isinstance(agent.world, IFactor)
    return Model(agent.world, state.world.params)


def _logged(folder: RunFolder) -> list[dict[str, float]]:
    """A last line that a running or killed process has not finished is left out."""
    try:
        text = folder.metrics.read_text(encoding="utf-8-sig") if folder.metrics.exists() else ""
        return [json.loads(line) for line in text.split("\n")[:-1] if line.strip()]
    except ValueError as error:
        raise InputError(f"{folder.metrics} is damaged: {error}") from error


def _print_summary(findings: Findings) -> None:
    if findings.r2:
        rows = [{"R² of": factor} | scores for factor, scores in findings.r2.items()]
        print(f"\n{tabulate(rows, 'keys', floatfmt='.2f')}\n")
    print("KL per step, in nats:", ", ".join(f"{kl:.3g}" for kl in findings.kl))
    for block in findings.unused_blocks:
        print(f"Warning: block {block} is unused. It takes next to nothing from the observations.")
