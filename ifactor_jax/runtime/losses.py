"""The metrics that scans of updates return, on their way to the log."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..errors import RunError
from .run_folder import RunFolder

Series = Mapping[str, np.ndarray]  # each metric of one scan, [updates]


def means(scans: Sequence[Series]) -> dict[str, float]:
    """Each metric's mean over the updates that were not skipped."""
    series = {name: np.concatenate([scan[name] for scan in scans]) for name in scans[0]}
    applied = np.isfinite(list(series.values())).all(0)
    return {name: float(x[applied].mean()) for name, x in series.items() if applied.any()}


def not_finite(scan: Series, in_a_row: int, folder: RunFolder) -> RunError:
    names = ", ".join(name for name, x in scan.items() if not np.isfinite(x[-1]))
    return RunError(
        f"Stopped after {in_a_row} non-finite updates in a row (not finite: {names}). "
        f"They changed no weight, and {folder.checkpoints} is as it was."
    )
