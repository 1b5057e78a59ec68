"""latents.npz: each block's latents, with a row for every recorded step."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import RunError
from ..files import replacing
from ..recordings.recording import Recording
from .run_folder import RunFolder


def latent_arrays(blocks: Sequence[np.ndarray], recording: Recording) -> dict[str, np.ndarray]:
    named = {f"block_{i}": block for i, block in enumerate(blocks, 1)}
    return named | {"episode": recording.episodes(), "step": recording.ages()}


def write_latents(folder: RunFolder, arrays: dict[str, Any]) -> None:
    try:
        with replacing(folder.latents) as file:
            np.savez(file, **arrays)
    except OSError as error:
        raise RunError(f"Cannot write {folder.latents}: {error}") from error
