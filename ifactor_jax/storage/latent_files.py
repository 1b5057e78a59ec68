"""latents.npz: each block's latents, with a row for every recorded step."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..common.files import replacing, writing
from ..data.dataset import Dataset
from .run_folder import RunFolder


def latent_arrays(
    blocks: Sequence[np.ndarray], dataset: Dataset, **more: np.ndarray
) -> dict[str, np.ndarray]:
    """Each block's latents [N, F] by name, with the episode and step [N] of each observed row."""
    named = {f"block_{i}": block for i, block in enumerate(blocks, 1)}
    arrays = named | {"episode": dataset.episodes(), "step": dataset.ages()} | more
    rows = slice(None) if dataset.is_unseen is None else ~dataset.is_unseen
    return {name: x[rows] for name, x in arrays.items()}


def write_latents(folder: RunFolder, arrays: dict[str, Any]) -> None:
    """Writes the run's latents.npz."""
    with writing(folder.latents), replacing(folder.latents) as file:
        np.savez(file, **arrays)
