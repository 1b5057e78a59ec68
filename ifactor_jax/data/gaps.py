"""Gaps in a sensor, which a log marks with NaN or a blank."""

import numpy as np


def fill_gaps(vector: np.ndarray, is_first: np.ndarray) -> np.ndarray | None:
    """Gives each NaN of `vector` [N, D] the last reading, and returns where they were, if anywhere.

    At the start of an episode it takes the next reading. A sensor that has none stays NaN.
    """
    if not (sensors := np.flatnonzero(np.isnan(vector.min(0)))).size:
        return None
    is_gap, rows = np.isnan(vector), np.arange(len(vector))
    starts = np.maximum.accumulate(rows * is_first)
    for sensor in sensors:
        if not (read := np.flatnonzero(~is_gap[:, sensor])).size:
            continue
        gaps = np.flatnonzero(is_gap[:, sensor])
        place = np.searchsorted(read, gaps)
        last, following = read[np.maximum(place - 1, 0)], read[np.minimum(place, len(read) - 1)]
        vector[gaps, sensor] = vector[np.where(last >= starts[gaps], last, following), sensor]
    return is_gap
