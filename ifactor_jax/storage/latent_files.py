"""latents.npz: each block's latents, with a row for every recorded step."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..common.files import replacing, writing
from ..data.dataset import Dataset
from .run_folder import RunFolder


def latent_arrays(blocks: Sequence[np.ndarray], dataset: Dataset) -> dict[str, np.ndarray]:
    """Each block's latents [N, F] by name, with the episode and step [N] of each row."""
    named = {f"block_{i}": block for i, block in enumerate(blocks, 1)}
    return named | {"episode": dataset.episodes(), "step": dataset.ages()}


def write_latents(folder: RunFolder, arrays: dict[str, Any]) -> None:
    """Writes the run's latents.npz."""
    with writing(folder.latents), replacing(folder.latents) as file:
        np.savez(file, **arrays)
