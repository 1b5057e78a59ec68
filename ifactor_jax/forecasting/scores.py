"""A forecaster's errors on steps that it has not seen, beside two simple forecasts'."""

from typing import Any, NamedTuple

import numpy as np

from .fit import Fitted
from .series import Series, mean_square, some

HORIZONS = (1, 2, 5, 10, 20, 50)
_WINDOWS, _CONTEXT = 2048, 16
_LEAST_WINDOWS = 8


class Scores(NamedTuple):
    """[H, D] each, for steps 1 to H. Errors are root mean squares, in the training steps' stds."""

    model: np.ndarray
    linear: np.ndarray
    persistence: np.ndarray  # of the last reading
    coverage_90: np.ndarray  # the share of the steps that lay inside the samples' middle 90%

    @property
    def horizons(self) -> list[int]:
        longest = len(self.model)
        return [x for x in HORIZONS if x < longest] + [longest]

    @staticmethod
    def mean(values: np.ndarray, horizon: int, sensors: Any) -> float:
        """That of one of the fields, over those of the `sensors` that had a reading."""
        own = values[horizon - 1, sensors]
        return float(np.nanmean(own)) if np.isfinite(own).any() else np.nan

    def summary(self, sensors: Any = slice(None)) -> dict[str, list[float | None]]:
        """Each field's `mean` at the `horizons`, for JSON."""
        means = {
            k: [self.mean(x, h, sensors) for h in self.horizons] for k, x in self._asdict().items()
        }
        return {name: [None if np.isnan(x) else x for x in own] for name, own in means.items()}


def score(fitted: Fitted, series: Series) -> Scores | None:
    """None if `series` is too short. A forecast starts after 16 steps, if the episodes allow."""
    forecaster, series = fitted.forecaster, fitted.forecaster.standard(series)
    length = int(np.median(series.ages + series.ahead))
    spare = min(length - x for x in (0, 10, HORIZONS[-1]) if x <= length)  # so that those stay
    context = min(_CONTEXT - 1, length // 4, spare // 2)
    rows = some((series.ages >= context) & (series.ahead > 0), _WINDOWS)
    if len(rows) < _LEAST_WINDOWS:
        return None
    horizon = min(HORIZONS[-1], len(forecaster.errors))
    horizon = min(horizon, np.sort(series.ahead[rows])[-_LEAST_WINDOWS])
    model, linear = (
        series.filled(x).errors(x, rows, horizon) for x in (forecaster.dynamics, fitted.linear)
    )
    (last, _), _, later = series.windows(rows, 1, horizon)
    is_outside = np.abs(model) > half_widths(fitted, horizon)[:, None]
    missed = mean_square(np.where(np.isnan(model), np.nan, is_outside))
    errors = [np.sqrt(mean_square(x)) for x in (model, linear, later - last)]
    return Scores._make([*errors, 1 - missed])


def half_widths(fitted: Fitted, horizon: int) -> np.ndarray:
    """[H, D]: those of the 90% bands."""
    return np.quantile(np.abs(fitted.forecaster.errors[:horizon]), 0.9, 1)
