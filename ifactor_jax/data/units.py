"""Normalising a dataset to the units that the networks expect."""

import dataclasses
from collections.abc import Callable, Iterator

import numpy as np

from ..common.action_units import ActionUnits
from ..errors import InputError
from .arrays import on_disk
from .dataset import Dataset

_ROWS_AT_ONCE = 10_000
_CONSTANT = 1e-14  # a smaller std, as a share of the mean, is float64's rounding
_HARMLESS = 0.05  # of a sensor's std: an error that rounding to float32 may make


@dataclasses.dataclass(frozen=True)
class Units:
    """Measured on training steps, and kept as plain numbers, so that a model can read new data.

    Vectors are standardised, and the range of each continuous action becomes [-1, 1]. Rewards that
    exceed ±1 are divided by their largest size.
    """

    vector_mean: list[float]  # empty for images
    vector_std: list[float]
    action_values: list[int]  # what each one-hot entry stands for; empty for other actions
    action_low: list[float]  # empty for those
    action_high: list[float]
    reward_scale: float
    needs_float64: bool = False  # float32 would lose the changes of a sensor

    @classmethod
    def of(cls, training: Dataset, reward_limit: float = 1.0) -> "Units":
        """Measures the units of the training steps. Rewards within `reward_limit` keep theirs."""
        steps, mean, std, error = training.steps, *np.zeros((3, 0))
        if "vector" in steps.observation:
            mean, std, error = _statistics(steps.observation["vector"])
        low, high = [], []
        if not training.action_values:
            taken = ~steps.is_first[:, None] | steps.is_first.all()
            low = steps.action.min(0, where=taken, initial=np.inf).tolist()
            high = steps.action.max(0, where=taken, initial=-np.inf).tolist()
        reward = float(np.abs(steps.reward).max())
        reward = reward if reward > reward_limit else 1.0
        actions = (list(training.action_values), low, high)
        return cls(mean.tolist(), std.tolist(), *actions, reward, is_lost(error, std))

    @property
    def actions(self) -> ActionUnits:
        choices = (tuple(self.action_values),) if self.action_values else ()
        return ActionUnits(tuple(self.action_low), tuple(self.action_high), choices)

    @property
    def action_size(self) -> int:
        return len(self.action_values or self.action_low)

    def apply(self, dataset: Dataset, source: str = "The dataset") -> Dataset:
        """`dataset` in these units, as float32. `source` names it if it does not fit them."""
        steps, seen = dataset.steps, dict(dataset.steps.observation)
        size = seen["vector"].shape[1] if "vector" in seen else 0
        has = _describe(size, steps.action.shape[1], dataset)
        if has != (needs := _describe(len(self.vector_mean), self.action_size, self)):
            raise InputError(f"{source} holds {has}, but the model learned from {needs}.")
        if new := sorted(set(dataset.action_values) - set(self.action_values)):
            raise InputError(f"{source} has actions that the model never saw: {new}.")

        def converted(array: np.ndarray, width: int, convert: Callable) -> np.ndarray:
            allocate = on_disk if dataset.streams else np.zeros
            result = allocate((len(array), width), np.dtype(np.float32))
            for part, into in zip(_pieces(array), _pieces(result), strict=True):
                into[:] = convert(part)
            return result

        if self.action_values:
            places = np.equal.outer(dataset.action_values, self.action_values)
            action = converted(steps.action, self.action_size, lambda x: x @ places)
        else:
            action = converted(steps.action, self.action_size, self.actions.to_agent)
        action[steps.is_first] = 0
        if size:
            mean, std = np.array([self.vector_mean, self.vector_std])
            seen["vector"] = converted(seen["vector"], size, lambda x: (x - mean) / std)
        reward = steps.reward / np.float32(self.reward_scale)
        steps = steps._replace(observation=seen, action=action, reward=reward)
        return dataclasses.replace(dataset, steps=steps, action_values=tuple(self.action_values))


def is_lost(error: np.ndarray, std: np.ndarray) -> bool:
    """Whether rounding errors [D] hide the changes of any sensor."""
    return bool((error > _HARMLESS * std).any())


def _statistics(vector: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """[D] each: the mean, the std (1 for a constant), and the worst error of float32."""
    first = vector[0].astype(float)  # differences from it sum without a loss
    mean = first + sum((x - first).sum(0) for x in _pieces(vector)) / len(vector)
    std = np.sqrt(sum(np.square(x - mean).sum(0) for x in _pieces(vector)) / len(vector))
    error = np.max([np.abs(x - x.astype(np.float32)).max(0) for x in _pieces(vector)], 0)
    return mean, np.where(std > _CONSTANT * np.abs(mean), std, 1), error


def _pieces(array: np.ndarray) -> Iterator[np.ndarray]:
    return (array[start : start + _ROWS_AT_ONCE] for start in range(0, len(array), _ROWS_AT_ONCE))


def _describe(vector_size: int, action_size: int, of: Units | Dataset) -> str:
    seen = f"vectors of size {vector_size}" if vector_size else "images"
    return f"{seen} with " + ("integer actions" if of.action_values else f"{action_size} actions")
