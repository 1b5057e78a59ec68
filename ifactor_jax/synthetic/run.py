"""The synthetic study: training without the ground truth, and then every score and file."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from tabulate import tabulate

from ..common.checksums import checksum
from ..common.console import say
from ..config import SyntheticConfig, show
from ..data.dataset import Dataset
from ..data.loading import load_episodes
from ..errors import InputError
from ..launch.study import finished, finishing, studying
from ..storage import RunFolder
from ..storage.latent_files import latent_arrays, write_latents
from .figures import draw
from .generator import generate
from .grouping import MAX_VIOLATION
from .information import estimate_information
from .model import Model
from .scoring import score, split_blocks
from .trainer import SNAPSHOTS, encode, train
from .windows import Data, make_windows

_IMAGE_SIZE = 16  # images are only reduced to a few principal components
_FEW_TESTED = 1000
_GENERATED_BYTES = 168  # of a frame's state, action and observation, in float64
_TRUE_BLOCKS = ("latent_1", "latent_2", "latent_3", "latent_4")


def run_synthetic(config: SyntheticConfig, folder: RunFolder) -> None:
    """Trains, scores, and writes the folder."""
    started, dataset = time.monotonic(), _dataset(config)
    data_checksum = checksum((dataset.steps, dataset.factors)) if config.data else None
    if earlier := finished(folder, data_checksum):
        _print_summary(earlier)
        return
    data = make_windows(dataset, config.block_sizes, source := config.data or "the generator")
    _introduce(config, dataset, data, source)
    model, sizes = Model(config, data.block_sizes), data.block_sizes
    with studying(folder):
        restarts, kept = train(model, data)
        snapshots = restarts[kept].snapshots
        z_fit, z_test = (
            np.stack([encode(model, x, windows.observation) for x in snapshots])
            for windows in (data.sample, data.test)
        )
        information = estimate_information(config, data, z_fit, z_test)
        result: dict[str, Any] = {
            "method": config.method,
            "encoder": config.kind,
            "block_sizes": sizes,
            "validation_losses": [x.loss if np.isfinite(x.loss) else None for x in restarts],
            "kept_restart": kept,
            "violations": [x.violation if np.isfinite(x.violation) else None for x in restarts],
            "violation": restarts[kept].violation,
            "curve_steps": list(range(0, config.steps + 1, config.steps // SNAPSHOTS)),
            "mi_curves": information.T.tolist(),
            "mi": information[-1].tolist(),
        }
        if all(name in dataset.factors for name in _TRUE_BLOCKS):
            true = [dataset.factors[name][data.test_rows] for name in _TRUE_BLOCKS]
            result |= score(z_test[:, :, 2], true, sizes, matched=config.method != "ifactor")
        latents = split_blocks(np.asarray(encode(model, snapshots[-1], data.observation)), sizes)
        result |= {"data_checksum": data_checksum, "seconds": time.monotonic() - started}
        with finishing(folder, config, result, draw(result)):
            write_latents(folder, latent_arrays(latents, dataset))
    _print_summary(result)


def _dataset(config: SyntheticConfig) -> Dataset:
    if config.data:
        dataset = load_episodes(config.data, _IMAGE_SIZE, config.max_gib)
        if not dataset.has_reward:
            raise InputError(f"{config.data} has no reward, which the study needs.")
        return dataset
    size = config.episodes * (config.burn_in + config.length) * _GENERATED_BYTES / 2**30
    if size > config.max_gib:
        raise InputError(
            f"Those episodes take {size:.3g} GiB, and --max_gib is {config.max_gib:g}."
        )
    with np.errstate(over="ignore", invalid="ignore"):
        dataset = generate(config.seed, config.episodes, config.length, config.burn_in)
    if not np.isfinite(dataset.observation).all():
        raise InputError(f"The process of seed {config.seed} diverges. Use shorter episodes.")
    return dataset


def _introduce(config: SyntheticConfig, dataset: Dataset, data: Data, source: str) -> None:
    say("method", f"{config.method}, with the {config.kind} encoder")
    say("data", f"{len(data.train.reward):,} training windows, from {source}")
    say("blocks", show(data.block_sizes))
    true_sizes = tuple(x.shape[1] for x in dataset.factors.values())
    if len(true_sizes) == 4 and true_sizes != data.block_sizes:
        say("", f"The ground truth is not used to train. It has --block_sizes={show(true_sizes)}.")
    if config.data and config.independent_starts and config.kind == "invertible":
        say("", "Each episode's first two frames are taken for independent noise. If they")
        say("", "are not, give --independent_starts=false.")
    if (tested := len(data.test_rows)) < _FEW_TESTED:
        say("", f"Only {tested} windows are held out, so any scores will be rough.")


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
