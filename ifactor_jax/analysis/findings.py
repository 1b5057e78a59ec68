"""Every analysis of one model, from datasets to numbers and arrays."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..data.dataset import Dataset
from ..method import Evidence
from ..nets import Block
from .forecasts import Forecasts, Labelled
from .interventions import Forecast, Traversal, action_effect, forecast, traverse
from .owners import Shares, shares_of
from .probes import Probe, probe_decoders
from .regression import r2_table
from .sensors import evidence_of, sensor_row
from .states import Frames, Model, sample_frames

SCORED = ("1", "2", "3", "4", "1,2", "3,4")
TRAVERSED = ("1", "2", "1,2", "3", "4")
UNUSED_KL = 0.01  # nats per step

Table = dict[str, dict[str, float]]  # true factor -> blocks -> R²


@dataclasses.dataclass(frozen=True)
class Findings:
    """The results of `analyze`, which `write_page` draws."""

    graph: Sequence[Block]
    r2: Table
    r2_untrained: Table
    frames: tuple[int, int]  # fitted on, and scored on
    kl: list[float]
    action_effect: np.ndarray  # [blocks, lags]
    traversals: dict[str, Traversal]
    probed: np.ndarray  # the observations that the probes show
    probes: dict[str, Probe]
    forecast: Forecast | None  # of the recurrent state, unless the forecaster predicts it all
    evidence: Evidence  # of the separators
    shares: Shares | None = None  # of a separator that gives each pixel to one block
    forecasts: Forecasts | None = None  # of a vector

    @property
    def sensor_rows(self) -> list[dict[str, str]]:
        return list(map(sensor_row, self.evidence.sensors))

    @property
    def unused_blocks(self) -> list[int]:
        return [block for block, kl in enumerate(self.kl, 1) if kl < UNUSED_KL]

    def summary(self) -> dict[str, Any]:
        """The numbers, for JSON."""
        return {
            "r2": self.r2,
            "r2_untrained": self.r2_untrained,
            "frames": self.frames,
            "kl": self.kl,
            "unused_blocks": self.unused_blocks,
            "action_effect": self.action_effect.tolist(),
            "probes": {blocks: probe.explained for blocks, probe in self.probes.items()},
            "sensors": [sensor._asdict() for sensor in self.evidence.sensors],
        } | (self.forecasts.summary() if self.forecasts else {})


def block_r2(fit: Frames, test: Frames) -> Table:
    """How well each true factor is read from each block's (h, z), and from each pair's."""
    sources = {
        blocks: (fit.features(blocks), test.features(blocks)) for blocks in fit.block_sets(SCORED)
    }
    return r2_table(sources, {name: (x, test.factors[name]) for name, x in fit.factors.items()})


def analyze(
    model: Model,
    fit: Dataset | Iterable[Dataset],
    test: Dataset | Iterable[Dataset],
    *,
    untrained: Model | None = None,
    frames: int = 4000,
    probe_steps: int = 1000,
    seed: int = 0,
    forecaster: Labelled | None = None,
) -> Findings:
    """Fits regressors and probes on `fit`, and measures everything on `test`.

    Each dataset gives at most `frames` frames, and is then let go, so both may be generators.
    """
    fitted, fitted_control, _ = _sample(model, untrained, fit, frames, seed)
    scored, scored_control, last = _sample(model, untrained, test, frames, seed)
    probed, probes = probe_decoders(fitted, scored, probe_steps, seed=seed)
    return Findings(
        graph=model.world.spec.graph,
        r2=block_r2(fitted, scored),
        r2_untrained=block_r2(fitted_control, scored_control)
        if fitted_control and scored_control
        else {},
        frames=(len(fitted.action), len(scored.action)),
        kl=scored.kl.mean(0).tolist(),
        action_effect=action_effect(model, scored, seed=seed),
        traversals={
            blocks: traverse(model, scored, blocks) for blocks in scored.block_sets(TRAVERSED)
        },
        probed=probed,
        probes=probes,
        forecast=None if forecaster and probed.ndim < 4 else forecast(model, last, seed=seed),
        evidence=evidence_of(model),
        shares=shares_of(model, last, seed=seed),
        forecasts=forecaster and Forecasts.on(forecaster, last),
    )


def _sample(
    model: Model,
    control: Model | None,
    datasets: Dataset | Iterable[Dataset],
    count: int,
    seed: int,
) -> tuple[Frames, Frames | None, Dataset]:
    """The model's frames, the control's if there is ground truth to score, and the last dataset."""
    ours, theirs = [], []
    for index, dataset in enumerate([datasets] if isinstance(datasets, Dataset) else datasets):
        ours.append(sample_frames(model, dataset, count, seed + index))
        if control and dataset.factors:
            theirs.append(sample_frames(control, dataset, count, seed + index))
    return Frames.join(ours), Frames.join(theirs) if theirs else None, dataset
