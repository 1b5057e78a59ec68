"""How well a run's forecaster does on unseen steps, and what it says of the inputs, with names."""

from typing import Any, NamedTuple, Self

import numpy as np

from ..data.dataset import Dataset
from ..data.parts import entry_names, sensor_names
from ..forecasting import Effect, Fitted, Scores, effects_of, half_widths, score
from ..launch.forecasts import series_of
from ..launch.forms import Forms
from ..launch.offline_data import DataRecord
from ..storage import RunFolder
from ..storage.forecaster_file import read_forecaster

_SEEN = 16


class Labelled(NamedTuple):
    """A forecaster with the names, and the data's own units, of its sensors and inputs."""

    fitted: Fitted
    sensors: list[str]
    inputs: list[str]
    mean: np.ndarray  # [D]: what a standard 0 stands for
    std: np.ndarray  # [D]: what 1 adds to that
    input_std: np.ndarray  # [inputs]: the same; 1 for a choice

    @classmethod
    def of(cls, folder: RunFolder) -> Self | None:
        """None if the run has no forecaster."""
        if not (fitted := read_forecaster(folder)):
            return None
        forms, (_, sensors, actions, _) = Forms.of_run(folder), fitted.forecaster
        keys = DataRecord.read(folder).action_keys if folder.data.exists() else ()
        units, name = forms.actions, keys[0] if len(keys) == 1 else "action"
        if units.choices:
            first, *others = units.to_own(np.eye(len(actions.std))).tolist()
            inputs, input_std = [f"{name} = {x}, not {first}" for x in others], np.ones(len(others))
        else:
            inputs = list(keys) if len(keys) == units.width else entry_names(name, units.width)
            input_std = actions.std * np.where(units.reach > 0, units.reach, 1)
        mean = forms.vector_mean + np.multiply(forms.vector_std, sensors.mean)
        std = np.multiply(forms.vector_std, sensors.std)
        return cls(fitted, sensor_names(forms.named_parts), inputs, mean, std, input_std)


class Example(NamedTuple):
    """One forecast, in the data's units."""

    true: np.ndarray  # [seen + H, D], with NaN in a gap
    model: np.ndarray  # [H, D], as are the others
    linear: np.ndarray
    half_width: np.ndarray  # of the 90% band


class Forecasts(NamedTuple):
    """The scores and the example are None if the held-out episodes are too short for any."""

    of: Labelled
    scores: Scores | None
    example: Example | None

    @classmethod
    def on(cls, labelled: Labelled, held_out: Dataset) -> Self:
        scores = score(labelled.fitted, series_of(held_out))
        return cls(labelled, scores, scores and _example(labelled, held_out, len(scores.model)))

    @property
    def effects(self) -> list[list[Effect]]:
        return effects_of(self.of.fitted.responses)

    def effect_records(self) -> list[dict[str, Any]]:
        """One for each input and sensor. A size is in the sensor's units for one of the input's."""
        responses, records = self.of.fitted.responses, []
        for i, (name, effects) in enumerate(zip(self.of.inputs, self.effects, strict=True)):
            for j, (verdict, peak, delay) in enumerate(effects):
                record = {"input": name, "sensor": self.of.sensors[j], "effect": verdict}
                numbers: dict[str, Any] = dict.fromkeys(("delay", "size", "error", "after"))
                if peak is not None:
                    unit = self.of.std[j] / self.of.input_std[i]
                    size, error, spread = (float(x[peak, i, j] * unit) for x in responses)
                    error = spread if verdict == "varies" else 2 * error
                    numbers = {"delay": delay, "size": size, "error": error, "after": peak + 1}
                records.append(record | numbers)
        return records

    def effect_rows(self) -> list[dict[str, str]]:
        """The same as a table, by heading, with the pairs that have an effect first."""
        records = sorted(
            self.effect_records(), key=lambda x: (x["size"] is None, x["effect"] == "none")
        )
        last = len(self.of.fitted.responses.mean)
        return [
            {
                "Input": x["input"],
                "Sensor": x["sensor"],
                "Effect": x["effect"],
                "Delay": ""
                if x["size"] is None
                else str(x["delay"]).replace("None", "undetermined"),
                "Size": "" if x["size"] is None else "{size:+.3g} ± {error:#.2g}".format_map(x),
                "After steps": f"{last}+" if x["after"] == last else str(x["after"] or ""),
            }
            for x in records
        ]

    def error_rows(self) -> list[dict[str, str]]:
        """A table by heading, with a row for each sensor, and their mean."""
        if not (scores := self.scores):
            return []
        steps = sorted({1, min(10, len(scores.model)), len(scores.model)})

        def row(name: str, sensors: Any) -> dict[str, str]:
            cells = {x: [scores.mean(y, x, sensors) for y in scores] for x in steps}
            text = "{:.3g} / {:.3g} / {:.3g} / {:.0%}"
            return {"Sensor": name} | {f"{x} ahead": text.format(*cells[x]) for x in steps}

        each = [row(name, [index]) for index, name in enumerate(self.of.sensors)]
        return each + [row("mean", slice(None))] * (len(each) > 1)

    def summary(self) -> dict[str, Any]:
        """The numbers, for JSON."""
        found: dict[str, Any] = {"effects": self.effect_records()}
        if scores := self.scores:
            each = [{"name": x} | scores.summary([i]) for i, x in enumerate(self.of.sensors)]
            about = {"horizons": scores.horizons, "lags": self.of.fitted.linear.lags}
            found["forecast"] = about | scores.summary() | {"sensors": each}
        return found


def _example(labelled: Labelled, held_out: Dataset, horizon: int) -> Example:
    """It starts from the middle one of the steps that have the most before them, up to 16."""
    fitted = labelled.fitted
    series = fitted.forecaster.standard(series_of(held_out))
    before = np.minimum(series.ages + 1, _SEEN) * (series.ahead >= horizon)
    starts = np.flatnonzero(before == before.max())
    row = starts[len(starts) // 2]

    def forecast(dynamics: Any) -> np.ndarray:
        past, actions, _ = series.filled(dynamics).windows(row[None], dynamics.lags, horizon)
        return labelled.mean + labelled.std * dynamics.roll(past, actions)[:, 0]

    true = np.where(series.is_gap, np.nan, series.sensors)[
        row + 1 - before[row] : row + 1 + horizon
    ]
    return Example(
        labelled.mean + labelled.std * true,
        forecast(fitted.forecaster.dynamics),
        forecast(fitted.linear),
        labelled.std * half_widths(fitted, horizon),
    )
