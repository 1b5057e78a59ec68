"""Score an offline run's predictions on its held-out steps, beside two simple predictors.

python examples/predict.py RUN
"""

import argparse
import json
from pathlib import Path

import jax
import numpy as np

import ifactor_jax

CONTEXT, HORIZON = 8, 10

Window = tuple[dict[str, np.ndarray], np.ndarray]  # observations and actions, [windows, steps, ...]


def windows(episodes: list[ifactor_jax.Episode], chosen: np.ndarray) -> Window:
    """Every run of CONTEXT + HORIZON steps of one episode that are all `chosen` [all steps]."""
    ends = np.cumsum([len(x.action) for x in episodes])
    rows = np.arange(ends[-1] - CONTEXT - HORIZON + 1)[:, None] + np.arange(CONTEXT + HORIZON)
    rows = rows[chosen[rows].all(1) & (np.ptp(np.searchsorted(ends, rows, "right"), axis=1) == 0)]
    return jax.tree.map(lambda *xs: np.concatenate(xs)[rows], *(x[:2] for x in episodes))


def flat(observations: dict[str, np.ndarray]) -> np.ndarray:
    """[windows, steps, D]."""
    parts = [observations[key] for key in sorted(observations)]
    return np.concatenate([np.reshape(x, (*x.shape[:2], -1)) for x in parts], -1)


def linear(training: Window, test: Window) -> np.ndarray:
    """Least squares, from all that the model is given to the last observation."""

    def inputs(window: Window) -> np.ndarray:
        known = (flat(window[0])[:, :CONTEXT], window[1][:, 1:], np.ones((len(window[1]), 1)))
        return np.hstack([x.reshape(len(x), -1) for x in known], dtype=float)

    return inputs(test) @ np.linalg.lstsq(inputs(training), flat(training[0])[:, -1])[0]


def errors(run: Path) -> dict[str, float]:
    """Each predictor's root mean square error HORIZON steps ahead, in the data's units."""
    offline = json.loads((run / "config.json").read_text())["offline"]
    keys = (offline["observation_keys"], offline["action_keys"], offline["reward_key"])
    episodes = list(ifactor_jax.load_dataset(offline["data"], *keys, aligned=offline["aligned"]))
    held_out, model = np.load(run / "latents.npz")["held_out"], ifactor_jax.load_world_model(run)
    is_seen = ~np.concatenate([x.is_unseen for x in episodes])
    is_test = np.zeros_like(is_seen)
    is_test[is_seen] = held_out  # latents.npz has a row only for a step with its own observation
    training, test = windows(episodes, is_seen & ~is_test), windows(episodes, is_test)

    def predict(observations: dict[str, np.ndarray], actions: np.ndarray) -> dict[str, np.ndarray]:
        state = model.observe({k: x[:CONTEXT] for k, x in observations.items()}, actions[:CONTEXT])
        return dict(model.imagine(state, actions[CONTEXT:]).observation)

    with jax.enable_x64():  # or `jit` would round the sensors before the model centres them
        predicted = jax.device_get(jax.jit(jax.vmap(predict))(*test))
    predictions = {
        "ifactor": flat(predicted)[:, -1],
        "nothing changes": flat(test[0])[:, CONTEXT - 1],
        "linear": linear(training, test),
    }
    true = flat(test[0])[:, -1]
    return {name: float(np.sqrt(np.mean((x - true) ** 2))) for name, x in predictions.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a run of experiments.offline on vectors")
    for name, error in errors(parser.parse_args().run).items():
        print(f"{name:<16}{error:.4g}")
