"""Writing a saved run's analysis, and its latents."""

import json
import math

import numpy as np
from tabulate import tabulate

from ..analysis import analyze, block_latents, write_page
from ..analysis.findings import Findings
from ..errors import InputError, RunError
from ..settings.studies import AnalysisConfig
from .files import write_json
from .latent_files import latent_arrays, write_latents
from .offline_data import OfflineData
from .run_folder import RunFolder
from .saved_run import SavedRun


def write_analysis(run: SavedRun, settings: AnalysisConfig, folder: RunFolder) -> None:
    print("Analysing the newest checkpoint", flush=True)
    findings = analyze(
        run.model,
        run.fit,
        run.test,
        untrained=run.untrained,
        frames=math.ceil(settings.frames / len(run.fit)),
        probe_steps=settings.probe_steps,
        seed=settings.seed,
    )
    config = run.model.world.config
    subject = config.offline.data or config.task
    about = f"{subject}, preset {config.preset}, seed {config.seed}, {run.updates:,} updates"
    try:
        folder.analysis.mkdir(exist_ok=True)
        page = write_page(folder.analysis, findings, _logged(folder), folder.path.name, about)
        write_json(folder.analysis / "result.json", {"updates": run.updates} | findings.summary())
    except OSError as error:
        raise RunError(f"Cannot write {folder.analysis}: {error}") from error
    _print_summary(findings)
    print(f"Open {page}")


def export_latents(run: SavedRun, data: OfflineData, folder: RunFolder) -> None:
    arrays = latent_arrays(block_latents(run.model, data.whole), data.whole)
    write_latents(folder, arrays | {"held_out": np.arange(len(data.whole)) >= len(data.training)})
    print(f"The latents are in {folder.latents}")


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
