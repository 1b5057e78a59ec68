"""The records that pass between environments, the replay and the learner.

Axis letters, used throughout: T time, B batch, S streams (one per environment), H horizon,
A action size, F features.
"""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

Array = Any  # NumPy on the host, JAX on the device; workers import this module without JAX
Params = Any  # a pytree of parameters
Metrics = dict[str, Array]  # scalars, by the name under which they are logged
Limit = float | tuple[float, ...] | None  # one for all of an action's numbers, or one for each

TRUTH = "truth."  # starts the key of a ground-truth factor, which is shown for scoring only


class Transition(NamedTuple):
    """Step t: the observation, the action that led to it, and the reward received on arriving.

    An episode's first step has a zero action and reward. All fields share their leading axes.
    """

    observation: Mapping[str, Array]
    action: Array  # [..., A] float32: in [-1, 1], or one-hot
    reward: Array  # [...] float32
    is_first: Array  # [...] bool
    is_last: Array  # [...] bool: the episode ended, for any reason
    is_terminal: Array  # [...] bool: it ended in a state with no future, not at a time limit

    def showing(self, keys: Iterable[str]) -> "Transition":
        """The same steps, with only those entries of the observation."""
        return self._replace(observation={key: self.observation[key] for key in keys})


class Batch(NamedTuple):
    """B sequences of T steps, with the discounted return that followed each step."""

    steps: Transition  # [T, B, ...]
    returns: Array  # [T, B] float32: r_t + discount r_{t+1} + ... to the episode's end
    returns_known: Array  # [T, B] bool: enough of that future has been stored
    is_unseen: Array = None  # [T, B] bool, with recordings: the observation only repeats the last
    prepared: Any = None  # [T, B, ...], from a replay that keeps what `Agent.prepare` gives


class ArraySpec(NamedTuple):
    """The shape and type of one entry of an observation."""

    shape: tuple[int, ...]
    dtype: str


@dataclasses.dataclass(frozen=True)
class EnvSpec:
    """What an agent must know of an environment.

    Its observation is "image" [H, W, 3 x cameras] uint8, "vector" [D] float32, or both.
    Continuous actions lie between `action_low` and `action_high`, in the environment's units. They
    are None for a stored run that did not record them.
    """

    observation: Mapping[str, ArraySpec]
    action_size: int
    can_terminate: bool = False
    discrete: bool = False  # actions are one-hot
    parts: tuple[str, ...] = ()  # what a Gymnasium environment's arrays and actions mean
    action_keys: tuple[str, ...] = ()  # those of a Dict of actions, in the order of their numbers
    action_low: Limit = -1.0
    action_high: Limit = 1.0
    choices: tuple[tuple[int, int], ...] = ()  # (first, count) of each number of a discrete action
    # What a run takes off the vector [D] while that is float64. It is the run's, not the task's.
    vector_offset: tuple[float, ...] = dataclasses.field(default=(), compare=False)
    # The name and size of each stretch of the vector, if it has no `parts`. Only people read it.
    sensors: tuple[tuple[str, int], ...] = dataclasses.field(default=(), compare=False)

    def __post_init__(self) -> None:
        """Arrays and lists become plain values, of which equal specs have the same."""
        choices = tuple(map(tuple, self.choices))
        plain = {
            "action_low": _plain(self.action_low),
            "action_high": _plain(self.action_high),
            "choices": () if choices == ((0, self.action_size),) else choices,
            "vector_offset": tuple(self.vector_offset),
        }
        for name, value in plain.items():
            object.__setattr__(self, name, value)

    def __hash__(self) -> int:
        return hash((*sorted(self.observation.items()), self.action_size))

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> "EnvSpec":
        """The spec that a run's config.json describes."""
        shapes = {k: ArraySpec(tuple(x[0]), x[1]) for k, x in values["observation"].items()}
        words = {name: tuple(values.get(name, ())) for name in ("parts", "action_keys")}
        return cls(**{**values, "observation": shapes, **words})

    def fits(self, other: "EnvSpec") -> bool:
        """Whether weights that were stored with this spec mean the same in `other`."""
        keys = self.action_keys or other.action_keys  # release 0.1.0 stored none
        low, high = other.action_low, other.action_high
        if dataclasses.replace(self, action_keys=keys, action_low=low, action_high=high) != other:
            return False
        pairs: Any = ((self.action_low, low), (self.action_high, high))
        # Releases up to 0.2.0 stored six digits of them, or none.
        return all(None in (x, y) or np.allclose(x, y, rtol=1e-5, atol=0) for x, y in pairs)

    def centred(self, observation: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Observations [...] in the environment's units and precision, as an agent gets them."""
        if "vector" not in observation:
            return dict(observation)
        vector = observation["vector"] - np.array(self.vector_offset or 0.0)
        return {**observation, "vector": vector.astype(np.float32)}

    def describe(self) -> str:
        """The observations and actions in words, for a message."""
        seen = " and ".join(f"{k} {list(x.shape)}" for k, x in sorted(self.observation.items()))
        actions = f"{self.action_size} {'discrete' if self.discrete else 'continuous'} actions"
        actions += f" for {', '.join(self.action_keys)}" * bool(self.action_keys)
        if not self.parts and (self.action_low, self.action_high) not in ((-1, 1), (None, None)):
            actions += f" from {self.action_low} to {self.action_high}"
        details = f" ({'; '.join(self.parts)})" if self.parts else ""
        return f"{seen}, {actions}" + ", endings" * self.can_terminate + details

    def without_truth(self) -> "EnvSpec":
        """What an agent may see of an environment that also shows its ground truth."""
        return dataclasses.replace(self, observation=split_truth(self.observation)[0])

    def zeros(self, *leading: int) -> Transition:
        """An all-zero transition with the given leading axes."""
        return Transition(
            observation={
                name: np.zeros((*leading, *spec.shape), spec.dtype)
                for name, spec in self.observation.items()
            },
            action=np.zeros((*leading, self.action_size), np.float32),
            reward=np.zeros(leading, np.float32),
            is_first=np.zeros(leading, bool),
            is_last=np.zeros(leading, bool),
            is_terminal=np.zeros(leading, bool),
        )

    def finished(self, count: int) -> Transition:
        """A last step [count, ...], which stands for environments that await their first reset."""
        return self.zeros(count)._replace(is_last=np.ones(count, bool))


def image_spec(size: int, action_size: int, can_terminate: bool = False) -> EnvSpec:
    """The spec of an environment seen through one square RGB camera."""
    return EnvSpec({"image": ArraySpec((size, size, 3), "uint8")}, action_size, can_terminate)


def tile_cameras(image: Array) -> Array:
    """[..., H, W, 3 x cameras] -> [..., H, cameras x W, 3]."""
    *leading, width, depth = image.shape
    panes = image.reshape(*leading, width, depth // 3, 3).swapaxes(-3, -2)
    return panes.reshape(*leading, width * depth // 3, 3)


def split_truth(observation: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """What an agent may see, and the true factors by name."""
    seen = {key: x for key, x in observation.items() if not key.startswith(TRUTH)}
    return seen, {key.removeprefix(TRUTH): x for key, x in observation.items() if key not in seen}


def _plain(limit: Any) -> Limit:
    if limit is None:
        return None
    numbers = tuple(np.asarray(limit, float).ravel().tolist())
    return numbers[0] if len(set(numbers)) == 1 else numbers
