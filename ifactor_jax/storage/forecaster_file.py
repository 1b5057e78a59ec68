"""forecaster.npz: a run's forecaster, as arrays that are named by their places in it."""

from typing import Any

import jax
import numpy as np

from ..common.files import replacing, writing
from ..data.arrays import DAMAGE
from ..errors import InputError
from ..forecasting import Fitted
from . import migrations
from .run_folder import RunFolder


def write_forecaster(folder: RunFolder, fitted: Fitted, checkpoint: int) -> None:
    """`checkpoint` is the number of the run's newest."""
    arrays: dict[str, Any] = {_name(path): x for path, x in jax.tree.leaves_with_path(fitted)}
    arrays |= {"checkpoint": checkpoint, "nets": len(fitted.forecaster.dynamics.nets)}
    with writing(folder.forecaster), replacing(folder.forecaster) as file:
        np.savez(file, format_version=migrations.format_version(), **arrays)


def read_forecaster(folder: RunFolder, checkpoint: int | None = None) -> Fitted | None:
    """None if the run has none, or none that was fitted at that `checkpoint`."""
    if not (path := folder.forecaster).exists():
        return None
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            arrays = dict(stored)
        arrays = migrations.migrate("forecaster", arrays, int(arrays["format_version"]), path)
        if checkpoint not in (None, arrays["checkpoint"]):
            return None
        return jax.tree.map_with_path(lambda at, _: arrays[_name(at)], Fitted.blank(arrays["nets"]))
    except (OSError, KeyError, *DAMAGE) as error:
        raise InputError(
            f"{path} is damaged: {error}. Delete it, and the run's own command fits it again."
        ) from error


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")
