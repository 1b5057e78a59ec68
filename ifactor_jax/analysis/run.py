"""Writing a saved run's analysis, and its latents."""

import collections
import dataclasses
import math

import numpy as np
from tabulate import tabulate

from ..common.files import check_writable, write_json, writing
from ..config import AnalysisConfig
from ..launch.forms import Forms
from ..launch.offline_data import OfflineData
from ..storage import RunFolder
from ..storage.latent_files import latent_arrays, write_latents
from ..storage.results import write_result
from . import analyze, block_latents, write_page
from .findings import Findings
from .forecasts import Forecasts
from .saved_run import SavedRun
from .sensors import named

_MOST_EFFECTS = 30


def write_analysis(run: SavedRun, settings: AnalysisConfig, folder: RunFolder) -> None:
    """Writes the page and the numbers into `analysis/`, and prints a summary."""
    check_writable(folder.analysis)
    print("Analysing the newest checkpoint", flush=True)
    findings = analyze(
        run.model,
        run.fit,
        run.test,
        untrained=run.untrained,
        frames=math.ceil(settings.frames / len(run.fit)),
        probe_steps=settings.probe_steps,
        seed=settings.seed,
        forecaster=run.forecaster,
    )
    if (evidence := findings.evidence).sensors:
        sensors = named(evidence.sensors, Forms.of_run(folder).named_parts)
        findings = dataclasses.replace(findings, evidence=evidence._replace(sensors=sensors))
    config = folder.required_config()
    if findings.forecasts and not config.is_online and (result := folder.stored_result()):
        write_json(folder.result, result | findings.forecasts.summary())
    subject = f"{config.method} on {config.offline.data or config.scene}"
    about = f"{subject}, preset {config.preset}, seed {config.seed}, {run.updates:,} updates"
    if config.preset == "debug":
        about += ". This preset only checks the path: its scores and probes mean nothing."
    title = f"{folder.path.parent.name}/{folder.path.name}"
    write_result(folder.analysis, {"updates": run.updates} | findings.summary())
    with writing(folder.analysis):
        page = write_page(folder.analysis, findings, folder.logged(), title, about)
    _print_summary(findings)
    print(f"Open {page}")


def export_latents(run: SavedRun, data: OfflineData, folder: RunFolder) -> None:
    """Writes latents.npz, with a row for every step of an offline run's dataset."""
    if data.whole.streams:
        print("The latents of so large a dataset are not written. Give encode_recordings a part.")
        return
    blocks = block_latents(run.model, data.whole)
    held_out = np.arange(len(data.whole)) >= len(data.training)
    write_latents(folder, latent_arrays(blocks, data.whole, held_out=held_out))
    print(f"The latents are in {folder.latents}")


def _print_summary(findings: Findings) -> None:
    if findings.r2:
        scored = [{"R² of": factor} | scores for factor, scores in findings.r2.items()]
        print(f"\n{tabulate(scored, 'keys', floatfmt='.2f')}\n")
    if findings.evidence.summary:
        print(findings.evidence.summary)
    if rows := findings.sensor_rows:
        print(f"{tabulate(rows, 'keys', disable_numparse=True)}\n")
    if findings.evidence.caveat:
        print(f"Warning: {findings.evidence.caveat}")
    print("KL per step, in nats:", ", ".join(f"{kl:.3g}" for kl in findings.kl))
    sensors = findings.evidence.sensors if findings.probed.ndim < 4 else ()
    for block in findings.unused_blocks:
        if sensors and block not in (x.block for x in sensors):
            continue
        print(f"Warning: block {block} is unused. It takes next to nothing from the observations.")
    if findings.forecasts:
        _print_forecasts(findings.forecasts)


def _print_forecasts(found: Forecasts) -> None:
    if rows := found.error_rows():
        print("\nHeld-out errors in stds: model / linear / persistence / inside the 90% band")
        print(tabulate(rows, "keys", disable_numparse=True))
    rows = found.effect_rows()
    if shown := [x for x in rows if x["Effect"] != "none"][:_MOST_EFFECTS]:
        print("\nWhat a sensor does when an input is raised by 1 and held:")
        print(tabulate(shown, "keys", disable_numparse=True))
    if others := collections.Counter(x["Effect"] for x in rows[len(shown) :]):
        print("Other pairs of input and sensor:", ", ".join(f"{n} {x}" for x, n in others.items()))
