"""Normalising a dataset to the units that the networks expect."""

import dataclasses

import numpy as np

from ..errors import InputError
from .dataset import Dataset

_ROWS_AT_ONCE = 10_000


@dataclasses.dataclass(frozen=True)
class Units:
    """Measured on training steps, and kept as plain numbers, so that a model can read new data.

    Vectors are standardised. Actions and rewards that exceed ±1 are divided by their largest size.
    """

    vector_mean: list[float]  # empty for images
    vector_std: list[float]
    action_values: list[int]  # what each one-hot entry stands for; empty for other actions
    action_scale: list[float]
    reward_scale: float

    @classmethod
    def of(cls, training: Dataset, reward_limit: float = 1.0) -> "Units":
        """Measures the units of the training steps. Rewards within `reward_limit` keep theirs."""
        steps, mean, std = training.steps, [], []
        if "vector" in steps.observation:
            from sklearn.preprocessing import StandardScaler  # it would slow every run's start

            scaler = StandardScaler()
            for start in range(0, len(training), _ROWS_AT_ONCE):  # its sums are in float64
                scaler.partial_fit(steps.observation["vector"][start : start + _ROWS_AT_ONCE])
            mean, std = scaler.mean_.tolist(), scaler.scale_.tolist()
        action, reward = (
            np.maximum(x.max(0, initial=1), -x.min(0)).tolist()
            for x in (steps.action, steps.reward)
        )
        reward = reward if reward > reward_limit else 1.0
        return cls(mean, std, list(training.action_values), action, reward)

    def apply(self, dataset: Dataset, source: str = "The dataset") -> Dataset:
        """`dataset` in these units. `source` names it if it does not fit them.

        One that streams is changed in place.
        """
        steps = dataset.steps
        vector = steps.observation.get("vector")
        has = _describe(0 if vector is None else vector.shape[1], steps.action[0], dataset)
        if has != (needs := _describe(len(self.vector_mean), self.action_scale, self)):
            raise InputError(f"{source} holds {has}, but the model learned from {needs}.")
        if new := sorted(set(dataset.action_values) - set(self.action_values)):
            raise InputError(f"{source} has actions that the model never saw: {new}.")
        own = np.asanyarray if dataset.streams else np.copy
        action, seen = own(steps.action), dict(steps.observation)
        if dataset.action_values != tuple(self.action_values):
            action = action @ np.equal.outer(dataset.action_values, self.action_values)
        action /= np.array(self.action_scale, "f4")
        if vector is not None:
            seen["vector"] = own(vector)
            seen["vector"] -= np.array(self.vector_mean, "f4")
            seen["vector"] /= np.array(self.vector_std, "f4")
            seen["vector"] = seen["vector"].astype("f4", copy=False)
        action = action.astype("f4", copy=False)
        reward = steps.reward / np.float32(self.reward_scale)
        steps = steps._replace(observation=seen, action=action, reward=reward)
        return dataclasses.replace(dataset, steps=steps, action_values=tuple(self.action_values))


def _describe(vector_size: int, action: list[float] | np.ndarray, of: Units | Dataset) -> str:
    seen = f"vectors of size {vector_size}" if vector_size else "images"
    return f"{seen} with " + ("integer actions" if of.action_values else f"{len(action)} actions")
