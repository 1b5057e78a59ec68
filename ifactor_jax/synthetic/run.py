"""The synthetic study, from its settings to its folder."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from tabulate import tabulate

from ..common.console import progress_bar, say
from ..common.files import check_writable, write_json, writing
from ..config import SyntheticConfig, show
from ..data.dataset import Dataset
from ..data.loading import load_episodes
from ..devices import machine
from ..devices.arithmetic import true_float32
from ..devices.compilation_cache import enable_compilation_cache
from ..errors import InputError
from ..storage import RunFolder, write_config
from ..storage.latent_files import latent_arrays, write_latents
from .figures import draw
from .generator import generate
from .grouping import MAX_VIOLATION
from .study import Study, run_study
from .windows import make_windows

_IMAGE_SIZE = 16  # images are only reduced to a few principal components
_FEW_TESTED = 1000
_GENERATED_BYTES = 168  # of a frame's state, action and observation, in float64


@true_float32()
def run_synthetic(config: SyntheticConfig, folder: RunFolder) -> dict[str, Any]:
    """Trains, scores, and writes the folder. Returns result.json."""
    started = time.monotonic()
    dataset, source = _dataset(config), config.data or "the generator"
    data = make_windows(dataset, config.block_sizes, source)
    with folder.claim():
        check_writable(folder.path)
        enable_compilation_cache()
        say("method", f"{config.method}, with the {config.kind} encoder")
        say("data", f"{len(data.train.reward):,} training windows, from {source}")
        say("blocks", show(data.block_sizes))
        true_sizes = tuple(x.shape[1] for x in dataset.factors.values())
        if len(true_sizes) == 4 and true_sizes != data.block_sizes:
            say(
                "",
                f"The ground truth is not used to train. It has --block_sizes={show(true_sizes)}.",
            )
        if config.data and config.independent_starts and config.kind == "invertible":
            say("", "Each episode's first two frames are taken for independent noise. If they")
            say("", "are not, give --independent_starts=false.")
        if (tested := len(data.test_rows)) < _FEW_TESTED:
            say("", f"Only {tested} windows are held out, so any scores will be rough.")
        say("run folder", str(folder.path))
        with progress_bar(config.steps, 0, " updates") as bar:

            def on_steps(count: int) -> None:
                if bar.n == bar.total:  # another round of restarts has begun
                    bar.total += config.steps
                bar.update(count)

            study = run_study(config, data, dataset.factors, on_steps)
        study.result["seconds"] = time.monotonic() - started
        with writing(folder.path):
            _write(config, study, dataset, folder)
    _print_summary(study.result)
    return study.result


def _dataset(config: SyntheticConfig) -> Dataset:
    if config.data:
        dataset = load_episodes(config.data, _IMAGE_SIZE, config.max_gib)
        if not dataset.has_reward:
            raise InputError(f"{config.data} has no reward, which the study needs.")
        return dataset
    size = config.episodes * (config.burn_in + config.length) * _GENERATED_BYTES / machine.GIB
    if size > config.max_gib:
        raise InputError(
            f"Those episodes take {size:.3g} GiB, and --max_gib is {config.max_gib:g}."
        )
    with np.errstate(over="ignore", invalid="ignore"):
        dataset = generate(config.seed, config.episodes, config.length, config.burn_in)
    if not np.isfinite(dataset.observation).all():
        raise InputError(f"The process of seed {config.seed} diverges. Use shorter episodes.")
    return dataset


def _write(config: SyntheticConfig, study: Study, dataset: Dataset, folder: RunFolder) -> None:
    write_config(folder.config, config, machine.describe_device(), {})
    write_latents(folder, latent_arrays(study.latents, dataset))
    (folder.path / "r2.png").unlink(missing_ok=True)  # data without the ground truth would leave it
    for name, figure in draw(study.result).items():
        figure.savefig(folder.path / name)
    write_json(folder.result, study.result)


def _print_summary(result: Mapping[str, Any]) -> None:
    if "leakage" in result:
        for name in ("learned_to_true", "true_to_learned"):
            title = "R², " + name.replace("_", " ") + ", matched" * result["matched"]
            rows = [[f"from block {i}", *row] for i, row in enumerate(result[f"r2_{name}"], 1)]
            print("\n" + tabulate(rows, [title, *"1234"], floatfmt=".3f"))
        print(f"\nLeast diagonal {result['least_diagonal']:.3f}, leakage {result['leakage']:.3f}.")
    else:
        print("The data has no latent with four block_sizes, so nothing is scored.")
    print("MI estimates I1 to I4, in nats:", ", ".join(f"{x:.2f}" for x in result["mi"]))
    if result["method"] == "ifactor":
        print(f"Restart {result['kept_restart'] + 1} of {len(result['violations'])} was kept.")
        print(f"Non-parents explain at most {result['violation']:.3f} of a coordinate's variance.")
        if result["violation"] > MAX_VIOLATION:
            print(f"Warning: above {MAX_VIOLATION} the blocks are probably mixed.")
