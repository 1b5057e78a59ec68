"""Score the forecaster beside a linear model on simulated plants, or on a log of your own.

It fits and scores as `experiments.offline` does, and trains no recurrent state. With --control, the
planner holds two plants at set points, in a model of their random play and in a linear one.
"""

import contextlib
import importlib
import io
import tempfile
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

import ifactor_jax
from ifactor_jax import forecasting
from ifactor_jax.cli import Argv, Parser, file_and_flags, run_command
from ifactor_jax.common.files import write_json
from ifactor_jax.config import Config, ModelConfig, override
from ifactor_jax.errors import InputError
from ifactor_jax.launch.configure import configure
from ifactor_jax.launch.forecasts import series_of
from ifactor_jax.launch.offline_data import load_data
from ifactor_jax.separators import sorting
from ifactor_jax.storage import RunFolder

from . import plants
from .report import print_table

_ROWS, _SHOWN = 20_000, (1, 10, 50)
_STEPS, _SETTLING, _HORIZON = 120, 60, 20
_SET_POINTS = {  # the step, the first state, how many of its numbers are seen, and the last's goals
    "tanks": (plants.tanks_step, [1, 1], 2, (0.2, 1.0, 2.5)),
    "duffing": (plants.duffing_step, [0, 0], 1, (0.3, 0.7, 1.1)),
}


def main(argv: Argv = None) -> None:
    parser = Parser("forecast", __doc__)
    parser.add_argument("--control", action="store_true", help="plan in place of forecasting")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows there")
    parser.add_settings("offline")
    flags = parser.parse(argv)
    config = configure(file_and_flags(flags), "offline")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if flags.control:
            rows = [x for plant in _SET_POINTS for x in controlled(plant, config.seed, folder)]
            print_table(
                [{k: x if k == "plant" else f"{x:.3g}" for k, x in y.items()} for y in rows]
            )
        else:
            logs = [config.offline.data] if config.offline.data else []
            logs = logs or [str(_written(x, config.seed, folder)) for x in plants.PLANTS]
            rows = [scored(override(config, {"offline.data": x}), folder) for x in logs]
            print_table(list(map(_cells, rows)))
    if flags.json:
        write_json(flags.json, rows)


def scored(config: Config, scratch: Path) -> dict[str, Any]:
    """The held-out scores on `offline.data`."""
    _, training, held_out, _ = load_data(config, RunFolder(scratch / "none"))
    steps, started = training.steps, time.monotonic()
    if "vector" not in steps.observation or not forecasting.can_fit(series_of(training)):
        raise InputError(f"{config.offline.data} has no vector, too long a one, or too few steps.")
    outcomes = np.stack([steps.reward, steps.is_terminal], 1)
    log = sorting.Log(steps.observation["vector"], steps.action, outcomes, steps.is_first)
    blocks, updates = np.asarray(sorting.sort(log).blocks), config.model.forecast_updates
    fitted = forecasting.fit(
        series_of(training), blocks, bool(training.action_values), updates, config.seed
    )
    if not (scores := forecasting.score(fitted, series_of(held_out))):
        raise InputError(f"Too few steps of {config.offline.data} are held out to score.")
    about = {"log": Path(config.offline.data).stem, "lags": fitted.linear.lags}
    about |= {"networks": bool(fitted.forecaster.dynamics.nets), "horizons": scores.horizons}
    return about | scores.summary() | {"seconds": round(time.monotonic() - started)}


def controlled(plant: str, seed: int, scratch: Path) -> list[dict[str, Any]]:
    """The error at each set point. The cost reads no recurrent state, so that is `debug`'s."""
    offline = importlib.import_module(__package__.replace("benchmarks", "experiments.offline"))
    log, errors = _written(plant, seed, scratch), {}
    for name, updates in (("model", ModelConfig().forecast_updates), ("linear", 0)):
        run = scratch / f"{plant}-{name}"
        own = [f"--data={log}", f"--logdir={run}", f"--model.forecast_updates={updates}"]
        with contextlib.redirect_stdout(io.StringIO()):
            offline.main([*own, f"--seed={seed}", "--preset=debug", "--probe_steps=1"])
        model = ifactor_jax.load_world_model(run)
        errors[name] = [held_at(model, plant, x, seed) for x in _SET_POINTS[plant][3]]
    return [
        {"plant": plant, "set point": x} | {name: own[i] for name, own in errors.items()}
        for i, x in enumerate(_SET_POINTS[plant][3])
    ]


def held_at(model: ifactor_jax.WorldModel, plant: str, goal: float, seed: int) -> float:
    """The root mean square distance from it, once the plant has had time to settle."""
    step, start, seen, _ = _SET_POINTS[plant]
    names = plants.PLANTS[plant](np.random.default_rng(0), 2).names.split(",")[:seen]
    true, random, distances = np.array(start, float), np.random.default_rng(seed), []
    cost = jax.tree_util.Partial(_distance, np.float32(goal))
    state, plan = None, np.tile(model.action_units.centre, (_HORIZON, 1)).astype(np.float32)
    for key in jax.random.split(jax.random.key(seed), _STEPS):
        readings = dict(zip(names, random.normal(true[:seen, None], 0.004), strict=True))
        state = _observe(model, readings, plan[:1], state)
        later = np.vstack([plan[1:], plan[-1:]])
        plan = np.asarray(ifactor_jax.plan(model, state, _HORIZON, key, cost, start=later))
        true = step(true, plan[0])
        distances.append(true[seen - 1] - goal)
    return float(np.sqrt(np.mean(np.square(distances[_SETTLING:]))))


_observe = jax.jit(ifactor_jax.WorldModel.observe)


def _distance(goal: jax.Array, future: Any, actions: jax.Array) -> jax.Array:
    *_, held = future.observation.values()
    return ((held - goal) ** 2).sum()


def _written(plant: str, seed: int, folder: Path) -> Path:
    plants.PLANTS[plant](np.random.default_rng(seed), _ROWS + 1).write(
        path := folder / f"{plant}.csv"
    )
    return path


def _cells(row: dict[str, Any]) -> dict[str, str]:
    def at(name: str) -> np.ndarray:
        return np.array(
            [x for h, x in zip(row["horizons"], row[name], strict=True) if h in _SHOWN], float
        )

    return {
        "log": row["log"],
        "lags": str(row["lags"]),
        "linear error at 1, 10, 50": ", ".join(f"{x:.2g}" for x in at("linear")),
        "ours over that": ", ".join(f"{x:.2f}" for x in at("model") / at("linear")),
        "in the 90% band": ", ".join(f"{x:.0%}" for x in at("coverage_90")),
        "seconds": str(row["seconds"]),
    }


if __name__ == "__main__":
    run_command(main)
